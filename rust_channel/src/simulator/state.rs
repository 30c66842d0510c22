//! The state that one network carries from slot to slot, as named fields of one flat array.

use std::ops::Range;
use std::sync::Arc;

use super::config::{GainHistoryMode, SimulatorConfig, TAP_COUNT};
use crate::link::LinkTopology;

/// The rows of one band's measurement `[row, user]`. The strongest interferers start at `RANKED_ROW`.
pub const POWER_ROW: usize = 0;
pub const DIRECT_GAIN_ROW: usize = 1;
pub const INTERCELL_ROW: usize = 2;
pub const INTERFERENCE_ROW: usize = 3;
pub const RANKED_ROW: usize = 4;
/// The predictor's second moments of its taps and target, and its sample count.
pub const MOMENT_COUNT: usize = (TAP_COUNT + 1) * (TAP_COUNT + 2) / 2 + 1;

#[derive(Clone, Copy, Default)]
pub struct SlotClock {
    /// Slots transmitted since construction. It indexes the random streams, so a reset keeps it.
    pub slot: u64,
    /// Measurements taken since the last reset.
    pub measurement_count: u64,
    /// Whether the coming slot has been measured, which happens only with zero delay.
    pub is_measured: bool,
    /// Whether `observations` are those of the coming slot.
    pub is_observed: bool,
}

macro_rules! define_state {
    ($config:ident => $($(#[$doc:meta])* $field:ident as $key:literal: $len:expr,)*) => {
        pub struct NetworkState<'a> {
            pub config: &'a SimulatorConfig,
            /// The network's index in its batch.
            pub network: usize,
            pub clock: &'a mut SlotClock,
            pub topology: &'a mut Arc<LinkTopology<f32>>,
            $($(#[$doc])* pub $field: &'a mut [f32],)*
        }

        /// The length of each field of `NetworkState`.
        pub struct StateLayout { $($field: usize,)* }

        impl StateLayout {
            pub fn new($config: &SimulatorConfig) -> Self {
                Self { $($field: $len,)* }
            }

            /// Iterate over each field's key, which checkpoints store, and its range in the flat array.
            pub fn iter_fields(&self) -> impl Iterator<Item = (&'static str, Range<usize>)> + use<> {
                [$(($key, self.$field),)*].into_iter().scan(0, |end, (key, len)| {
                    *end += len;
                    Some((key, *end - len..*end))
                })
            }

            pub fn value_count(&self) -> usize {
                0 $(+ self.$field)*
            }

            #[inline(always)]
            pub fn split_fields<'a>(
                &self,
                config: &'a SimulatorConfig,
                network: usize,
                clock: &'a mut SlotClock,
                topology: &'a mut Arc<LinkTopology<f32>>,
                mut values: &'a mut [f32],
            ) -> NetworkState<'a> {
                $(let $field = values.split_off_mut(..self.$field).expect($key);)*
                NetworkState { config, network, clock, topology, $($field,)* }
            }
        }
    };
}

define_state! { config =>
    /// The first three fields are `[user]`.
    weights as "weights": config.user_count,
    queues as "queues": config.traffic.map_or(0, |_| config.user_count),
    file_counts as "files": config.traffic.map_or(0, |_| config.user_count),
    /// `[band, user]`
    last_power_w as "sent": config.power_count(),
    /// A ring buffer of `[band, row, user]`.
    measurements as "measured":
        config.measurement.lag() * config.power_count() * (RANKED_ROW + config.observation.interferer_count),
    /// A ring buffer of measured gains `[band, station, user]`.
    gain_history as "history": config.measurement.history_len() * config.band_count * config.path_count(),
    mean_gains as "means":
        if config.measurement.has_prediction() { config.band_count * config.path_count() } else { 0 },
    /// `[moment, user]`
    moments as "moments": match config.measurement.history_mode {
        GainHistoryMode::LearnedPrediction => MOMENT_COUNT * config.user_count,
        _ => 0,
    },
    /// `[station]`: the turn in which it decides.
    turn_groups as "groups": if config.observation.turn_count > 1 { config.station_count } else { 0 },
    /// `[band, user, input]`: each link's inputs at its last decision.
    observations as "state": config.power_count() * config.input_count(),
}

/// Return the position of measurement number `index` in a ring buffer of `len`.
#[inline(always)]
fn wrap_index(index: u64, len: usize) -> usize {
    if len == 1 { 0 } else { (index % len as u64) as usize }
}

impl NetworkState<'_> {
    /// Clear everything but the association and the slot index.
    pub fn reset(&mut self) {
        *self.clock = SlotClock { slot: self.clock.slot, ..SlotClock::default() };
        self.weights.fill(1.0);
        let Self { queues, file_counts, last_power_w, turn_groups, observations, .. } = self;
        [queues, file_counts, last_power_w, turn_groups, observations]
            .iter_mut()
            .for_each(|field| field.fill(0.0));
        let Self { measurements, gain_history, mean_gains, moments, .. } = self;
        [measurements, gain_history, mean_gains, moments].iter_mut().for_each(|field| field.fill(0.0));
    }

    pub fn set_serving(&mut self, serving: &[f32]) {
        if self.topology.serving() != serving {
            Arc::make_mut(self.topology).set_serving(serving);
            self.clock.is_observed = false;
        }
    }

    /// Return the weight of `user`, or zero while its queue is empty.
    #[inline(always)]
    pub fn get_weight(&self, user: usize) -> f32 {
        if self.queues.get(user) == Some(&0.0) { 0.0 } else { self.weights[user] }
    }

    /// Return full power on one band for `user`.
    #[inline(always)]
    pub fn get_limit_w(&self, user: usize) -> f32 {
        self.config.band_limits_w[self.topology.get_station(user)]
    }

    /// Zero `power_w[band, user]` for the users whose queues are empty.
    pub fn silence_idle_users(&self, power_w: &mut [f32]) {
        for (user, _) in self.queues.iter().enumerate().filter(|(_, queue)| **queue == 0.0) {
            power_w[user..].iter_mut().step_by(self.queues.len()).for_each(|power| *power = 0.0);
        }
    }

    /// The number of measurements whose delay has passed.
    #[inline(always)]
    pub fn known_count(&self) -> u64 {
        (self.clock.measurement_count + 1).saturating_sub(self.config.measurement.lag() as u64)
    }

    /// Return the range in `gain_history` of measurement number `index`.
    #[inline(always)]
    pub fn locate_gains(&self, index: u64) -> Range<usize> {
        let len = self.config.band_count * self.config.path_count();
        let start = wrap_index(index, self.config.measurement.history_len()) * len;
        start..start + len
    }

    /// Return the range of the gains `age` slots older than the latest known, or else of the oldest.
    #[inline(always)]
    pub fn locate_known_gains(&self, age: usize) -> Range<usize> {
        self.locate_gains(self.known_count().saturating_sub(1 + age as u64))
    }

    /// Return the range in `measurements` of one band of measurement number `index`.
    #[inline(always)]
    pub fn locate_measurement(&self, index: u64, band: usize) -> Range<usize> {
        let config = self.config;
        let len = config.user_count * (RANKED_ROW + config.observation.interferer_count);
        let start = (wrap_index(index, config.measurement.lag()) * config.band_count + band) * len;
        start..start + len
    }

    /// Return the latest known measurement of `band`, `[row, user]`.
    #[inline(always)]
    pub fn get_known_measurement(&self, band: usize) -> &[f32] {
        &self.measurements[self.locate_measurement(self.known_count().saturating_sub(1), band)]
    }

    #[inline(always)]
    pub fn get_known_row(&self, band: usize, row: usize) -> &[f32] {
        &self.get_known_measurement(band)[row * self.config.user_count..][..self.config.user_count]
    }
}
