//! Greedy colouring of stations into turns, so that strongly coupled stations can respond to each other.

use super::state::NetworkState;
use crate::link::GainMatrix;

/// Groups are reassigned after this many known measurements, and at each power of two before that.
const PERIOD: u64 = 128;

/// When it is due, give each station in order the group with which it is least coupled on the mean gains of
/// the first band.
pub fn update_turn_groups<S: fearless_simd::Simd>(simd: S, state: &mut NetworkState) {
    let (config, count) = (state.config, state.known_count());
    let is_due = count.is_multiple_of(PERIOD) || (count < PERIOD && count.is_power_of_two());
    if state.turn_groups.is_empty() || !is_due {
        return;
    }
    let gains = GainMatrix::new(simd, state.mean_gains, config.user_count, Some(state.topology));
    let get_received_w = |station, user| gains.get_gain(station, user) * config.band_limits_w[station];
    let sum_coupling = |source: usize, cell: usize| -> f32 {
        let compute_coupling = |user| {
            let interference_w = get_received_w(source, user);
            interference_w / (interference_w + get_received_w(cell, user)).max(f32::MIN_POSITIVE)
        };
        state.topology.iter_users(cell).map(compute_coupling).sum()
    };
    let mut costs = vec![0.0; config.observation.turn_count];
    for station in 0..config.station_count {
        costs.fill(0.0);
        for other in 0..station {
            costs[state.turn_groups[other] as usize] +=
                sum_coupling(station, other) + sum_coupling(other, station);
        }
        let group = (0..costs.len()).min_by(|&a, &b| costs[a].total_cmp(&costs[b]));
        state.turn_groups[station] = group.unwrap_or(0) as f32;
    }
}
