//! An assignment of at most one user to each resource, which is one station on one band.
//!
//! Only assigned users are tracked, so changing a resource costs O(stations) for any number of users.

use fearless_simd::{f32x8, prelude::*};

use crate::error::Result;
use crate::optimise::problem::Problem;
use crate::runtime::maths::approximate_log2_1p;
use crate::runtime::memory::allocate_filled;
use crate::runtime::simd::iter_set_bits;

/// A user's loss is linearised if a move can raise its interference by at most this fraction.
const MAX_LINEAR_INCREASE: f32 = 0.2;
/// Interference is recomputed if a subtraction leaves less than this fraction of it, due to cancellation.
const MIN_REMAINING_FRACTION: f32 = 1e-3;

/// An assigned user whose loss is computed exactly. `gain` is from the station that moves.
struct Neighbour {
    gain: f32,
    interference: f32,
    signal: f32,
    weight: f32,
}

/// The utility of the other users of a band, up to a constant, as a function of one station's power.
#[derive(Default)]
pub struct NeighbourUtility {
    neighbours: Vec<Neighbour>,
    /// The utility that all remaining users lose for a unit of power.
    linear_cost: f32,
}

impl NeighbourUtility {
    #[inline(always)]
    pub fn evaluate_powers<S: Simd>(&self, simd: S, powers: f32x8<S>, sinr_cap: f32) -> f32x8<S> {
        let mut sum = powers * -self.linear_cost;
        for user in &self.neighbours {
            let sinr = f32x8::splat(simd, user.signal) / powers.mul_add(user.gain, user.interference);
            sum = approximate_log2_1p(simd, sinr.min(sinr_cap)).mul_add(user.weight, sum);
        }
        sum
    }
}

/// Arrays are indexed by resource: `band * band_stride + station`.
pub struct Assignment<'a, S: Simd> {
    problem: &'a Problem<f32, S>,
    /// The assigned user, or the previous one if the power is zero.
    pub user: Vec<usize>,
    pub power: Vec<f32>,
    signal: Vec<f32>,
    /// Interference plus noise.
    interference: Vec<f32>,
    /// Zero for an idle resource.
    weight: Vec<f32>,
    /// `[resource, station]`: the gain from the resource to each station's assigned user on the same band.
    gains: Vec<f32>,
}

impl<'a, S: Simd> Assignment<'a, S> {
    #[inline(always)]
    pub fn new(problem: &'a Problem<f32, S>) -> Result<Self> {
        let len = problem.band_count() * problem.band_stride();
        let [power, signal, weight] = std::array::repeat(vec![0.0; len]);
        let gains = allocate_filled(0.0, &[len, problem.band_stride()], "the search")?;
        Ok(Self {
            problem,
            user: vec![usize::MAX; len],
            interference: vec![1.0; len],
            power,
            signal,
            weight,
            gains,
        })
    }

    /// Assign to each resource its user with the largest of `powers[band, user]`.
    pub fn set_powers(&mut self, powers: &[f32]) {
        let problem = self.problem;
        self.power.fill(0.0);
        self.weight.fill(0.0);
        self.interference.fill(1.0);
        problem.simd.vectorize(
            #[inline(always)]
            || {
                for (band, powers) in powers.chunks_exact(problem.user_count()).enumerate() {
                    for users in problem.iter_cells() {
                        let largest = users.max_by(|&a, &b| powers[a].total_cmp(&powers[b]));
                        if let Some(user) = largest.filter(|&user| powers[user] > 0.0) {
                            self.assign_user(band, user, powers[user], self.compute_interference(band, user));
                        }
                    }
                }
            },
        );
    }

    /// Return the powers `[band, user]`.
    pub fn to_powers(&self) -> Vec<f32> {
        let (user_count, stride) = (self.problem.user_count(), self.problem.band_stride());
        let mut powers = vec![0.0; self.problem.direct.len()];
        for resource in (0..self.power.len()).filter(|&resource| self.power[resource] > 0.0) {
            powers[resource / stride * user_count + self.user[resource]] = self.power[resource];
        }
        powers
    }

    /// Return the noise plus the inter-cell interference at any user.
    #[inline(always)]
    pub fn compute_interference(&self, band: usize, user: usize) -> f32 {
        let station_powers = &self.power[band * self.problem.band_stride()..];
        self.problem.compute_interference(band * self.problem.user_count() + user, station_powers)
    }

    /// Make a resource idle, and set `out` to the utility of the other users for its powers up to
    /// `max_power`.
    #[inline(always)]
    pub fn release_resource(
        &mut self,
        band: usize,
        station: usize,
        max_power: f32,
        sinr_cap: f32,
        out: &mut NeighbourUtility,
    ) {
        let (simd, stride, lane_count) = (self.problem.simd, self.problem.band_stride(), S::f32s::LEN);
        let (first, zero) = (band * stride, S::f32s::splat(simd, 0.0));
        let power = std::mem::take(&mut self.power[first + station]);
        self.weight[first + station] = 0.0;
        let gains = &self.gains[(first + station) * stride..][..stride];
        let (signal, weight) = (&self.signal[first..][..stride], &self.weight[first..][..stride]);
        let max_linear_gain = MAX_LINEAR_INCREASE / max_power.max(power);
        // A linearised user above this SINR stays at the cap, and loses nothing.
        let saturated_sinr = sinr_cap.min(f32::MAX / 2.0) * (1.0 + MAX_LINEAR_INCREASE);
        let mut linear_cost = zero;
        out.neighbours.clear();
        for block in (0..stride).step_by(64) {
            let (mut neighbour_bits, mut inexact_bits) = (0u64, 0u64);
            for offset in (block..stride.min(block + 64)).step_by(lane_count) {
                let gain = S::f32s::from_slice(simd, &gains[offset..][..lane_count]);
                let signal = S::f32s::from_slice(simd, &signal[offset..][..lane_count]);
                let weight = S::f32s::from_slice(simd, &weight[offset..][..lane_count]);
                let interference = &mut self.interference[first + offset..][..lane_count];
                let before = S::f32s::from_slice(simd, interference);
                let after = gain.mul_add(-power, before).max(1.0);
                after.store_slice(interference);
                let is_neighbour = gain.simd_gt(after * max_linear_gain) & weight.simd_gt(0.0);
                neighbour_bits |= is_neighbour.to_bitmask() << (offset - block);
                inexact_bits |=
                    after.simd_lt(before * MIN_REMAINING_FRACTION).to_bitmask() << (offset - block);
                let inverse = after.approximate_recip();
                let sinr = signal * inverse;
                let cost = weight * (gain * inverse) * (sinr * (sinr + 1.0).approximate_recip());
                linear_cost += (is_neighbour | sinr.simd_gt(saturated_sinr)).select(zero, cost);
            }
            for resource in iter_set_bits(neighbour_bits & inexact_bits).map(|bit| first + block + bit) {
                self.interference[resource] = self.compute_interference(band, self.user[resource]);
            }
            let interference = &self.interference[first..][..stride];
            out.neighbours.extend(iter_set_bits(neighbour_bits).map(|bit| block + bit).map(|i| Neighbour {
                gain: gains[i],
                interference: interference[i],
                signal: signal[i],
                weight: weight[i],
            }));
        }
        out.linear_cost = linear_cost.reduce_sum() * std::f32::consts::LOG2_E;
    }

    /// Assign `user`, whose interference plus noise is `interference`, to its station's idle resource on
    /// `band`.
    #[inline(always)]
    pub fn assign_user(&mut self, band: usize, user: usize, power: f32, interference: f32) {
        let (problem, stride) = (self.problem, self.problem.band_stride());
        let (first, stream) = (band * stride, band * problem.user_count() + user);
        let station = problem.serving[user];
        let resource = first + station;
        if std::mem::replace(&mut self.user[resource], user) != user {
            let blocks = self.gains[first * stride..].chunks_exact_mut(stride * S::f32s::LEN);
            for (rows, gains) in blocks.zip(problem.get_cross_gains(stream)) {
                for (lane, &gain) in gains.as_slice().iter().enumerate() {
                    rows[lane * stride + station] = gain;
                }
            }
        }
        let gains = &self.gains[resource * stride..][..stride];
        for (total, &gain) in self.interference[first..][..stride].iter_mut().zip(gains) {
            *total += gain * power;
        }
        self.power[resource] = power;
        self.signal[resource] = problem.direct[stream] * power;
        self.interference[resource] = interference;
        self.weight[resource] = problem.weights[user];
    }
}
