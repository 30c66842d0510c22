//! FP on all streams of a `Problem`, with the exclusive groups relaxed until the end.
//!
//! The update is that of `iteration`, with the Lagrange multiplier λ of each budget added to its denominator.
//! An iteration costs O(bands × stations × users).
//!
//! Each lane is a station. One vector holds the first user of each of its stations, the next vector their
//! second users, and so on, so that sums over a cell and Newton steps never cross lanes.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::iteration::{StoppingCriteria, compute_power, get_min_amplitude, get_silence_threshold};
use crate::error::Result;
use crate::link::Shannon;
use crate::optimise::problem::{MAX_NEWTON_STEPS, Problem};
use crate::optimise::solver::Solver;
use crate::runtime::simd::{MAX_LANES, Real, Vector, iter_set_bits, splat, sum_rows};
use crate::runtime::threads::{InterruptChecker, compute_task_size, run_tasks_uninterrupted};

/// The time of one band's interference above which starting threads in every iteration is faster.
const MIN_PARALLEL_NS: f64 = 300e3;

/// FP from full power.
pub struct CellularFp(pub StoppingCriteria);

impl<T: Real> Solver<T> for CellularFp {
    fn solve<S: Simd>(&self, problem: &Problem<T, S>, interrupt: &mut InterruptChecker) -> Result<Vec<T>> {
        let mut start = compute_amplitudes(problem, problem.compute_full_powers());
        CellularIteration::new(problem).run(&mut start, self.0, interrupt)
    }
}

/// Return the square roots of `powers`, after scaling them to the budgets.
pub fn compute_amplitudes<T: Real, S: Simd>(problem: &Problem<T, S>, powers: Vec<T>) -> Vec<T> {
    problem.scale_to_budgets(powers).into_iter().map(|power| T::from_f64(power.into().sqrt())).collect()
}

/// The users in the first `count` lanes of a vector.
#[derive(Default)]
struct LaneUsers {
    users: [usize; MAX_LANES],
    count: usize,
}

/// Arrays of vectors are `[band, vector of users]`, unless stated otherwise.
pub struct CellularIteration<'a, T: Real, S: Simd> {
    problem: &'a Problem<T, S>,
    /// For each vector of stations, the range of the vectors that hold its users.
    cells: Vec<Range<usize>>,
    lanes: Vec<LaneUsers>,
    direct: Vec<Vector<T, S>>,
    weights: Vec<Vector<T, S>>,
    amplitude: Vec<Vector<T, S>>,
    /// The power that the user's station sends to its other users.
    intra_cell_power: Vec<Vector<T, S>>,
    numerator: Vec<Vector<T, S>>,
    /// For the current band only: the noise plus the inter-cell interference, and the interference price.
    interference: Vec<Vector<T, S>>,
    price: Vec<Vector<T, S>>,
    /// `[band, vector of stations]`: the total power, and the utility that all users lose for a unit of it.
    station_power: Vec<Vector<T, S>>,
    cost: Vec<Vector<T, S>>,
}

impl<'a, T: Real, S: Simd> CellularIteration<'a, T, S> {
    pub fn new(problem: &'a Problem<T, S>) -> Self {
        let (mut cells, mut lanes) = (Vec::new(), Vec::<LaneUsers>::new());
        for (station, users) in problem.iter_cells().enumerate() {
            // Stations are sorted by user count, so the first station of a vector has the most users.
            let lane = station % Vector::<T, S>::LEN;
            if lane == 0 {
                cells.push(lanes.len()..lanes.len() + users.len());
                lanes.resize_with(lanes.len() + users.len(), LaneUsers::default);
            }
            for (vector, user) in lanes[cells[cells.len() - 1].clone()].iter_mut().zip(users) {
                (vector.users[lane], vector.count) = (user, lane + 1);
            }
        }
        let create_zeros = |len| vec![splat::<T, S>(problem.simd, 0.0); len];
        let [mut direct, mut weights, amplitude, intra_cell_power, numerator] =
            std::array::repeat(create_zeros(problem.band_count() * lanes.len()));
        let [interference, price] = std::array::repeat(create_zeros(lanes.len()));
        let [station_power, cost] = std::array::repeat(create_zeros(problem.band_count() * cells.len()));
        Self::visit_streams(problem, &lanes, |band, user, vector, lane| {
            direct[vector][lane] = problem.direct[band * problem.user_count() + user];
            weights[vector][lane] = problem.weights[user];
        });
        Self {
            problem,
            cells,
            lanes,
            direct,
            weights,
            amplitude,
            intra_cell_power,
            numerator,
            interference,
            price,
            station_power,
            cost,
        }
    }

    /// Call `visit(band, user, vector, lane)` for every stream.
    #[inline(always)]
    fn visit_streams(
        problem: &Problem<T, S>,
        lanes: &[LaneUsers],
        mut visit: impl FnMut(usize, usize, usize, usize),
    ) {
        for band in 0..problem.band_count() {
            for (vector, LaneUsers { users, count }) in (band * lanes.len()..).zip(lanes) {
                users[..*count].iter().enumerate().for_each(|(lane, &user)| visit(band, user, vector, lane));
            }
        }
    }

    /// Iterate in place from `amplitudes[band, user]`, which must be within the budgets. Return the powers,
    /// with only the largest of each exclusive group kept.
    pub fn run(
        &mut self,
        amplitudes: &mut [T],
        criteria: StoppingCriteria,
        interrupt: &mut InterruptChecker,
    ) -> Result<Vec<T>> {
        let (problem, user_count) = (self.problem, self.problem.user_count());
        self.amplitude.fill(splat::<T, S>(problem.simd, 0.0));
        Self::visit_streams(problem, &self.lanes, |band, user, vector, lane| {
            self.amplitude[vector][lane] = amplitudes[band * user_count + user];
        });
        problem.simd.vectorize(
            #[inline(always)]
            || self.run_iterations(criteria, interrupt),
        )?;
        Self::visit_streams(problem, &self.lanes, |band, user, vector, lane| {
            amplitudes[band * user_count + user] = self.amplitude[vector][lane];
        });
        let square = |&value: &T| if value < get_silence_threshold() { T::ZERO } else { value * value };
        let mut powers: Vec<T> = amplitudes.iter().map(square).collect();
        problem.keep_largest_powers(&mut powers);
        Ok(powers)
    }

    #[inline(always)]
    fn run_iterations(&mut self, criteria: StoppingCriteria, interrupt: &mut InterruptChecker) -> Result<()> {
        let (has_tolerance, mut previous_utility) = (criteria.tolerance > 0.0, f64::NEG_INFINITY);
        for iteration in 0..criteria.max_iter {
            let mut utility = 0.0;
            for band in 0..self.problem.band_count() {
                self.sum_cell_powers(band);
                self.update_interference(band)?;
                utility += self.update_prices(band, has_tolerance);
                self.update_costs(band);
            }
            if has_tolerance
                && utility - std::mem::replace(&mut previous_utility, utility) < criteria.tolerance
            {
                break;
            }
            for cell in 0..self.cells.len() {
                let vectors = self.cells[cell].clone();
                if self.problem.constraints.is_scheduled() {
                    self.update_amplitudes(cell, vectors);
                } else {
                    for vector in vectors {
                        self.update_amplitudes(cell, vector..vector + 1);
                    }
                }
            }
            if self.numerator.len() > 64 || iteration % 1024 == 1023 {
                interrupt.check()?;
            }
        }
        Ok(())
    }

    /// Set `station_power` and `intra_cell_power` of `band`. The latter is a prefix plus a suffix sum,
    /// because the total minus the user's own power would cancel.
    #[inline(always)]
    fn sum_cell_powers(&mut self, band: usize) {
        let (simd, first) = (self.problem.simd, band * self.lanes.len());
        for (vectors, total) in self.cells.iter().zip(&mut self.station_power[band * self.cells.len()..]) {
            let vectors = first + vectors.start..first + vectors.end;
            let (amplitudes, sums) = (&self.amplitude[vectors.clone()], &mut self.intra_cell_power[vectors]);
            let [mut prefix, mut suffix] = [splat::<T, S>(simd, 0.0); 2];
            for (sum, &amplitude) in sums.iter_mut().zip(amplitudes) {
                *sum = prefix;
                prefix += compute_power::<T, S>(simd, amplitude);
            }
            for (sum, &amplitude) in sums.iter_mut().zip(amplitudes).rev() {
                *sum += suffix;
                suffix += compute_power::<T, S>(simd, amplitude);
            }
            *total = prefix;
        }
    }

    /// Set `interference` for `band`. This reads every gain, so a single large problem does it in parallel.
    #[inline(always)]
    fn update_interference(&mut self, band: usize) -> Result<()> {
        let problem = self.problem;
        let powers = &self.station_power[band * self.cells.len()..][..self.cells.len()];
        let total_ns = 0.1 * (problem.user_count() * problem.station_count()) as f64;
        if !problem.is_whole_batch || total_ns < MIN_PARALLEL_NS {
            Self::compute_interference(problem, band, powers, &self.lanes, &mut self.interference);
            return Ok(());
        }
        let task_size = compute_task_size(total_ns / self.lanes.len() as f64);
        let tasks = self.lanes.chunks(task_size).zip(self.interference.chunks_mut(task_size));
        run_tasks_uninterrupted(tasks, total_ns, |(lanes, out)| {
            problem.simd.vectorize(
                #[inline(always)]
                || Self::compute_interference(problem, band, powers, lanes, out),
            );
            Ok(())
        })
    }

    /// Fill `out` with the noise plus the inter-cell interference at the users of `lanes`.
    #[inline(always)]
    fn compute_interference(
        problem: &Problem<T, S>,
        band: usize,
        station_powers: &[Vector<T, S>],
        lanes: &[LaneUsers],
        out: &mut [Vector<T, S>],
    ) {
        for (out, LaneUsers { users, .. }) in out.iter_mut().zip(lanes) {
            let mut rows = [station_powers; MAX_LANES];
            for lane in 0..Vector::<T, S>::LEN {
                let stream = band * problem.user_count() + users[lane];
                rows[lane] = &problem.get_cross_gains(stream)[..station_powers.len()];
            }
            let mut sums = [splat::<T, S>(problem.simd, 0.0); MAX_LANES];
            for (vector, &powers) in station_powers.iter().enumerate() {
                for lane in 0..Vector::<T, S>::LEN {
                    sums[lane] = rows[lane][vector].mul_add(powers, sums[lane]);
                }
            }
            *out = sum_rows::<T, S>(sums) + T::ONE;
        }
    }

    /// Set `price` and `numerator` for `band`. Return its utility if `needs_utility`, and otherwise 0.
    #[inline(always)]
    fn update_prices(&mut self, band: usize, needs_utility: bool) -> f64 {
        let simd = self.problem.simd;
        let mut sum = splat::<T, S>(simd, 0.0);
        let vectors = self.price.iter_mut().zip(&self.interference);
        for (i, (price, &interference)) in (band * self.lanes.len()..).zip(vectors) {
            let (direct, amplitude, weight) = (self.direct[i], self.amplitude[i], self.weights[i]);
            let inverse = splat::<T, S>(simd, 1.0) / direct.mul_add(self.intra_cell_power[i], interference);
            let sinr = direct * compute_power::<T, S>(simd, amplitude) * inverse;
            *price = weight * inverse * (sinr / (sinr + T::ONE));
            self.numerator[i] = amplitude * (weight * inverse * direct);
            if needs_utility {
                sum = Shannon::<T>::UNCAPPED.compute_rate(simd, sinr).mul_add(weight, sum);
            }
        }
        sum.reduce_sum().into()
    }

    /// Set `cost` for `band` from `price`.
    #[inline(always)]
    fn update_costs(&mut self, band: usize) {
        let (problem, direct) = (self.problem, &self.direct[band * self.lanes.len()..]);
        let costs = &mut self.cost[band * self.cells.len()..][..self.cells.len()];
        for (cost, vectors) in costs.iter_mut().zip(&self.cells) {
            *cost = Vector::<T, S>::splat(problem.simd, get_min_amplitude::<T>());
            for vector in vectors.clone() {
                *cost = direct[vector].mul_add(self.price[vector], *cost);
            }
        }
        for (price, LaneUsers { users, .. }) in self.price.iter().zip(&self.lanes) {
            // FP soon silences most users of a cell, and a silent user's price is zero.
            for lane in iter_set_bits(price.simd_gt(T::ZERO).to_bitmask()) {
                let gains = problem.get_cross_gains(band * problem.user_count() + users[lane]);
                for (cost, gain) in costs.iter_mut().zip(gains) {
                    *cost = gain.mul_add(price[lane], *cost);
                }
            }
        }
    }

    /// Set `amplitude = numerator / (cost + λ)` in `vectors` of every band, which share one budget in each
    /// lane.
    ///
    /// `search` solves a similar equation in scalar code, for its few active streams. Here all streams are
    /// active, and scalar code makes FP take 1.8× to 2× as long.
    #[inline(always)]
    fn update_amplitudes(&mut self, cell: usize, vectors: Range<usize>) {
        let (simd, bands, stride) = (self.problem.simd, 0..self.problem.band_count(), self.lanes.len());
        let (zero, one) = (splat::<T, S>(simd, 0.0), splat::<T, S>(simd, 1.0));
        let get_range = |band: usize| band * stride + vectors.start..band * stride + vectors.end;
        // Newton steps rise monotonically from the smallest λ at which no single stream exceeds the budget.
        let mut multiplier = zero;
        for band in bands.clone() {
            for &numerator in &self.numerator[get_range(band)] {
                multiplier = multiplier.max(numerator - self.cost[band * self.cells.len() + cell]);
            }
        }
        let max_total = T::from_f64(if T::BITS == 32 { 1.0 + 1e-3 } else { 1.0 + 1e-12 });
        let mut total = zero;
        for _ in 0..MAX_NEWTON_STEPS {
            let mut slope = zero + T::MIN_POSITIVE;
            total = zero;
            for band in bands.clone() {
                let inverse = one / (self.cost[band * self.cells.len() + cell] + multiplier);
                let (amplitudes, mut power) = (&mut self.amplitude[get_range(band)], zero);
                for (amplitude, &numerator) in amplitudes.iter_mut().zip(&self.numerator[get_range(band)]) {
                    *amplitude = numerator * inverse;
                    power += compute_power::<T, S>(simd, *amplitude);
                }
                (total, slope) = (total + power, power.mul_add(inverse, slope));
            }
            if total.simd_le(max_total).all_true() {
                break;
            }
            // The step solves for 1 / √total, which is nearly linear in λ.
            multiplier += (total.sqrt() - T::ONE).max(T::ZERO) * total / slope;
        }
        let scale = one / total.max(T::ONE).sqrt();
        for band in bands {
            for amplitude in &mut self.amplitude[get_range(band)] {
                *amplitude = (*amplitude * scale).max(get_min_amplitude::<T>());
            }
        }
    }
}
