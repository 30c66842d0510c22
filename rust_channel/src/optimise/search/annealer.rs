//! Simulated annealing, in which one move changes the users and powers of one station on all bands.
//!
//! A move evaluates each of the station's users on each band at eight power levels, as its weighted rate plus
//! the utility of all other users. It adds Gumbel noise scaled by the temperature, and takes the best choice
//! that the access rule allows. That is a Gibbs (heat-bath) sample.

use std::sync::LazyLock;

use fearless_simd::{f32x8, prelude::*};

use super::assignment::{Assignment, NeighbourUtility};
use crate::error::Result;
use crate::link::{Access, Shannon};
use crate::optimise::problem::Problem;
use crate::random::{Purpose, RandomKey, Subject};
use crate::runtime::maths::{approximate_exp2, approximate_log2_1p};

/// Added to the log-odds of silence, which is only one of the eight power levels.
const SILENCE_LOG_ODDS: f32 = 0.5;
/// A prime, so that a station reads different random numbers in each sweep.
const TABLE_PERIOD: usize = 4093;

/// Uniform and Gumbel samples. Every problem reads them from the start, so its result is deterministic.
static RANDOM_TABLES: LazyLock<[Vec<f32>; 2]> = LazyLock::new(|| {
    let mut uniform = RandomKey::new(0, Purpose::User, Subject::Search).create_uniform_sampler(0);
    let uniforms = (0..TABLE_PERIOD + 8).map(|_| uniform() as f32).collect();
    [uniforms, (0..TABLE_PERIOD + 8).map(|_| -libm::log(-libm::log(uniform())) as f32).collect()]
});

/// The best power level of one user on one band.
#[derive(Clone, Copy, Default)]
struct MoveCandidate {
    interference: f32,
    /// The SINR for a unit of power.
    unit_sinr: f32,
    /// The largest power within both the budget and the SINR cap.
    max_power: f32,
    power: f32,
    /// The perturbed utility, relative to an idle resource.
    utility: f32,
}

/// A member is a user's index within the cell of the station that moves.
pub struct Annealer<'a, S: Simd> {
    problem: &'a Problem<f32, S>,
    pub assignment: Assignment<'a, S>,
    sinr_cap: f32,
    station_order: Vec<usize>,
    neighbours: NeighbourUtility,
    /// `[band, member]`.
    candidates: Vec<MoveCandidate>,
    /// The member assigned to each band.
    selected: Vec<Option<usize>>,
    /// The total power of each of the cell's budget groups before the move.
    used_power: Vec<f32>,
    random_tables: &'static [Vec<f32>; 2],
    table_offset: usize,
}

impl<'a, S: Simd> Annealer<'a, S> {
    #[inline(always)]
    pub fn new(problem: &'a Problem<f32, S>, shannon: Shannon<f32>) -> Result<Self> {
        let max_member_count = problem.get_users(0).len();
        Ok(Self {
            problem,
            assignment: Assignment::new(problem)?,
            sinr_cap: shannon.sinr_cap,
            station_order: (0..problem.station_count()).collect(),
            neighbours: NeighbourUtility::default(),
            candidates: vec![MoveCandidate::default(); problem.band_count() * max_member_count],
            selected: vec![None; problem.band_count()],
            used_power: vec![0.0; max_member_count],
            random_tables: &RANDOM_TABLES,
            table_offset: 0,
        })
    }

    /// Move every station once. Earlier stations have an advantage, so the order is shuffled first.
    pub fn run_sweep(&mut self, temperature: f32) {
        for last in 1..self.station_order.len() {
            let uniform = self.random_tables[0][(self.table_offset + last) % TABLE_PERIOD];
            self.station_order.swap(last, last.min((uniform * (last + 1) as f32) as usize));
        }
        self.problem.simd.vectorize(
            #[inline(always)]
            || {
                for position in 0..self.station_order.len() {
                    self.move_station(self.station_order[position], temperature);
                }
            },
        );
    }

    /// Return eight uniform samples and eight Gumbel samples.
    #[inline(always)]
    fn draw_samples(&mut self) -> (f32x8<S>, f32x8<S>) {
        self.table_offset += 8;
        if self.table_offset >= TABLE_PERIOD {
            self.table_offset -= TABLE_PERIOD;
        }
        let (simd, [uniform, gumbel], offset) = (self.problem.simd, self.random_tables, self.table_offset);
        (f32x8::from_slice(simd, &uniform[offset..][..8]), f32x8::from_slice(simd, &gumbel[offset..][..8]))
    }

    #[inline(always)]
    fn move_station(&mut self, station: usize, temperature: f32) {
        let (problem, users) = (self.problem, self.problem.get_users(station));
        let member_count = users.len();
        self.used_power[..member_count].fill(0.0);
        for (band, selected) in self.selected.iter_mut().enumerate() {
            let resource = band * problem.band_stride() + station;
            let power = self.assignment.power[resource];
            *selected = (power > 0.0).then(|| self.assignment.user[resource] - users.start);
            if let Some(member) = *selected {
                self.used_power[problem.constraints.get_budget_group(0, member)] += power;
            }
        }
        for band in 0..problem.band_count() {
            self.evaluate_candidates(band, station, temperature);
        }
        let candidates = &self.candidates[..problem.band_count() * member_count];
        if problem.constraints.access == Access::OneBand && problem.band_count() > 1 {
            swap_bands(candidates, &mut self.selected);
        } else {
            for (selected, row) in self.selected.iter_mut().zip(candidates.chunks_exact(member_count)) {
                *selected =
                    (0..member_count).reduce(|a, b| if row[b].utility > row[a].utility { b } else { a });
            }
        }
        for (band, selected) in self.selected.iter().enumerate() {
            let Some(member) = *selected else { continue };
            let MoveCandidate { power, interference, utility, .. } = candidates[band * member_count + member];
            if utility > 0.0 {
                self.assignment.assign_user(band, users.start + member, power, interference);
            }
        }
    }

    /// Return the power that the other bands leave to `member` on `band`, whose resource has `current_power`.
    ///
    /// It is at least an equal split of the budget. That may exceed the budget until the refinement, and lets
    /// a band regain power from the others.
    #[inline(always)]
    fn compute_power_limit(&self, band: usize, member: usize, current_power: f32) -> f32 {
        let constraints = self.problem.constraints;
        let group = constraints.get_budget_group(0, member);
        let is_same_group =
            self.selected[band].is_some_and(|other| constraints.get_budget_group(0, other) == group);
        let other_bands = self.used_power[group] - if is_same_group { current_power } else { 0.0 };
        let equal_split =
            if constraints.access == Access::OneBand { 1.0 } else { 1.0 / constraints.band_count as f32 };
        (1.0 - other_bands).max(equal_split)
    }

    /// Release the resource of `station` on `band`, and find each member's candidate for it.
    #[inline(always)]
    fn evaluate_candidates(&mut self, band: usize, station: usize, temperature: f32) {
        let (problem, simd, sinr_cap) = (self.problem, self.problem.simd, self.sinr_cap);
        let users = problem.get_users(station);
        let current_power = self.assignment.power[band * problem.band_stride() + station];
        let (first, weights) = (band * users.len(), &problem.weights[users.clone()]);
        let (mut highest_limit, mut lowest_limit, mut best_unit_sinr) = (0.0f32, 1.0f32, 0.0f32);
        for (member, user) in users.enumerate() {
            let interference = self.assignment.compute_interference(band, user);
            let unit_sinr = problem.direct[band * problem.user_count() + user] / interference;
            let max_power = self.compute_power_limit(band, member, current_power).min(sinr_cap / unit_sinr);
            self.candidates[first + member] =
                MoveCandidate { interference, unit_sinr, max_power, ..Default::default() };
            (highest_limit, lowest_limit) = (highest_limit.max(max_power), lowest_limit.min(max_power));
            best_unit_sinr = best_unit_sinr.max(unit_sinr);
        }
        self.assignment.release_resource(band, station, highest_limit, sinr_cap, &mut self.neighbours);

        let (uniform, gumbel) = self.draw_samples();
        let levels = sample_power_levels(simd, highest_limit, current_power, best_unit_sinr, uniform);
        let others = self.neighbours.evaluate_powers(simd, levels, sinr_cap);
        let idle_utility = others[0] + temperature * (gumbel[0] + SILENCE_LOG_ODDS);
        for (member, &weight) in weights.iter().enumerate() {
            let (_, gumbel) = self.draw_samples();
            let candidate = &mut self.candidates[first + member];
            let powers = levels.min(candidate.max_power);
            let rates = approximate_log2_1p(simd, powers * candidate.unit_sinr);
            let utilities = rates.mul_add(weight, gumbel.mul_add(temperature, others));
            let utilities = powers.simd_gt(0.0).select(utilities, f32x8::splat(simd, f32::MIN));
            let best = utilities.reduce_max();
            candidate.power = powers[utilities.simd_eq(best).to_bitmask().trailing_zeros() as usize % 8];
            candidate.utility = best - idle_utility;
        }
        // A member's best power is often the one at which it reaches the cap, which is not among the levels.
        if lowest_limit < highest_limit {
            for (group, weights) in weights.chunks(8).enumerate() {
                let (_, gumbel) = self.draw_samples();
                let candidates = &mut self.candidates[first + 8 * group..][..weights.len()];
                let [mut powers, mut unit_sinr, mut weight] = [f32x8::splat(simd, 0.0); 3];
                for (lane, candidate) in candidates.iter().enumerate() {
                    (powers[lane], unit_sinr[lane], weight[lane]) =
                        (candidate.max_power, candidate.unit_sinr, weights[lane]);
                }
                let others =
                    gumbel.mul_add(temperature, self.neighbours.evaluate_powers(simd, powers, sinr_cap));
                let utilities =
                    approximate_log2_1p(simd, powers * unit_sinr).mul_add(weight, others - idle_utility);
                for (candidate, &utility) in candidates.iter_mut().zip(utilities.as_slice()) {
                    if utility > candidate.utility {
                        (candidate.power, candidate.utility) = (candidate.max_power, utility);
                    }
                }
            }
        }
    }
}

/// Return zero, `max_power`, `current_power`, and five powers stratified on a logarithmic scale from
/// `max_power` down to an SINR of about 1.
#[inline(always)]
fn sample_power_levels<S: Simd>(
    simd: S,
    max_power: f32,
    current_power: f32,
    unit_sinr: f32,
    uniform: f32x8<S>,
) -> f32x8<S> {
    let octaves = approximate_log2_1p(simd, f32x8::splat(simd, (max_power * unit_sinr).max(15.0)));
    let strata = f32x8::load_array(simd, [-1.0, -1.0, -1.0, 0.0, 1.0, 2.0, 3.0, 4.0]);
    let sampled = approximate_exp2(simd, (strata + uniform) * octaves * -0.2) * max_power;
    let fixed =
        f32x8::load_array(simd, [0.0, max_power, current_power.min(max_power), 0.0, 0.0, 0.0, 0.0, 0.0]);
    strata.simd_lt(0.0).select(fixed, sampled)
}

/// Under one-band access, give each member in turn its best band, swapping with the member selected there.
#[inline(always)]
fn swap_bands(candidates: &[MoveCandidate], selected: &mut [Option<usize>]) {
    let member_count = candidates.len() / selected.len();
    let get_utility = |band: Option<usize>, member: Option<usize>| match (band, member) {
        (Some(band), Some(member)) => candidates[band * member_count + member].utility.max(0.0),
        _ => 0.0,
    };
    for member in (0..member_count).map(Some) {
        let current = selected.iter().position(|&other| other == member);
        let (mut best, mut best_gain) = (None, 0.0);
        for (band, &other) in selected.iter().enumerate() {
            let swapped = get_utility(Some(band), member) + get_utility(current, other);
            let gain = swapped - get_utility(Some(band), other) - get_utility(current, member);
            if gain > best_gain {
                (best, best_gain) = (Some(band), gain);
            }
        }
        match (best, current) {
            (Some(band), Some(current)) => selected.swap(band, current),
            (Some(band), None) => selected[band] = member,
            (None, _) => {}
        }
    }
}
