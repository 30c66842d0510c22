//! One network of a batch, renumbered and normalised for the optimisers.

use std::cmp::Reverse;
use std::ops::Range;

use fearless_simd::prelude::*;

use crate::error::Result;
use crate::link::batch::NetworkBatch;
use crate::link::{Access, LinkTopology, PowerConstraints, Shannon};
use crate::runtime::memory::allocate_filled;
use crate::runtime::simd::{Real, Vector, select_min, splat};

/// The limit on Newton steps for a budget's Lagrange multiplier. Convergence is quadratic, so it is rarely
/// met.
pub const MAX_NEWTON_STEPS: usize = 30;

/// A weighted sum-rate problem on the users that have data, and on their stations.
///
/// Stations are numbered by decreasing user count, and each station's users are consecutive. Gains are
/// normalised so that p_max and the noise are 1, and weights so that their mean is 1. A stream's index is
/// `band * user_count + user`.
pub struct Problem<T: Real, S: Simd> {
    pub simd: S,
    pub constraints: PowerConstraints,
    /// Whether the batch has no other network, so that this one may use all threads.
    pub is_whole_batch: bool,
    /// For each user: its index in the batch, its station, its weight and its station's p_max.
    batch_users: Vec<usize>,
    pub serving: Vec<usize>,
    pub weights: Vec<T>,
    p_max_w: Vec<f64>,
    /// Station `s` serves the users `offsets[s]..offsets[s + 1]`.
    offsets: Vec<usize>,
    /// For each stream: the gain from its own station, and the power that the output array held on entry.
    pub direct: Vec<T>,
    pub initial_powers: Vec<T>,
    /// `[stream, vector of stations]`: the gains from all other stations.
    cross: Vec<Vector<T, S>>,
    vector_count: usize,
}

impl<T: Real, S: Simd> Problem<T, S> {
    /// Read one network, with the powers `initial_w[band, user]`. Return `None` if no user has both a
    /// positive weight and a station with a positive p_max.
    #[inline(always)]
    pub fn from_batch<G: Real>(
        simd: S,
        batch: &NetworkBatch<G, f64>,
        access: Access,
        network: usize,
        initial_w: &[G],
    ) -> Result<Option<Self>> {
        let (mut limits, mut weights) = (batch.power.reader(), batch.weights.reader());
        let (limits, weights) = (limits.get(network), weights.get(network));
        let topology = read_topology(batch, network);
        let iter_active = |station| topology.iter_users(station).filter(|&user| weights[user] > G::ZERO);
        let mut stations: Vec<usize> = (0..batch.station_count).collect();
        stations.retain(|&station| limits[station] > 0.0 && iter_active(station).next().is_some());
        if stations.is_empty() {
            return Ok(None);
        }
        stations.sort_by_cached_key(|&station| Reverse(iter_active(station).count()));
        let (mut users, mut serving, mut offsets) = (vec![], vec![], vec![0]);
        for (index, &station) in stations.iter().enumerate() {
            users.extend(iter_active(station));
            serving.resize(users.len(), index);
            offsets.push(users.len());
        }
        let mean_weight: f64 = users.iter().map(|&user| weights[user].into() / users.len() as f64).sum();
        let p_max_w: Vec<f64> = serving.iter().map(|&station| limits[stations[station]]).collect();
        let stream_count = batch.band_count * users.len();
        let vector_count = stations.len().div_ceil(Vector::<T, S>::LEN);
        let mut initial_powers = Vec::with_capacity(stream_count);
        for watts in initial_w.chunks_exact(batch.user_count) {
            let powers = users.iter().zip(&p_max_w).map(|(&user, p_max)| watts[user].into() / p_max);
            initial_powers.extend(powers.map(T::from_f64));
        }
        let mut problem = Self {
            simd,
            constraints: PowerConstraints { access, band_count: batch.band_count },
            is_whole_batch: batch.shape.iter().all(|&size| size == 1),
            weights: users.iter().map(|&user| T::from_f64(weights[user].into() / mean_weight)).collect(),
            direct: vec![T::ZERO; stream_count],
            cross: allocate_filled(splat::<T, S>(simd, 0.0), &[stream_count, vector_count], "the gains")?,
            batch_users: users,
            serving,
            p_max_w,
            offsets,
            initial_powers,
            vector_count,
        };
        problem.read_gains(batch, network, &stations, limits)?;
        Ok(Some(problem))
    }

    #[inline(always)]
    fn read_gains<G: Real>(
        &mut self,
        batch: &NetworkBatch<G, f64>,
        network: usize,
        stations: &[usize],
        limits: &[f64],
    ) -> Result<()> {
        let (lane_count, user_count) = (Vector::<T, S>::LEN, self.user_count());
        let (mut gains, mut noise) = (batch.gains.reader(), batch.noise.reader());
        let (noise, users) = (noise.get(network), &self.batch_users);
        let inverse_noise: Vec<f64> = users.iter().map(|&user| 1.0 / noise[user].into()).collect();
        // `search` computes in float32 for any `G`, so a gain that is valid in `G` is clamped to fit `T`.
        let (max_valid, max_stored) = (G::MAX.into() * 1e-8, T::MAX.into() * 1e-8);
        let mut is_valid = true;
        for (band, cross) in self.cross.chunks_exact_mut(user_count * self.vector_count).enumerate() {
            let gains = gains.get(network * batch.band_count + band);
            // The writes of this transposition are strided, so each one fills a whole vector.
            for (vector, stations) in stations.chunks(lane_count).enumerate() {
                let rows = cross.chunks_exact_mut(self.vector_count);
                for (row, (&user, &inverse_noise)) in rows.zip(users.iter().zip(&inverse_noise)) {
                    let cross = &mut row[vector];
                    for (lane, &station) in stations.iter().enumerate() {
                        let gain = gains[station * batch.user_count + user];
                        let snr = gain.into() * limits[station] * inverse_noise;
                        is_valid &= (snr >= 0.0) & (snr <= max_valid);
                        cross[lane] = T::from_f64(select_min(snr, max_stored));
                    }
                }
            }
            for (user, &station) in self.serving.iter().enumerate() {
                let gain = &mut cross[user * self.vector_count + station / lane_count][station % lane_count];
                self.direct[band * user_count + user] = std::mem::replace(gain, T::ZERO);
            }
        }
        if is_valid { Ok(()) } else { Err(batch.gain_array.diagnose_invalid_value()) }
    }

    /// Write normalised `powers` to `out[band, user]` as watts, in the numbering of the batch.
    pub fn write_watts<G: Real>(&self, powers: &[T], out: &mut [G]) {
        out.fill(G::ZERO);
        // Rounding may leave a budget exceeded in its last digits.
        let ratios = self.compute_overrun_ratios(powers);
        let rows = out.chunks_exact_mut(out.len() / self.band_count());
        for (powers, out) in powers.chunks_exact(self.user_count()).zip(rows) {
            for (user, &power) in powers.iter().enumerate() {
                let power = power.into() / ratios[self.get_budget_group(user)];
                out[self.batch_users[user]] = G::round_down(power * self.p_max_w[user]);
            }
        }
    }

    /// Set all but the largest power of each exclusive group to zero.
    pub fn keep_largest_powers(&self, powers: &mut [T]) {
        self.constraints.keep_largest_powers(powers, self.iter_cells());
    }

    /// Return each budget group's total power, or 1 if the group is within its budget.
    fn compute_overrun_ratios(&self, powers: &[T]) -> Vec<f64> {
        let mut totals = vec![0.0; self.user_count()];
        for powers in powers.chunks_exact(self.user_count()) {
            (0..powers.len()).for_each(|user| totals[self.get_budget_group(user)] += powers[user].into());
        }
        totals.into_iter().map(|total| total.max(1.0)).collect()
    }

    /// Return `powers`, scaled down in each budget group that exceeds its budget.
    pub fn scale_to_budgets(&self, mut powers: Vec<T>) -> Vec<T> {
        let ratios = self.compute_overrun_ratios(&powers);
        for powers in powers.chunks_exact_mut(self.user_count()) {
            for (user, power) in powers.iter_mut().enumerate() {
                *power /= T::from_f64(ratios[self.get_budget_group(user)]);
            }
        }
        powers
    }

    /// Return the powers that split every budget equally among its streams.
    pub fn compute_full_powers(&self) -> Vec<T> {
        self.scale_to_budgets(vec![T::ONE; self.direct.len()])
    }

    /// Return each stream's weighted rate at `power`, without interference.
    pub fn compute_isolated_utilities(&self, power: T, shannon: Shannon<T>) -> Vec<f64> {
        let rates = self.direct.iter().map(|&gain| shannon.compute_scalar_rate((gain * power).into()));
        rates.zip(self.weights.iter().cycle()).map(|(rate, &weight)| weight.into() * rate).collect()
    }

    #[inline(always)]
    pub fn band_count(&self) -> usize {
        self.constraints.band_count
    }

    #[inline(always)]
    pub fn user_count(&self) -> usize {
        self.serving.len()
    }

    #[inline(always)]
    pub fn station_count(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The length of one band in an array `[band, station]`, which is padded to whole vectors.
    #[inline(always)]
    pub fn band_stride(&self) -> usize {
        self.vector_count * Vector::<T, S>::LEN
    }

    #[inline(always)]
    pub fn get_users(&self, station: usize) -> Range<usize> {
        self.offsets[station]..self.offsets[station + 1]
    }

    /// Iterate over the users of each station.
    pub fn iter_cells(&self) -> impl Iterator<Item = Range<usize>> + Clone {
        self.offsets.array_windows().map(|&[start, end]| start..end)
    }

    #[inline(always)]
    pub fn get_budget_group(&self, user: usize) -> usize {
        self.constraints.get_budget_group(self.serving[user], user)
    }

    /// Return the gains to `stream` from every station, with zero for its own.
    #[inline(always)]
    pub fn get_cross_gains(&self, stream: usize) -> &[Vector<T, S>] {
        &self.cross[stream * self.vector_count..][..self.vector_count]
    }

    /// Return the noise plus the inter-cell interference at `stream`, when stations send `station_powers`.
    #[inline(always)]
    pub fn compute_interference(&self, stream: usize, station_powers: &[T]) -> T {
        // Two alternating accumulators hide the latency of the multiply-add.
        let [mut next, mut last] = [splat::<T, S>(self.simd, 0.0); 2];
        let vectors = station_powers.chunks_exact(Vector::<T, S>::LEN);
        for (gains, powers) in self.get_cross_gains(stream).iter().zip(vectors) {
            (next, last) = (last, gains.mul_add(Vector::<T, S>::from_slice(self.simd, powers), next));
        }
        (next + last).reduce_sum() + T::ONE
    }
}

fn read_topology<G: Real>(batch: &NetworkBatch<G, f64>, network: usize) -> LinkTopology<G> {
    let Some(serving) = &batch.serving else { return LinkTopology::square(batch.user_count) };
    let mut topology = LinkTopology::new(batch.station_count, batch.user_count);
    topology.set_serving(serving.reader().get(network));
    topology
}

/// Return the indices of `values` by decreasing value. Ties keep their order.
pub fn argsort_descending(values: &[f64]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
    order
}
