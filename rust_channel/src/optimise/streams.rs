//! The streams of a problem that transmit, with their interference, their cost and their utility.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::problem::Problem;
use crate::link::Shannon;
use crate::runtime::simd::{Real, Vector, load, splat};

/// The indices of one active stream.
pub struct StreamIndices {
    /// In `[band, user]`.
    stream: usize,
    /// In `[band, station]`: that of its station, and the first of its band.
    resource: usize,
    band_offset: usize,
    pub budget_group: usize,
}

/// The streams with a positive power. Every public vector has one entry for each of them.
pub struct ActiveStreams<'a, T: Real, S: Simd> {
    problem: &'a Problem<T, S>,
    pub indices: Vec<StreamIndices>,
    pub direct: Vec<T>,
    pub weights: Vec<T>,
    pub power: Vec<T>,
    /// Interference plus noise.
    pub interference: Vec<T>,
    /// The utility that the stream loses for a unit of interference.
    pub price: Vec<T>,
    /// The utility that all other streams lose for a unit of this stream's power.
    pub cost: Vec<T>,
    /// The runs of streams that share a station and a band.
    cells: Vec<Range<usize>>,
    /// Scratch space `[band, station]`.
    totals: Vec<T>,
}

impl<'a, T: Real, S: Simd> ActiveStreams<'a, T, S> {
    pub fn new(problem: &'a Problem<T, S>, powers: &[T]) -> Self {
        let (mut indices, mut weights) = (Vec::new(), Vec::new());
        for (band, row) in powers.chunks_exact(problem.user_count()).enumerate() {
            for user in (0..row.len()).filter(|&user| row[user] > T::ZERO) {
                let (stream, band_offset) = (band * row.len() + user, band * problem.band_stride());
                let resource = band_offset + problem.serving[user];
                let budget_group = problem.get_budget_group(user);
                indices.push(StreamIndices { stream, resource, band_offset, budget_group });
                weights.push(problem.weights[user]);
            }
        }
        let mut end = 0;
        let cells = indices.chunk_by(|a, b| a.resource == b.resource).map(|cell| {
            end += cell.len();
            end - cell.len()..end
        });
        let zeros = vec![T::ZERO; indices.len()];
        Self {
            direct: indices.iter().map(|index| problem.direct[index.stream]).collect(),
            power: indices.iter().map(|index| powers[index.stream]).collect(),
            cells: cells.collect(),
            totals: vec![T::ZERO; problem.band_count() * problem.band_stride()],
            interference: zeros.clone(),
            price: zeros.clone(),
            cost: zeros,
            problem,
            indices,
            weights,
        }
    }

    /// Return powers `[band, user]` from one power for each active stream.
    pub fn scatter_powers(&self, active_powers: &[T]) -> Vec<T> {
        let mut powers = vec![T::ZERO; self.problem.direct.len()];
        self.indices.iter().zip(active_powers).for_each(|(index, &power)| powers[index.stream] = power);
        powers
    }

    /// Set `interference` from `power`, and return the utility.
    #[inline(always)]
    pub fn evaluate_powers(&mut self, shannon: Shannon<T>) -> f64 {
        self.totals.fill(T::ZERO);
        for cell in &self.cells {
            let total = self.power[cell.clone()].iter().fold(T::ZERO, |total, &power| total + power);
            self.totals[self.indices[cell.start].resource] = total;
        }
        for (index, interference) in self.indices.iter().zip(&mut self.interference) {
            *interference =
                self.problem.compute_interference(index.stream, &self.totals[index.band_offset..]);
        }
        add_intra_cell_sums(&self.cells, &mut self.interference, |i| self.power[i], |i| self.direct[i]);

        let simd = self.problem.simd;
        let mut sum = splat::<T, S>(simd, 0.0);
        for offset in (0..self.indices.len()).step_by(Vector::<T, S>::LEN) {
            let signal = load(simd, &self.direct, offset, T::ZERO) * load(simd, &self.power, offset, T::ZERO);
            let sinr = signal / load(simd, &self.interference, offset, T::ONE);
            let rate = shannon.compute_rate(simd, sinr);
            sum = rate.mul_add(load(simd, &self.weights, offset, T::ZERO), sum);
        }
        sum.reduce_sum().into()
    }

    /// Set `cost` from `price`.
    #[inline(always)]
    pub fn update_costs(&mut self) {
        self.totals.fill(T::ZERO);
        for (index, &price) in self.indices.iter().zip(&self.price) {
            let sums = self.totals[index.band_offset..].chunks_exact_mut(Vector::<T, S>::LEN);
            for (gains, sum) in self.problem.get_cross_gains(index.stream).iter().zip(sums) {
                gains.mul_add(price, Vector::<T, S>::from_slice(self.problem.simd, sum)).store_slice(sum);
            }
        }
        for (index, cost) in self.indices.iter().zip(&mut self.cost) {
            *cost = self.totals[index.resource];
        }
        add_intra_cell_sums(&self.cells, &mut self.cost, |i| self.price[i] * self.direct[i], |_| T::ONE);
    }
}

/// Add to each `out[i]` the sum of `value` over the other streams of its cell, times `factor(i)`.
///
/// It uses prefix and suffix sums, because the total minus the stream's own value would cancel.
#[inline(always)]
fn add_intra_cell_sums<T: Real>(
    cells: &[Range<usize>],
    out: &mut [T],
    value: impl Fn(usize) -> T,
    factor: impl Fn(usize) -> T,
) {
    if cells.len() == out.len() {
        return;
    }
    for cell in cells {
        let (mut prefix, mut suffix) = (T::ZERO, T::ZERO);
        for (forward, backward) in cell.clone().zip(cell.clone().rev()) {
            out[forward] += prefix * factor(forward);
            prefix += value(forward);
            out[backward] += suffix * factor(backward);
            suffix += value(backward);
        }
    }
}
