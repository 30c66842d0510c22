//! Users that move in straight lines, with spatially correlated shadowing and handover.
//!
//! Time is divided into segments in which no user moves far. Large-scale gains are computed at both ends
//! of a segment, and interpolated linearly for the slots between.

use std::f64::consts::TAU;
use std::iter::{chain, zip};
use std::sync::Arc;

use ndarray::{ArrayViewMut3, Axis};

use super::handover::{HandoverRule, HandoverState};
use crate::channel::propagation::model::{DropState, PropagationModel};
use crate::channel::topology::geometry::{ORIGIN, Point, add, from_polar, interpolate, subtract};
use crate::ensure;
use crate::error::Result;
use crate::random::{DropId, Subject};
use crate::runtime::threads::run_tasks_uninterrupted;

/// The longest move in a segment of several slots. It is far below any typical decorrelation distance.
const MAX_SEGMENT_M: f64 = 0.25;
const MAX_SEGMENT_SLOTS: f64 = 1024.0;

/// The parameters that all drops share.
pub struct MobilityConfig {
    pub model: Arc<dyn PropagationModel>,
    /// Each user's speed is uniform between these two.
    pub min_speed_m_per_s: f64,
    pub max_speed_m_per_s: f64,
    pub slot_s: f64,
    pub handover: HandoverRule,
    /// Whether users start at the station with the highest RSRP, rather than at that of their cell.
    pub starts_at_strongest: bool,
}

impl MobilityConfig {
    fn segment_slot_count(&self) -> u64 {
        (MAX_SEGMENT_M / (self.max_speed_m_per_s * self.slot_s)).clamp(1.0, MAX_SEGMENT_SLOTS) as u64
    }

    fn segment_s(&self) -> f64 {
        self.segment_slot_count() as f64 * self.slot_s
    }

    fn compute_gains(&self, state: &DropState) -> Vec<f32> {
        let mut gains = vec![0.0; self.model.path_count()];
        self.model.compute_gains(state, &mut gains);
        gains.into_iter().map(|gain| gain as f32).collect()
    }
}

/// The moving users of one drop.
pub struct MobilityState {
    drop: DropId,
    /// The index of the next slot.
    slot: u64,
    pub speeds_m_per_s: Vec<f64>,
    /// Each user's displacement in one segment.
    steps_m: Vec<Point>,
    /// The positions and gains at the start of the current segment.
    start_m: Vec<Point>,
    start_gains: Vec<f32>,
    /// The state and gains at its end.
    end: DropState,
    end_gains: Vec<f32>,
    pub handover: HandoverState,
}

impl MobilityState {
    /// Start `drop`. Slot 0 has the same gains as the drop with static users.
    pub fn new(config: &MobilityConfig, drop: DropId) -> Self {
        let MobilityConfig { model, min_speed_m_per_s: min_speed, max_speed_m_per_s: max_speed, .. } = config;
        let (end, mut uniform) = (model.sample_drop(drop), drop.create_uniform_sampler(Subject::Velocities));
        let speeds: Vec<_> =
            end.users_m.iter().map(|_| min_speed + (max_speed - min_speed) * uniform()).collect();
        let end_gains = config.compute_gains(&end);
        let initial_station = |user| match config.starts_at_strongest {
            true => config.handover.find_strongest(&end_gains, user, 0..model.station_count()),
            false => model.get_cell(user) as u32,
        };
        let serving = (0..model.user_count()).map(initial_station).collect();
        let step_m = |speed: &f64| from_polar(speed * config.segment_s(), TAU * uniform());
        let mut state = Self {
            drop,
            slot: 0,
            steps_m: speeds.iter().map(step_m).collect(),
            speeds_m_per_s: speeds,
            start_m: end.users_m.clone(),
            start_gains: Vec::new(),
            end,
            end_gains,
            handover: HandoverState { serving, timers: vec![0; model.path_count()] },
        };
        state.start_segment(config);
        state
    }

    fn start_segment(&mut self, config: &MobilityConfig) {
        self.move_users(&*config.model);
        self.update_shadowing(config);
        self.start_gains = std::mem::replace(&mut self.end_gains, config.compute_gains(&self.end));
    }

    /// A user that would leave the network reverses its direction, which preserves the spatial distribution.
    fn move_users(&mut self, model: &dyn PropagationModel) {
        for (user, step_m) in self.steps_m.iter_mut().enumerate() {
            let current_m = self.end.users_m[user];
            let next_m = model.resolve_move(&self.end, user, add(current_m, *step_m)).or_else(|| {
                *step_m = subtract(ORIGIN, *step_m);
                model.resolve_move(&self.end, user, add(current_m, *step_m))
            });
            // With wraparound a segment may end on the opposite edge, and then starts at an image of `current_m`.
            self.start_m[user] = next_m.map_or(current_m, |next_m| subtract(next_m, *step_m));
            self.end.users_m[user] = next_m.unwrap_or(current_m);
        }
    }

    /// Apply Gudmundson's model: over a distance Δ, the correlation of shadowing is exp(−Δ / d).
    fn update_shadowing(&mut self, config: &MobilityConfig) {
        let (model, segment_s) = (&config.model, config.segment_s());
        let (segment, user_count) = (self.slot / config.segment_slot_count(), model.user_count());
        let normals = self.drop.sample_normals(Subject::ShadowingUpdates, segment, self.end.shadowing.len());
        for (site, normals) in normals.chunks(user_count).enumerate() {
            for (user, (&normal, speed)) in normals.iter().zip(&self.speeds_m_per_s).enumerate() {
                let rho = (-speed * segment_s / model.get_decorrelation_m(&self.end, site, user)).exp();
                let value = &mut self.end.shadowing[site * user_count + user];
                *value = (rho * f64::from(*value) + (1.0 - rho * rho).sqrt() * f64::from(normal)) as f32;
            }
        }
    }

    /// Return the fraction of the current segment that precedes the next slot.
    fn compute_progress(&self, config: &MobilityConfig) -> f64 {
        (self.slot % config.segment_slot_count()) as f64 / config.segment_slot_count() as f64
    }

    /// Fill `gains[station, user]` with the large-scale gains of the next slot.
    pub fn interpolate_gains(&self, config: &MobilityConfig, gains: &mut [f32]) {
        let progress = self.compute_progress(config) as f32;
        for ((gain, start), end) in gains.iter_mut().zip(&self.start_gains).zip(&self.end_gains) {
            *gain = start + progress * (end - start);
        }
    }

    /// Return the users' positions in the next slot.
    pub fn interpolate_positions(&self, config: &MobilityConfig) -> impl Iterator<Item = Point> {
        let progress = self.compute_progress(config);
        zip(&self.start_m, &self.end.users_m).map(move |(&start, &end)| interpolate(start, end, progress))
    }

    fn advance_slot(&mut self, config: &MobilityConfig, gains: &mut [f32], serving: &mut [i64]) {
        self.interpolate_gains(config, gains);
        config.handover.update_serving(gains, &mut self.handover);
        serving.iter_mut().zip(&self.handover.serving).for_each(|(out, &station)| *out = station.into());
        self.slot += 1;
        if self.slot.is_multiple_of(config.segment_slot_count()) {
            self.start_segment(config);
        }
    }

    /// Return all values that change as users move. Checkpoints store them, so their order is fixed.
    pub fn serialise(&self) -> Vec<f64> {
        let mut values = vec![self.drop.index as f64, self.slot as f64];
        values.extend(chain(&self.steps_m, &self.start_m).chain(&self.end.users_m).flatten());
        values.extend(chain(&self.end.shadowing, &self.start_gains).map(|&value| f64::from(value)));
        values.extend(chain(&self.handover.serving, &self.handover.timers).map(|&value| f64::from(value)));
        values
    }

    /// Rebuild the state that `serialise` returned. `first_drop` supplies the seed and the purpose.
    pub fn deserialise(config: &MobilityConfig, first_drop: DropId, values: &[f64]) -> Result<Self> {
        let mut values = values.iter().copied();
        let mut read = || values.next().unwrap_or_default();
        let mut state = Self::new(config, DropId { index: read() as u64, ..first_drop });
        state.slot = read() as u64;
        let Self { steps_m, start_m, end, start_gains, handover, .. } = &mut state;
        chain(steps_m, start_m).chain(&mut end.users_m).flatten().for_each(|value| *value = read());
        chain(&mut end.shadowing, start_gains).for_each(|value| *value = read() as f32);
        chain(&mut handover.serving, &mut handover.timers).for_each(|value| *value = read() as u32);
        ensure!(
            handover.serving.iter().all(|&station| (station as usize) < config.model.station_count()),
            "memory must come from a Movement on the same layout"
        );
        state.end_gains = config.compute_gains(&state.end);
        Ok(state)
    }
}

/// Advance `states[drop]`, and fill `large_scale[slot, drop, station, user]` and `serving[slot, drop, user]`.
pub fn advance_slots(
    config: &MobilityConfig,
    states: &mut [MobilityState],
    large_scale: &mut [f32],
    serving: &mut [i64],
) -> Result<()> {
    let (model, drop_count) = (&config.model, states.len());
    let slot_count = serving.len() / (drop_count * model.user_count());
    let gain_ns = 1.0 + 2.0 * model.gain_cost_ns() / config.segment_slot_count() as f64;
    let total_ns = large_scale.len() as f64 * gain_ns;
    let large_scale = ArrayViewMut3::from_shape((slot_count, drop_count, model.path_count()), large_scale);
    let serving = ArrayViewMut3::from_shape((slot_count, drop_count, model.user_count()), serving);
    let (mut large_scale, mut serving) = (large_scale.expect("whole slots"), serving.expect("whole slots"));
    let tasks = states.iter_mut().zip(large_scale.axis_iter_mut(Axis(1)).zip(serving.axis_iter_mut(Axis(1))));
    run_tasks_uninterrupted(tasks, total_ns, |(state, (mut large_scale, mut serving))| {
        for (gains, serving) in large_scale.rows_mut().into_iter().zip(serving.rows_mut()) {
            let (gains, serving) = gains.into_slice().zip(serving.into_slice()).expect("rows are contiguous");
            state.advance_slot(config, gains, serving);
        }
        Ok(())
    })
}
