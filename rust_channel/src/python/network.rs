//! The class `Network`: its properties, and the methods that take one slot at a time.

use numpy::PyArrayMethods;
use pyo3::prelude::*;

use super::actor::Actor;
use super::arguments::validate_integer;
use super::arrays::{InputArray, NumpyArray, Object, OutputArray};
use super::gil::run_without_gil;
use super::pickling::SavedArguments;
use crate::ensure;
use crate::error::Result;
use crate::link::batch::validate_serving;
use crate::runtime::array::{Shape, StridedArray, StridedItems, format_shape};
use crate::simulator::config::{GainHistoryMode, SimulatorConfig};
use crate::simulator::engine::Simulator;
use crate::simulator::rollout::{ChannelTrace, PowerControl, RolloutBuffers};
use crate::simulator::slot::Slot;
use crate::simulator::state::NetworkState;

pub type Float32Result<'py> = PyResult<NumpyArray<'py, f32>>;

/// The stations of one network, or of a batch of `drops`, simulated one slot at a time.
///
/// Gains are [..., tx, rx] and powers [..., link]. Given `stations`, links counts the users: gains are then
/// [..., band, station, user], powers [..., band, user], p_max_w is for each station, and serving[..., user]
/// is the index of each user's station. access is simultaneous, scheduled or one-band.
///
/// objective is sum, fair or min-rate (with min_rate in bit/s/Hz). With files_per_slot, each user gets that
/// many files on average, each of file_size bit/s/Hz x slots. Measurements are delay_slots old, have an error
/// of measurement_error_db, and are quantised to report_step_db; seed, purpose and first_drop determine the
/// arrivals and errors. rho is the correlation with which gains are predicted; None estimates it from them.
///
/// A link's state holds the named inputs. The default is eq. 14 with `interferers` interferers; then its
/// weight, unless the objective is sum; then, with report_neighbours, 13 inputs from reports. An actor decides
/// in passes x turns steps, starting from start_share of full power or else from the last slot's powers.
#[pyclass(module = "rust_channel")]
pub struct Network {
    pub(super) core: Simulator,
    /// The drop axis and the band axis. Each is empty if the arrays have no such axis.
    pub(super) drop_axis: Shape,
    pub(super) band_axis: Shape,
    pub(super) arguments: SavedArguments,
}

impl Network {
    pub(super) fn config(&self) -> &SimulatorConfig {
        &self.core.config
    }

    /// Return the shape `[band, ...inner]`, or `inner` if there is no band axis.
    pub(super) fn add_band_axis(&self, inner: &[usize]) -> Shape {
        self.band_axis.iter().chain(inner).copied().collect()
    }

    /// Check that `gains` has the shape of one slot or, if `has_slot_axis`, of several.
    pub(super) fn validate_gains<'a>(
        &self,
        gains: &'a StridedArray<'a, f32>,
        has_slot_axis: bool,
    ) -> Result<ChannelTrace<'a>> {
        let matrix_shape = [self.config().station_count, self.config().user_count];
        let expected = self.drop_axis.iter().chain(&self.band_axis).chain(&matrix_shape);
        ensure!(
            gains.shape.iter().skip(has_slot_axis.into()).eq(expected.clone()),
            "gains must have shape ({}{}, ending in {}; got shape {}",
            if has_slot_axis { "slots, " } else { "" },
            &format_shape(&expected.copied().collect::<Shape>())[1..],
            if self.band_axis.is_empty() { "tx, rx" } else { "band, station, user" },
            format_shape(gains.shape)
        );
        Ok(ChannelTrace {
            slot_count: if has_slot_axis { gains.shape[0] } else { 1 },
            gains: gains.broadcast_items(gains.leading_shape(2), &matrix_shape)?,
            gain_array: gains,
            serving: None,
        })
    }

    /// Check `power_w`, and broadcast it to an item `[band, user]` for each index of `leading`.
    pub(super) fn validate_powers<'a>(
        &self,
        power_w: &StridedArray<'a, f32>,
        leading: &[usize],
    ) -> Result<StridedItems<'a, f32>> {
        power_w.validate_non_negative()?;
        power_w.broadcast_items(leading, &self.add_band_axis(&[self.config().user_count]))
    }

    /// Check `serving`, and broadcast it to an item `[user]` for each index of `leading`.
    pub(super) fn validate_serving<'a>(
        &self,
        serving: &StridedArray<'a, f32>,
        leading: &[usize],
    ) -> Result<StridedItems<'a, f32>> {
        validate_serving(serving, self.config().station_count, self.config().user_count)?;
        serving.broadcast_items(leading, &[self.config().user_count])
    }

    /// Return full power on one band `[network, station]`, if each station is limited to `station_w`.
    pub(super) fn compute_band_limits(&self, station_w: Option<&Object>) -> PyResult<Vec<f32>> {
        let config = self.config();
        let Some(station_w) = station_w else {
            return Ok(config.band_limits_w.repeat(self.core.network_count()));
        };
        let station_w = InputArray::<f32>::new("station_w", station_w)?;
        station_w.view().validate_non_negative()?;
        let totals_w =
            station_w.view().broadcast_to_vec(&[&self.drop_axis[..], &[config.station_count]].concat())?;
        let limits = totals_w.iter().zip(config.p_max_w.iter().cycle());
        Ok(limits.map(|(total, &p_max)| config.constraints.compute_band_limit(total.min(p_max))).collect())
    }

    /// Return an array `[drop, band, ...inner]`, whose row for each network `fill_row` fills in `network_ns`.
    fn compute_array<'py>(
        &mut self,
        py: Python<'py>,
        inner: &[usize],
        network_ns: f64,
        fill_row: impl Fn(&mut Slot, &mut [f32]) + Sync + Send,
    ) -> Float32Result<'py> {
        let mut out = OutputArray::new(py, &[&self.drop_axis, &self.band_axis, inner])?;
        let (values, total_ns) = (out.as_mut_slice(), network_ns as usize * self.core.network_count());
        run_without_gil(py, 2 * total_ns, || self.core.fill_rows(network_ns, values, fill_row))?;
        Ok(out.0)
    }

    /// Return an array `[drop, index]` of `get_value(state, index)`, for `count` indices.
    fn read_state<'py>(
        &mut self,
        py: Python<'py>,
        count: usize,
        get_value: impl Fn(&NetworkState, usize) -> f32,
    ) -> Float32Result<'py> {
        let mut out = OutputArray::new(py, &[&self.drop_axis, &[count]])?;
        for (state, row) in self.core.iter_states().zip(out.as_mut_slice().chunks_mut(count)) {
            row.iter_mut().enumerate().for_each(|(index, value)| *value = get_value(&state, index));
        }
        Ok(out.0)
    }
}

#[pymethods]
impl Network {
    /// With delay_slots=0, measure the coming slot's gains, so that it can be decided on them. A second call
    /// replaces the measurement. With a delay, do nothing.
    fn measure(&mut self, gains: &Object) -> PyResult<()> {
        if self.config().measurement.delay_slots > 0 {
            return Ok(());
        }
        let (py, gains) = (gains.py(), InputArray::new("gains", gains)?);
        let gains = gains.view();
        let trace = self.validate_gains(&gains, false)?;
        Ok(run_without_gil(py, 10 * gains.data.len(), || self.core.measure_ahead(&trace))?)
    }

    /// Transmit power_w over one slot's gains, and return each user's served bit/s/Hz, [..., link].
    ///
    /// The slot is measured too, unless measure has done so.
    fn step<'py>(&mut self, gains: &Object<'py>, power_w: &Object<'py>) -> Float32Result<'py> {
        let (py, gains, power_w) =
            (gains.py(), InputArray::new("gains", gains)?, InputArray::new("power_w", power_w)?);
        let gains = gains.view();
        let trace = self.validate_gains(&gains, false)?;
        let control = PowerControl::Given(self.validate_powers(&power_w.view(), &self.drop_axis)?);
        let mut se = OutputArray::new(py, &[&self.drop_axis, &[self.config().user_count]])?;
        let buffers = RolloutBuffers { se: se.as_mut_slice(), ..RolloutBuffers::default() };
        run_without_gil(py, 10 * gains.data.len(), || self.core.run_rollout(&trace, control, buffers))?;
        Ok(se.0)
    }

    /// Return the watts that actor chooses for the coming slot, after all its turns. Until a slot is known,
    /// they are full power. The actor's inputs must be this network's.
    fn decide<'py>(&mut self, actor: PyRef<'py, Actor>) -> Float32Result<'py> {
        let (py, actor, user_count) = (actor.py(), &actor.core.actor, self.config().user_count);
        actor.validate_network(&self.config().observation.inputs, user_count)?;
        self.compute_array(py, &[user_count], self.core.estimate_decision_ns(actor), |slot, power_w| {
            slot.decide_powers(actor, None);
            power_w.copy_from_slice(slot.planned_power_w());
        })
    }

    /// Return the watts of the baseline scheduler: on each band, a station serves the user with the largest
    /// weight x last measured rate.
    ///
    /// It splits station_w[..., station], by default p_max_w, equally over the bands. Under one-band, it gives
    /// each band to a different user, at all of station_w.
    #[pyo3(signature = (station_w=None))]
    fn schedule<'py>(&mut self, py: Python<'py>, station_w: Option<&Object<'py>>) -> Float32Result<'py> {
        let (limits_w, config) = (self.compute_band_limits(station_w)?, self.config());
        self.compute_array(py, &[config.user_count], 10.0 * config.power_count() as f64, |slot, power_w| {
            slot.plan_baseline(&limits_w);
            power_w.copy_from_slice(slot.planned_power_w());
        })
    }

    /// Return power_w with zeros for the users who have no data, and then projected as by project_powers.
    fn keep_to_access<'py>(&mut self, power_w: &Object<'py>) -> Float32Result<'py> {
        let (py, power_w, config) = (power_w.py(), InputArray::new("power_w", power_w)?, self.config());
        let items = self.validate_powers(&power_w.view(), &self.drop_axis)?;
        let network_ns = 20.0 + 5.0 * config.power_count() as f64;
        self.compute_array(py, &[config.user_count], network_ns, |Slot { state, .. }, power_w| {
            power_w.copy_from_slice(items.reader().get(state.network));
            state.silence_idle_users(power_w);
            state.config.constraints.project_powers(state.topology, &state.config.p_max_w, power_w);
        })
    }

    /// Clear the measurements, weights and queues of one drop of the batch, or of all.
    #[pyo3(signature = (drop=None))]
    fn reset(&mut self, drop: Option<i128>) -> PyResult<()> {
        let last = self.core.network_count() as u64 - 1;
        let drop = drop.map(|drop| validate_integer("drop", drop, 0, last)).transpose()?;
        let states = self.core.iter_states().skip(drop.unwrap_or(0)).take(drop.map_or(usize::MAX, |_| 1));
        states.for_each(|mut state| state.reset());
        Ok(())
    }

    /// Each link's inputs, [..., link, input]; after decide, those of its last turn. Zeros until a slot is known.
    #[getter]
    fn state<'py>(&mut self, py: Python<'py>) -> Float32Result<'py> {
        let inner = [self.config().user_count, self.config().input_count()];
        self.compute_array(py, &inner, self.core.estimate_observation_ns(), |slot, observations| {
            slot.update_observations();
            observations.copy_from_slice(slot.state.observations);
        })
    }

    /// The name and kind (watts, ratio, rate, signed or plain) of each entry of the state.
    #[getter]
    fn inputs(&self) -> Vec<(String, &'static str)> {
        self.config().observation.inputs.iter().map(|input| (input.name(), input.kind().name())).collect()
    }

    /// Whether a measurement has become known in every drop.
    #[getter]
    fn ready(&self) -> bool {
        self.core.clocks.iter().all(|clock| clock.measurement_count >= self.config().measurement.lag() as u64)
    }

    /// Whether delay_slots is 0 and the coming slot has not been measured in every drop.
    #[getter]
    fn needs_measurement(&self) -> bool {
        self.config().measurement.delay_slots == 0 && self.core.clocks.iter().any(|clock| !clock.is_measured)
    }

    /// Each link's weight in the coming slot, [..., link]. It is zero while the link has no data.
    #[getter]
    fn weights<'py>(&mut self, py: Python<'py>) -> Float32Result<'py> {
        self.read_state(py, self.config().user_count, |state, user| state.get_weight(user))
    }

    /// Each user's backlog in bit/s/Hz x slots, [..., link]. Zeros without traffic.
    #[getter]
    fn queues<'py>(&mut self, py: Python<'py>) -> Float32Result<'py> {
        self.read_state(py, self.config().user_count, |state, user| *state.queues.get(user).unwrap_or(&0.0))
    }

    /// Each user's total arrivals since the last reset, in the unit and shape of queues.
    #[getter]
    fn arrived<'py>(&mut self, py: Python<'py>) -> Float32Result<'py> {
        self.read_state(py, self.config().user_count, |state, user| {
            state.config.traffic.map_or(0.0, |traffic| state.file_counts[user] * traffic.file_size)
        })
    }

    /// Each user's full power on one band, [..., link].
    #[getter]
    fn limits_w<'py>(&mut self, py: Python<'py>) -> Float32Result<'py> {
        self.read_state(py, self.config().user_count, |state, user| state.get_limit_w(user))
    }

    /// The index of each user's station, [..., link]. Set it before a slot is decided.
    #[getter]
    pub(super) fn serving<'py>(&mut self, py: Python<'py>) -> PyResult<NumpyArray<'py, i64>> {
        self.read_state(py, self.config().user_count, |state, user| state.topology.serving()[user])?
            .cast_array(false)
    }

    #[setter]
    pub(super) fn set_serving(&mut self, serving: &Object) -> PyResult<()> {
        let serving = InputArray::new("serving", serving)?;
        let items = self.validate_serving(&serving.view(), &self.drop_axis)?;
        let mut reader = items.reader();
        self.core.iter_states().for_each(|mut state| state.set_serving(reader.get(state.network)));
        Ok(())
    }

    /// The turn of each station, [..., station].
    #[getter]
    fn groups<'py>(&mut self, py: Python<'py>) -> PyResult<NumpyArray<'py, i64>> {
        let get_group =
            |state: &NetworkState, station: usize| *state.turn_groups.get(station).unwrap_or(&0.0);
        self.read_state(py, self.config().station_count, get_group)?.cast_array(false)
    }

    /// The latest gains that stations know, with their delay and error; zeros until then. It needs keep_gains.
    #[getter]
    fn known<'py>(&mut self, py: Python<'py>) -> Float32Result<'py> {
        let config = self.config();
        ensure!(config.measurement.history_mode != GainHistoryMode::Disabled, "known needs keep_gains=True");
        let inner = [config.station_count, config.user_count];
        self.compute_array(py, &inner, self.core.estimate_slot_ns() / 2.0, |Slot { state, .. }, gains| {
            match state.known_count() {
                0 => gains.fill(0.0),
                _ => gains.copy_from_slice(&state.gain_history[state.locate_known_gains(0)]),
            }
        })
    }

    /// The gains that users predict for the coming slot. It needs rho=None, or inputs from reports.
    #[getter]
    fn predicted<'py>(&mut self, py: Python<'py>) -> Float32Result<'py> {
        ensure!(self.config().measurement.has_prediction(), "predicted needs rho=None");
        let inner = [self.config().station_count, self.config().user_count];
        self.compute_array(py, &inner, self.core.estimate_slot_ns(), |slot, gains| slot.predict_gains(gains))
    }
}
