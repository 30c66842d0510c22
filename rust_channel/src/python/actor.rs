//! Bindings of the actor.

use numpy::Element;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat};

use super::arguments::validate_integer;
use super::arrays::{
    InputArray, NumpyArray, Object, OutputArray, convert_power_limits, convert_primary_array,
};
use super::gil::run_without_gil;
use super::pickling::{SavedArguments, restore_values, save_arguments};
use crate::actor::inference::{self, Decision, PowerMapping};
use crate::actor::inputs::{ActorInput, MAX_INTERFERERS};
use crate::actor::standalone::{StandaloneActor, StateBatch};
use crate::error::Result;
use crate::runtime::simd::Real;
use crate::{MAX_USERS, ensure};

pub fn parse_inputs(names: Option<Vec<String>>) -> Result<Option<Vec<ActorInput>>> {
    names.map(|names| names.iter().map(|name| name.parse()).collect()).transpose()
}

/// Return the name and the kind of every input that a state may hold.
#[pyfunction]
pub fn input_catalogue() -> Vec<(String, &'static str)> {
    let interferers = (0..MAX_INTERFERERS).map(ActorInput::Interferer);
    let inputs = ActorInput::iter_catalogue().map(|entry| entry.0).chain(interferers);
    inputs.map(|input| (input.name(), input.kind().name())).collect()
}

/// ReLU networks that map a link's raw state to watts: one network for each link, or one for all.
///
/// weights alternates kernels [agent, in, out] and biases [agent, out]. The sigmoid of the first output is
/// the action u, and a third output is the score. The power is p_max_w u or, with decades d, p_max_w (10^(d
/// u) - 1) / (10^d - 1). scaling is [3, input]: each input's gain, offset and log_scale.
///
/// inputs names the entries of the state, and a Network must have the same inputs in the same order. The
/// default is power_w, direct_gain, interference_w, interferer_1_w, interferer_2_w and so on. With noise_w,
/// received powers are divided by the noise plus the interference. The inputs limit_w and noise_w, where a
/// state has them, replace the arguments p_max_w and noise_w.
#[pyclass(module = "rust_channel")]
pub struct Actor {
    pub core: StandaloneActor,
    arguments: SavedArguments,
}

impl Actor {
    /// Return one field of the decision for each state: a float for one state, and otherwise an array.
    fn decide_states<'py>(
        &self,
        state: &Object<'py>,
        link: Option<i128>,
        get_field: fn(Decision) -> f32,
    ) -> PyResult<Object<'py>> {
        let (py, (state, is_float32)) = (state.py(), convert_primary_array("state", state)?);
        let state = InputArray::new("state", &state)?;
        let (state, max_link) = (state.view(), self.core.link_count().unwrap_or(MAX_USERS) as u64 - 1);
        let link = link.map(|link| validate_integer("link", link, 0, max_link)).transpose()?;
        let states = self.core.validate_states(&state, link)?;
        match state.leading_shape(1) {
            [] => Ok(PyFloat::new(py, get_field(self.core.compute_decision(&states)).into()).into_any()),
            shape if is_float32 => self.decide_batch::<f32>(py, &states, get_field, shape),
            shape => self.decide_batch::<f64>(py, &states, get_field, shape),
        }
    }

    fn decide_batch<'py, T: Real + Element>(
        &self,
        py: Python<'py>,
        states: &StateBatch,
        get_field: fn(Decision) -> f32,
        shape: &[usize],
    ) -> PyResult<Object<'py>> {
        let mut out = OutputArray::<T>::new(py, &[shape])?;
        let values = out.as_mut_slice();
        run_without_gil(py, 500 * values.len(), || self.core.compute_decisions(states, get_field, values))?;
        Ok(out.0.into_any())
    }
}

#[pymethods]
impl Actor {
    #[new]
    #[pyo3(signature = (weights, scaling, p_max_w, decades=0.0, *, inputs=None, noise_w=None))]
    fn new(
        weights: Vec<Object>,
        scaling: &Object,
        p_max_w: &Object,
        decades: f64,
        inputs: Option<Vec<String>>,
        noise_w: Option<f32>,
    ) -> PyResult<Self> {
        let arguments = save_arguments!(scaling.py(), weights, scaling, p_max_w, decades, inputs, noise_w)?;
        let arrays: Vec<_> =
            weights.iter().map(|array| InputArray::new("weights", array)).collect::<PyResult<_>>()?;
        let actor = inference::Actor::new(
            &arrays.iter().map(InputArray::view).collect::<Vec<_>>(),
            &InputArray::new("scaling", scaling)?.view(),
            PowerMapping::new(decades)?,
            parse_inputs(inputs)?,
            noise_w.is_some(),
        )?;
        let len = InputArray::<f64>::new("p_max_w", p_max_w)?.view().shape.last().copied().unwrap_or(1);
        let len = validate_integer("the length of p_max_w", len as i128, 1, MAX_USERS as u64)?;
        let core = StandaloneActor::new(actor, convert_power_limits(p_max_w, len)?, noise_w.unwrap_or(1.0))?;
        Ok(Self { core, arguments })
    }

    /// Return the watts [..., link] for raw states [..., link, input]. With link, the states are
    /// [..., input], and all belong to that link.
    #[pyo3(signature = (state, link=None))]
    fn act<'py>(&self, state: &Object<'py>, link: Option<i128>) -> PyResult<Object<'py>> {
        self.decide_states(state, link, |decision| decision.power_w)
    }

    /// Return the scheduling scores, with the arguments and the shape of act. Among competing links, the one
    /// with the highest score transmits.
    #[pyo3(signature = (state, link=None))]
    fn score<'py>(&self, state: &Object<'py>, link: Option<i128>) -> PyResult<Object<'py>> {
        self.decide_states(state, link, |decision| decision.score)
    }

    /// Return the scaled inputs [..., link, input] of the networks, for raw states of the same shape.
    fn features<'py>(&self, state: &Object<'py>) -> PyResult<NumpyArray<'py, f32>> {
        let (py, state) = (state.py(), InputArray::new("state", state)?);
        let state = state.view();
        let states = self.core.validate_states(&state, None)?;
        let mut out = OutputArray::new(py, &[state.shape])?;
        let features = out.as_mut_slice();
        run_without_gil(py, features.len(), || self.core.scale_states(&states, features))?;
        Ok(out.0)
    }

    /// Return the fractions of full power for actions of any shape, which are first clipped to [0, 1].
    fn shares<'py>(&self, actions: &Object<'py>) -> PyResult<NumpyArray<'py, f32>> {
        let (py, actions) = (actions.py(), InputArray::<f32>::new("actions", actions)?);
        let (actions, mapping) = (actions.view(), self.core.actor.mapping);
        actions.validate_finite()?;
        let mut out = OutputArray::new(py, &[actions.shape])?;
        let actions =
            actions.broadcast_to_vec(if actions.shape.is_empty() { &[1] } else { actions.shape })?;
        out.as_mut_slice()
            .iter_mut()
            .zip(actions)
            .for_each(|(out, action)| *out = mapping.compute_fraction(action));
        Ok(out.0)
    }

    /// Return the watts for actions [..., link, k], which are first clipped to [0, 1].
    fn watts<'py>(&self, actions: &Object<'py>) -> PyResult<NumpyArray<'py, f32>> {
        let array = InputArray::<f32>::new("actions", actions)?;
        let array = array.view();
        let link_count = self.core.validate_link_axis(&array)?;
        ensure!(!array.shape.is_empty(), "actions must be [..., link, k]; got a scalar");
        let mut out = OutputArray(self.shares(actions)?);
        self.core.multiply_by_limits(out.as_mut_slice(), link_count, array.shape[array.shape.len() - 1]);
        Ok(out.0)
    }

    /// The names of the entries of a state, in order.
    #[getter]
    fn inputs(&self) -> Vec<String> {
        self.core.actor.inputs.iter().map(|input| input.name()).collect()
    }

    /// For each input: the exponent of the power limit that multiplies it, whether it is divided by the
    /// noise, and the column of the state that is added to that noise, or None.
    #[getter]
    fn units(&self) -> Vec<(i32, bool, Option<usize>)> {
        let units = self.core.actor.scaling.units.iter();
        units.map(|unit| (unit.limit_exponent, unit.is_over_noise, unit.reference_column)).collect()
    }

    /// The weights, as an opaque array. Assign a saved value to restore them.
    #[getter]
    fn memory<'py>(&self, py: Python<'py>) -> PyResult<NumpyArray<'py, f32>> {
        let mlp = &self.core.actor.mlp;
        OutputArray::from_values(py, &[&[mlp.weight_count()]], mlp.iter_weights())
    }

    #[setter]
    fn set_memory(&mut self, memory: &Object) -> PyResult<()> {
        let mlp = &mut self.core.actor.mlp;
        restore_values(memory, mlp.weight_count(), mlp.iter_weights_mut())
    }

    fn __getnewargs_ex__<'py>(&self, py: Python<'py>) -> ((), Bound<'py, PyDict>) {
        self.arguments.to_new_arguments(py)
    }

    /// The state is in a tuple, because pickle tests its truth value.
    fn __getstate__<'py>(&self, py: Python<'py>) -> PyResult<(NumpyArray<'py, f32>,)> {
        Ok((self.memory(py)?,))
    }

    fn __setstate__(&mut self, state: (Object,)) -> PyResult<()> {
        self.set_memory(&state.0)
    }
}
