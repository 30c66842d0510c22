//! `Movement`: moving users with handover.

use numpy::prelude::*;
use numpy::{PyArray1, PyArray2, PyArray3};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arguments::{Sign, parse_first_drop, read_vector};
use super::layout::Layout;
use crate::channel::mobility::handover::HandoverRule;
use crate::channel::mobility::movement::{MobilityConfig, MobilityState, advance_slots};
use crate::ensure;
use crate::error::parse_choice;
use crate::python::arguments::{MAX_DROP_COUNT, validate_integer, validate_range};
use crate::python::arrays::{NumpyArray, Object, OutputArray};
use crate::python::gil::run_without_gil;
use crate::python::pickling::{SavedArguments, save_arguments};
use crate::random::DropId;
use crate::runtime::memory::{allocate_filled, check_available_memory};
use crate::units::{KMH_PER_M_PER_S, convert_db_to_linear};

/// The memory of a `MobilityState` for each path, including the scratch buffers of a segment.
const BYTES_PER_PATH: f64 = 36.0;

/// The users of a layout's drops, moving in straight lines, with handover on event A3.
///
/// speed_kmh is one speed, or (min, max) for a uniform speed per user. A user reverses at the edge of the
/// network. It starts at the station of its cell or, with association="strongest", at the station with the
/// highest RSRP, which is reference_w[station] times the large-scale gain. It hands over when another RSRP has
/// exceeded the serving one by more than handover_db for handover_s. Pairs never hand over.
/// seed, purpose and first_drop are as in Layout.drops, which returns the gains of the first slot.
#[pyclass(module = "rust_channel")]
pub struct Movement {
    config: MobilityConfig,
    first_drop: DropId,
    states: Vec<MobilityState>,
    arguments: SavedArguments,
}

#[pymethods]
impl Movement {
    #[new]
    #[pyo3(signature = (
        layout, drops=1, seed=0, *, speed_kmh, slot_s, reference_w=None, association="strongest",
        handover_db=3.0, handover_s=0.256, purpose="user", first_drop=0
    ))]
    #[expect(clippy::too_many_arguments)]
    fn new(
        layout: &Bound<Layout>,
        drops: i128,
        seed: i128,
        speed_kmh: &Object,
        slot_s: f64,
        reference_w: Option<&Object>,
        association: &str,
        handover_db: f64,
        handover_s: f64,
        purpose: &str,
        first_drop: i128,
    ) -> PyResult<Self> {
        let (py, model) = (layout.py(), &layout.get().model);
        let arguments = save_arguments! {
            py, layout, drops, seed, speed_kmh, slot_s, reference_w, association, handover_db, handover_s,
            purpose, first_drop
        }?;
        let speed_kmh = read_vector("speed_kmh", speed_kmh, 2, Sign::NonNegative)?;
        ensure!(speed_kmh[0] <= speed_kmh[1], "speed_kmh must be (min, max); got {speed_kmh:?}");
        let is_strongest = parse_choice("association", association, &[("cell", false), ("strongest", true)])?;
        let reference_w = match reference_w {
            Some(object) => read_vector("reference_w", object, model.station_count(), Sign::Positive)?,
            None => vec![1.0; model.station_count()],
        };
        let slot_s = validate_range("slot_s", slot_s, 1e-9, 1e6)?;
        let hysteresis = convert_db_to_linear(validate_range("handover_db", handover_db, 0.0, 300.0)?) as f32;
        let handover_s = validate_range("handover_s", handover_s, 0.0, 1e6)?;
        let is_cellular = model.cell_layout().is_some();
        let config = MobilityConfig {
            model: model.clone(),
            min_speed_m_per_s: speed_kmh[0] / KMH_PER_M_PER_S,
            max_speed_m_per_s: speed_kmh[1] / KMH_PER_M_PER_S,
            slot_s,
            handover: HandoverRule {
                reference_w: reference_w.into_iter().map(|watts| watts as f32).collect(),
                hysteresis: if is_cellular { hysteresis } else { f32::INFINITY },
                // The tolerance keeps 0.07 / 0.01 at 7 slots.
                time_to_trigger_slots: (handover_s / slot_s - 1e-9).ceil() as u32,
            },
            starts_at_strongest: is_cellular && is_strongest,
        };
        let first_drop = parse_first_drop(seed, purpose, first_drop)?;
        let drop_count: usize = validate_integer("drops", drops, 1, MAX_DROP_COUNT)?;
        let drop_bytes = BYTES_PER_PATH * model.path_count() as f64 + 500.0;
        check_available_memory(drop_count as f64 * drop_bytes, "the mobility state")?;
        let states = (0..drop_count).map(|index| MobilityState::new(&config, first_drop.advance_by(index)));
        let states = run_without_gil(py, 100 * drop_count * model.path_count(), || states.collect());
        Ok(Self { config, first_drop, states, arguments })
    }

    /// Return the next slots' large-scale gains, float32 [slot, drop, station, user], and serving stations,
    /// int64 [slot, drop, user].
    #[pyo3(signature = (slots=1))]
    fn step<'py>(
        &mut self,
        py: Python<'py>,
        slots: i128,
    ) -> PyResult<(NumpyArray<'py, f32>, Bound<'py, PyArray3<i64>>)> {
        let gain_shape = self.gain_shape();
        let Self { config, states, .. } = self;
        let shape = [validate_integer("slots", slots, 0, 1 << 40)?, states.len(), config.model.user_count()];
        let mut large_scale = OutputArray::new(py, &[&shape[..1], &gain_shape])?;
        let (gains, mut serving) = (large_scale.as_mut_slice(), allocate_filled(0, &shape, "serving")?);
        run_without_gil(py, 20 * gains.len(), || advance_slots(config, states, gains, &mut serving))?;
        Ok((large_scale.0, PyArray1::from_vec(py, serving).reshape(shape)?))
    }

    /// Replace the drop at index in the batch with the first slot of the layout's drop with index drop.
    fn renew(&mut self, index: i128, drop: i128) -> PyResult<()> {
        let drop = DropId { index: validate_integer("drop", drop, 0, MAX_DROP_COUNT)?, ..self.first_drop };
        let index: usize = validate_integer("index", index, 0, self.states.len() as u64 - 1)?;
        self.states[index] = MobilityState::new(&self.config, drop);
        Ok(())
    }

    /// The large-scale gains of the next slot, [drop, station, user].
    #[getter]
    fn large_scale<'py>(&self, py: Python<'py>) -> PyResult<NumpyArray<'py, f32>> {
        let (mut out, model) = (OutputArray::new(py, &[&self.gain_shape()])?, &self.config.model);
        for (state, gains) in self.states.iter().zip(out.as_mut_slice().chunks_mut(model.path_count())) {
            state.interpolate_gains(&self.config, gains);
        }
        Ok(out.0)
    }

    /// Each user's station in the last slot that step returned, or at the start, [drop, user].
    #[getter]
    fn serving<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray2<i64>>> {
        let stations = self.states.iter().flat_map(|state| &state.handover.serving);
        PyArray1::from_iter(py, stations.map(|&station| i64::from(station))).reshape(self.user_shape())
    }

    /// The users' positions in the next slot, in metres, [drop, user, 2].
    #[getter]
    fn users_m<'py>(&self, py: Python<'py>) -> PyResult<NumpyArray<'py, f64>> {
        let positions_m = self.states.iter().flat_map(|state| state.interpolate_positions(&self.config));
        OutputArray::from_values(py, &[&self.user_shape(), &[2]], positions_m.flatten())
    }

    /// Each user's speed, [drop, user].
    #[getter]
    fn speed_kmh<'py>(&self, py: Python<'py>) -> PyResult<NumpyArray<'py, f64>> {
        let speeds = self.states.iter().flat_map(|state| &state.speeds_m_per_s);
        OutputArray::from_values(py, &[&self.user_shape()], speeds.map(|speed| speed * KMH_PER_M_PER_S))
    }

    /// The mutable state, as an opaque array. Set it to resume from a saved state.
    #[getter]
    fn memory<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_iter(py, self.states.iter().flat_map(MobilityState::serialise))
    }

    #[setter]
    fn set_memory(&mut self, memory: &Object) -> PyResult<()> {
        let state_len = self.states[0].serialise().len();
        let values = read_vector("memory", memory, state_len * self.states.len(), Sign::Any)?;
        let deserialise = |values| MobilityState::deserialise(&self.config, self.first_drop, values);
        self.states = values.chunks(state_len).map(deserialise).collect::<Result<_, _>>()?;
        Ok(())
    }

    fn __getnewargs_ex__<'py>(&self, py: Python<'py>) -> ((), Bound<'py, PyDict>) {
        self.arguments.to_new_arguments(py)
    }

    fn __getstate__<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        self.memory(py)
    }

    fn __setstate__(&mut self, memory: &Object) -> PyResult<()> {
        self.set_memory(memory)
    }
}

impl Movement {
    fn gain_shape(&self) -> [usize; 3] {
        [self.states.len(), self.config.model.station_count(), self.config.model.user_count()]
    }

    fn user_shape(&self) -> [usize; 2] {
        [self.states.len(), self.config.model.user_count()]
    }
}
