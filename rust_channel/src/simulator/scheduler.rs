//! The planned powers of a slot, and the baseline scheduler: the largest weight × last measured rate.

use fearless_simd::{dispatch, prelude::*};

use super::config::SimulatorConfig;
use super::state::{DIRECT_GAIN_ROW, INTERCELL_ROW, NetworkState};
use crate::link::Access;
use crate::runtime::simd::{MAX_LANES, get_level, load, store};

/// What the stations plan to transmit, each `[band, user]`.
pub struct PlannedPowers {
    /// Padded so that vectors load whole.
    pub power_w: Vec<f32>,
    /// 1 for the user that a station serves or the band that a link takes, even at zero power; else 0.
    pub selected: Vec<f32>,
}

impl PlannedPowers {
    pub fn new(config: &SimulatorConfig) -> Self {
        Self {
            power_w: vec![0.0; config.power_count() + MAX_LANES],
            selected: vec![0.0; config.power_count()],
        }
    }

    /// Plan `limits_w[station]` for the users that the baseline scheduler selects.
    pub fn plan_baseline(&mut self, state: &NetworkState, limits_w: &[f32]) {
        dispatch!(get_level(), simd => self.select_users(simd, state, limits_w));
        self.assign_powers(state, limits_w, 1.0);
    }

    /// Plan `fraction` of full power for all links with data, or for the baseline's if they exclude each other.
    pub fn plan_full_power(&mut self, state: &NetworkState, fraction: f32) {
        let config = state.config;
        if config.constraints.access == Access::Simultaneous {
            for band in self.selected.chunks_exact_mut(config.user_count) {
                for (user, selected) in band.iter_mut().enumerate() {
                    *selected = f32::from(state.get_weight(user) > 0.0);
                }
            }
        } else {
            dispatch!(get_level(), simd => self.select_users(simd, state, &config.band_limits_w));
        }
        self.assign_powers(state, &config.band_limits_w, fraction);
    }

    /// Plan the last slot's powers. A scheduled station moves its power to the baseline's user. A one-band
    /// link keeps its band if `keep_band`, and otherwise takes the baseline's band at full power.
    pub fn plan_last_powers(&mut self, state: &NetworkState, keep_band: bool) {
        let user_count = state.config.user_count;
        self.plan_full_power(state, 1.0);
        let bands = self.power_w.chunks_exact_mut(user_count).zip(self.selected.chunks_exact_mut(user_count));
        for ((power_w, selected), last_w) in bands.zip(state.last_power_w.chunks_exact(user_count)) {
            for user in 0..user_count {
                match state.config.constraints.access {
                    Access::Simultaneous => power_w[user] = selected[user] * last_w[user],
                    Access::Scheduled if selected[user] > 0.0 => {
                        let cell = state.topology.iter_users(state.topology.get_station(user));
                        power_w[user] = cell.map(|other| last_w[other]).sum()
                    }
                    Access::OneBand if keep_band => {
                        selected[user] = f32::from(last_w[user] > 0.0 && state.get_weight(user) > 0.0);
                        power_w[user] = selected[user] * last_w[user];
                    }
                    _ => {}
                }
            }
        }
    }

    fn assign_powers(&mut self, state: &NetworkState, limits_w: &[f32], fraction: f32) {
        let user_count = state.config.user_count;
        for (band, selected) in
            self.power_w.chunks_exact_mut(user_count).zip(self.selected.chunks(user_count))
        {
            for (user, (power, selected)) in band.iter_mut().zip(selected).enumerate() {
                *power = selected * limits_w[state.topology.get_station(user)] * fraction;
            }
        }
    }

    /// Select by weight × the rate at `limits_w[station]` under the last known gain and interference.
    #[inline(always)]
    fn select_users<S: Simd>(&mut self, simd: S, state: &NetworkState, limits_w: &[f32]) {
        let (config, user_count, is_known) = (state.config, state.config.user_count, state.known_count() > 0);
        // `power_w` holds the scheduling metrics, and `selected` at first each user's limit.
        let Self { power_w: metrics, selected } = self;
        for (user, limit) in selected[..user_count].iter_mut().enumerate() {
            *limit = limits_w[state.topology.get_station(user)];
        }
        for band in 0..config.band_count {
            let [gains, intercell_w] =
                [DIRECT_GAIN_ROW, INTERCELL_ROW].map(|row| state.get_known_row(band, row));
            let metrics = &mut metrics[band * user_count..];
            for offset in (0..user_count).step_by(S::f32s::LEN) {
                let signal_w = load(simd, gains, offset, 0.0) * load(simd, selected, offset, 0.0);
                let noise_w = load(simd, &config.noise_w, offset, 1.0);
                let sinr = signal_w / (load(simd, intercell_w, offset, 0.0) + noise_w);
                store::<f32, S>(config.rate_model.compute_expected_rate(simd, sinr), metrics, offset);
            }
            for (user, metric) in metrics[..user_count].iter_mut().enumerate() {
                // The floor selects a user with data even if its last rate was zero.
                *metric = state.get_weight(user) * if is_known { metric.max(1e-30) } else { 1.0 };
            }
        }
        selected.fill(0.0);
        for station in 0..config.station_count {
            let iter_band =
                |band: usize| state.topology.iter_users(station).map(move |user| band * user_count + user);
            if config.constraints.access != Access::OneBand {
                for band in 0..config.band_count {
                    if let Some(index) = find_positive_max(iter_band(band), metrics) {
                        selected[index] = 1.0;
                    }
                }
                continue;
            }
            // Greedy matching of the station's bands with its users.
            while let Some(index) = find_positive_max((0..config.band_count).flat_map(iter_band), metrics) {
                selected[index] = 1.0;
                iter_band(index / user_count).for_each(|same_band| metrics[same_band] = 0.0);
                (0..config.band_count).for_each(|band| metrics[band * user_count + index % user_count] = 0.0);
            }
        }
    }
}

/// Return the first of `indices` with the largest value, if that is positive.
#[inline(always)]
fn find_positive_max(indices: impl Iterator<Item = usize>, values: &[f32]) -> Option<usize> {
    let (mut argmax, mut max) = (None, 0.0);
    for index in indices {
        if values[index] > max {
            (argmax, max) = (Some(index), values[index]);
        }
    }
    argmax
}
