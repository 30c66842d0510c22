//! The access rule: which links share a power budget, and which cannot transmit together.

use std::str::FromStr;

use super::topology::LinkTopology;
use crate::error::{Error, Result, parse_choice};
use crate::runtime::simd::Real;

/// Admits p_max rounded to float32, and fractions of it summed in float32.
const BUDGET_TOLERANCE: f64 = 1.0 + 1e-5;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Access {
    /// All links may transmit at once, each within p_max over its bands.
    Simultaneous,
    /// A station serves one user on each band, within p_max in total.
    Scheduled,
    /// Each link transmits on one band, within p_max.
    OneBand,
}

impl FromStr for Access {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let choices = [
            ("simultaneous", Self::Simultaneous),
            ("scheduled", Self::Scheduled),
            ("one-band", Self::OneBand),
        ];
        parse_choice("access", name, &choices)
    }
}

/// The feasible set of powers `[band, user]`.
///
/// The powers of a *budget group* sum to at most p_max. At most one power of an *exclusive group* is positive.
#[derive(Clone, Copy)]
pub struct PowerConstraints {
    pub access: Access,
    pub band_count: usize,
}

/// A constraint that some powers do not satisfy.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Violation {
    #[error("link {user} has {power_w} W on band {band}; powers must be from 0 to p_max, {p_max_w} W")]
    Range { band: usize, user: usize, power_w: f32, p_max_w: f32 },
    #[error(
        "station {station} serves several users on band {band}; access scheduled allows one user per band"
    )]
    UsersPerBand { station: usize, band: usize },
    #[error("link {user} transmits on several bands; access one-band allows one band per link")]
    BandsPerLink { user: usize },
    #[error("station {station} has {total_w} W in total; its powers must sum to at most p_max, {p_max_w} W")]
    StationBudget { station: usize, total_w: f32, p_max_w: f32 },
    #[error("link {user} has {total_w} W in total; its powers must sum to at most p_max, {p_max_w} W")]
    LinkBudget { user: usize, total_w: f32, p_max_w: f32 },
}

impl PowerConstraints {
    /// Whether a station's links share its budget and its bands, so that they never interfere with each other.
    #[inline(always)]
    pub fn is_scheduled(self) -> bool {
        self.access == Access::Scheduled
    }

    /// Return the index of the budget group of `user`, who is served by `station`.
    #[inline(always)]
    pub fn get_budget_group(self, station: usize, user: usize) -> usize {
        if self.is_scheduled() { station } else { user }
    }

    /// Return the index of the exclusive group of `[band, user]`, or None if it excludes no other power.
    #[inline(always)]
    pub fn get_exclusive_group(
        self,
        band: usize,
        station: usize,
        user: usize,
        station_count: usize,
    ) -> Option<usize> {
        match self.access {
            Access::Simultaneous => None,
            Access::Scheduled => Some(band * station_count + station),
            Access::OneBand => Some(user),
        }
    }

    /// Return full power on one band: `p_max` split equally over the bands that a budget group may use at once.
    pub fn compute_band_limit<T: Real>(self, p_max: T) -> T {
        let used_band_count = if self.access == Access::OneBand { 1 } else { self.band_count };
        T::round_down(p_max.into() / used_band_count as f64)
    }

    /// Zero all but the first largest of `powers[band, user]` in each exclusive group.
    ///
    /// `cells` yields the users of each station.
    pub fn keep_largest_powers<T: Real>(
        self,
        powers: &mut [T],
        cells: impl Iterator<Item = impl Iterator<Item = usize> + Clone>,
    ) {
        let user_count = powers.len() / self.band_count;
        match self.access {
            Access::Simultaneous => {}
            Access::Scheduled => cells.for_each(|users| {
                powers.chunks_exact_mut(user_count).for_each(|band| keep_largest(users.clone(), band))
            }),
            Access::OneBand => (0..user_count)
                .for_each(|user| keep_largest((user..powers.len()).step_by(user_count), powers)),
        }
    }

    /// Make non-negative `power_w[band, user]` feasible under `p_max_w[station]`: keep the largest power of
    /// each exclusive group, then scale down each budget group that exceeds its limit.
    pub fn project_powers(self, topology: &LinkTopology<f32>, p_max_w: &[f32], power_w: &mut [f32]) {
        self.keep_largest_powers(power_w, (0..p_max_w.len()).map(|station| topology.iter_users(station)));
        let totals_w = self.sum_budget_groups(topology, power_w);
        for user in 0..topology.user_count() {
            let station = topology.get_station(user);
            let (total_w, limit_w) =
                (totals_w[self.get_budget_group(station, user)], p_max_w[station].into());
            if total_w > limit_w {
                for power in power_w[user..].iter_mut().step_by(topology.user_count()) {
                    *power = f32::round_down(f64::from(*power) * (limit_w / total_w));
                }
            }
        }
    }

    /// Return a constraint that `power_w[band, user]` violates under `p_max_w[station]`. NaN is out of range.
    pub fn find_violation(
        self,
        topology: &LinkTopology<f32>,
        p_max_w: &[f32],
        power_w: &[f64],
    ) -> Option<Violation> {
        let (station_count, user_count) = (topology.station_count(), topology.user_count());
        let is_within = |power: f64, limit: f32| (0.0..=f64::from(limit) * BUDGET_TOLERANCE).contains(&power);
        let mut is_occupied = vec![false; self.band_count * station_count + user_count];
        for (index, &power) in power_w.iter().enumerate().filter(|(_, power)| **power != 0.0) {
            let (band, user) = (index / user_count, index % user_count);
            let station = topology.get_station(user);
            if !is_within(power, p_max_w[station]) {
                return Some(Violation::Range {
                    band,
                    user,
                    power_w: power as f32,
                    p_max_w: p_max_w[station],
                });
            }
            if let Some(group) = self.get_exclusive_group(band, station, user, station_count)
                && std::mem::replace(&mut is_occupied[group], true)
            {
                return Some(match self.access {
                    Access::Scheduled => Violation::UsersPerBand { station, band },
                    _ => Violation::BandsPerLink { user },
                });
            }
        }
        let totals_w = self.sum_budget_groups(topology, power_w);
        (0..user_count).find_map(|user| {
            let station = topology.get_station(user);
            let (total, p_max_w) = (totals_w[self.get_budget_group(station, user)], p_max_w[station]);
            (!is_within(total, p_max_w)).then_some(match self.access {
                Access::Scheduled => Violation::StationBudget { station, total_w: total as f32, p_max_w },
                _ => Violation::LinkBudget { user, total_w: total as f32, p_max_w },
            })
        })
    }

    fn sum_budget_groups<T: Real>(self, topology: &LinkTopology<f32>, power_w: &[T]) -> Vec<f64> {
        let mut totals_w = vec![0.0; topology.user_count().max(topology.station_count())];
        for band in power_w.chunks_exact(topology.user_count()) {
            for (user, &power) in band.iter().enumerate() {
                totals_w[self.get_budget_group(topology.get_station(user), user)] += power.into();
            }
        }
        totals_w
    }
}

fn keep_largest<T: Real>(group: impl Iterator<Item = usize> + Clone, powers: &mut [T]) {
    let largest = group.clone().reduce(|best, index| if powers[index] > powers[best] { index } else { best });
    group.filter(|&index| Some(index) != largest).for_each(|index| powers[index] = T::ZERO);
}
