//! The methods of `Network` that simulate many slots, and their results.

use std::sync::{Arc, Mutex, PoisonError};

use numpy::{PyArray1, PyArrayDyn};
use pyo3::prelude::*;

use super::actor::Actor;
use super::arrays::{InputArray, Object, OutputArray};
use super::gil::run_without_gil;
use super::network::{Float32Result, Network};
use crate::runtime::array::format_shape;
use crate::simulator::config::SimulatorConfig;
use crate::simulator::decision_log::{DecisionRow, SlotDecisions, compute_counterfactual_rewards};
use crate::simulator::rollout::{PowerControl, RolloutBuffers};
use crate::{ensure, invalid_argument};

/// The results of a rollout, each float32 [slot, ..., link].
#[pyclass(frozen, get_all, module = "rust_channel")]
pub struct Rollout {
    /// The transmitted watts. If the network has a band axis, it precedes the link axis.
    power_w: Py<PyArrayDyn<f32>>,
    /// The served spectral efficiency in bit/s/Hz, summed over the bands.
    se: Py<PyArrayDyn<f32>>,
    /// The weights on which each slot was decided; zero while a user has no data.
    weights: Py<PyArrayDyn<f32>>,
    /// With keep_state, the inputs on which each power was chosen: power_w's axes, and then [input].
    state: Option<Py<PyArrayDyn<f32>>>,
    /// With record_decisions, every decision of every turn.
    decision_log: Option<Py<DecisionLog>>,
}

/// The optional results of a rollout.
#[derive(Default)]
struct RolloutOptions {
    keep_state: bool,
    record_decisions: bool,
}

impl Network {
    fn run_rollout(
        &mut self,
        gains: &Object,
        serving: Option<&Object>,
        control: PowerControl,
        options: RolloutOptions,
    ) -> PyResult<Rollout> {
        let (py, gains, config) = (gains.py(), InputArray::new("gains", gains)?, self.core.config.clone());
        let (gains, serving) =
            (gains.view(), serving.map(|serving| InputArray::new("serving", serving)).transpose()?);
        let mut trace = self.validate_gains(&gains, true)?;
        let (leading, users) = (&gains.shape[..=self.drop_axis.len()], &[config.user_count]);
        if let Some(serving) = &serving {
            trace.serving = Some(self.validate_serving(&serving.view(), leading)?);
        }
        let (mut se, mut weights) =
            (OutputArray::new(py, &[leading, users])?, OutputArray::new(py, &[leading, users])?);
        let mut power_w = OutputArray::new(py, &[leading, &self.band_axis, users])?;
        let state_shape = [leading, &self.band_axis, users, &[config.input_count()]];
        let mut state = options.keep_state.then(|| OutputArray::new(py, &state_shape)).transpose()?;
        let decisions = options.record_decisions.then(Mutex::default);
        let buffers = RolloutBuffers {
            se: se.as_mut_slice(),
            power_w: power_w.as_mut_slice(),
            weights: weights.as_mut_slice(),
            observations: state.as_mut().map_or_default(OutputArray::as_mut_slice),
            decisions: decisions.as_ref(),
        };
        py.detach(|| self.core.run_rollout(&trace, control, buffers))?;
        let decision_log = decisions.map(|decisions| {
            let mut slots = decisions.into_inner().unwrap_or_else(PoisonError::into_inner);
            slots.sort_by_key(|slot| slot.item);
            let (drop_count, gain_shape) = (self.core.network_count(), gains.shape.to_vec());
            Py::new(py, DecisionLog { slots, config, drop_count, gain_shape })
        });
        Ok(Rollout {
            power_w: power_w.0.unbind(),
            se: se.0.unbind(),
            weights: weights.0.unbind(),
            state: state.map(|state| state.0.unbind()),
            decision_log: decision_log.transpose()?,
        })
    }
}

#[pymethods]
impl Network {
    /// Run actor in closed loop over gains[slot, ...], with serving[slot, ..., user] if the association changes.
    ///
    /// With target, actor's weights move a fraction tau of the way to target's after every slot.
    #[pyo3(signature = (actor, gains, serving=None, *, keep_state=false, record_decisions=false, target=None, tau=0.0))]
    #[expect(clippy::too_many_arguments)]
    fn run(
        &mut self,
        actor: &Bound<Actor>,
        gains: &Object,
        serving: Option<&Object>,
        keep_state: bool,
        record_decisions: bool,
        target: Option<PyRef<Actor>>,
        tau: f32,
    ) -> PyResult<Rollout> {
        let control = match &target {
            None => PowerControl::Actor(&actor.try_borrow()?.core.actor),
            Some(target) => PowerControl::SoftUpdated {
                actor: &mut actor.try_borrow_mut()?.core.actor,
                target: &target.core.actor,
                tau,
            },
        };
        self.run_rollout(gains, serving, control, RolloutOptions { keep_state, record_decisions })
    }

    /// As run, with the powers of schedule(station_w).
    #[pyo3(signature = (gains, serving=None, station_w=None))]
    fn run_scheduled(
        &mut self,
        gains: &Object,
        serving: Option<&Object>,
        station_w: Option<&Object>,
    ) -> PyResult<Rollout> {
        let limits_w = self.compute_band_limits(station_w)?;
        self.run_rollout(gains, serving, PowerControl::Baseline(&limits_w), RolloutOptions::default())
    }

    /// As run, with the given power_w[slot, ...].
    #[pyo3(signature = (gains, power_w, serving=None))]
    fn run_given(&mut self, gains: &Object, power_w: &Object, serving: Option<&Object>) -> PyResult<Rollout> {
        let (leading, power_w) =
            ([&[gains.len()?], &self.drop_axis[..]].concat(), InputArray::new("power_w", power_w)?);
        let control = PowerControl::Given(self.validate_powers(&power_w.view(), &leading)?);
        self.run_rollout(gains, serving, control, RolloutOptions::default())
    }
}

/// Every decision of a rollout: a row for each link with data in each of its turns, by slot and then by drop.
#[pyclass(frozen, module = "rust_channel")]
pub struct DecisionLog {
    slots: Vec<SlotDecisions>,
    config: Arc<SimulatorConfig>,
    drop_count: usize,
    gain_shape: Vec<usize>,
}

impl DecisionLog {
    fn iter_rows(&self) -> impl Iterator<Item = DecisionRow<'_>> {
        self.slots.iter().flat_map(|slot| slot.records.iter().map(move |record| (slot, record)))
    }
}

#[pymethods]
impl DecisionLog {
    fn __len__(&self) -> usize {
        self.slots.iter().map(|slot| slot.records.len()).sum()
    }

    /// The actor's scaled inputs, [row, input].
    #[getter]
    fn features<'py>(&self, py: Python<'py>) -> Float32Result<'py> {
        let features = self.slots.iter().map(|slot| &slot.features[..]);
        OutputArray::from_slices(py, &[&[self.__len__(), self.config.input_count()]], features)
    }

    /// Rows with the same choice compete for a station's band, or for a link. Choices are consecutive from 0.
    #[getter]
    fn choice<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        let (mut choices, mut first) = (Vec::with_capacity(self.__len__()), 0);
        for slot in &self.slots {
            choices.extend(slot.records.iter().map(|record| (first + record.choice) as i64));
            first += slot.choice_count;
        }
        PyArray1::from_vec(py, choices)
    }

    /// Each row's index on the slot axis of the rollout.
    #[getter]
    fn slot<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        PyArray1::from_iter(py, self.iter_rows().map(|(slot, _)| (slot.item / self.drop_count) as i64))
    }

    /// Each row's index on the drop axis, or 0 if there is none.
    #[getter]
    fn drop<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        PyArray1::from_iter(py, self.iter_rows().map(|(slot, _)| (slot.item % self.drop_count) as i64))
    }

    /// Each row's user.
    #[getter]
    fn user<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        PyArray1::from_iter(py, self.iter_rows().map(|(_, record)| record.link.user as i64))
    }

    /// Each row's full power on its band.
    #[getter]
    fn limit_w<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f32>> {
        PyArray1::from_iter(py, self.iter_rows().map(|(_, record)| record.limit_w))
    }

    /// Each row's score before the actor's third output is added.
    #[getter]
    fn prior<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f32>> {
        PyArray1::from_iter(py, self.iter_rows().map(|(_, record)| record.prior_score))
    }

    /// Return [row, k]: the band's weighted sum rate when the row's link transmits candidates_w[row, k], minus
    /// that when it is silent. Other links keep the powers that they had planned after that turn.
    ///
    /// Under simultaneous access, a row before the last pass is a proposal. It is evaluated with its strongest
    /// interferer silent, wherever that gives the larger sum rate on the predicted gains.
    ///
    /// gains are those of the rollout, and weights are divided by their network's mean. rows, a list of row
    /// indices, selects the rows to evaluate; increasing order is fastest.
    #[pyo3(signature = (gains, candidates_w, rows=None))]
    fn compute_counterfactual_rewards<'py>(
        &self,
        gains: &Object<'py>,
        candidates_w: &Object<'py>,
        rows: Option<Vec<usize>>,
    ) -> Float32Result<'py> {
        let (py, gains) = (gains.py(), InputArray::new("gains", gains)?);
        let candidates_w = InputArray::<f32>::new("candidates_w", candidates_w)?;
        let (gains, candidates_w, all_rows) =
            (gains.view(), candidates_w.view(), self.iter_rows().collect::<Vec<_>>());
        let rows = match rows {
            None => all_rows,
            Some(rows) => (rows.iter().map(|&row| all_rows.get(row).copied()).collect::<Option<_>>())
                .ok_or_else(|| invalid_argument!("rows must be below {}", all_rows.len()))?,
        };
        ensure!(
            gains.shape == self.gain_shape
                && matches!(*candidates_w.shape, [count, (1..)] if count == rows.len()),
            "gains must have shape {}, and candidates_w [{}, k]; got {} and {}",
            format_shape(&self.gain_shape),
            rows.len(),
            format_shape(gains.shape),
            format_shape(candidates_w.shape)
        );
        candidates_w.validate_non_negative()?;
        let gains = gains
            .broadcast_items(gains.leading_shape(2), &[self.config.station_count, self.config.user_count])?;
        let mut out = OutputArray::new(py, &[candidates_w.shape])?;
        let (candidates_w, rewards) =
            (candidates_w.broadcast_to_vec(candidates_w.shape)?, out.as_mut_slice());
        run_without_gil(py, 100 * rewards.len(), || {
            compute_counterfactual_rewards(&self.config, &rows, &gains, &candidates_w, rewards)
        })?;
        Ok(out.0)
    }
}
