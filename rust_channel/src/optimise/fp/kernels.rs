//! The two matrix-vector products of an FP iteration, for three layouts of the SIMD lanes.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::error::Result;
use crate::runtime::simd::{MAX_LANES, Real, Vector, splat, sum_rows};

/// One pass over the gains: its number from 0, its input and its two outputs.
pub struct Sweep<'a, T: Real, S: Simd> {
    pub number: usize,
    pub price: &'a [Vector<T, S>],
    pub power: &'a mut [Vector<T, S>],
    pub interference: &'a mut [Vector<T, S>],
}

/// Maps the index `i` of a vector of transmitters, and `Σ_rx a[i, rx] price[rx]`, to their new powers.
pub trait PowerUpdate<T: Real, S: Simd>: FnMut(usize, Vector<T, S>) -> Vector<T, S> {}
impl<T: Real, S: Simd, F: FnMut(usize, Vector<T, S>) -> Vector<T, S>> PowerUpdate<T, S> for F {}

/// The normalised cross gains `a[tx, rx]`, with a zero diagonal.
pub trait Kernel<T: Real, S: Simd> {
    /// Set `power` by `update_power`, and then `interference[rx]` to `1 + Σ_tx a[tx, rx] power[tx]`.
    fn run_sweep(&self, sweep: Sweep<T, S>, update_power: impl PowerUpdate<T, S>) -> Result<()>;

    /// Return `sums + rates × weights`, in the form that `reduce_sums` takes.
    #[inline(always)]
    fn accumulate_rates(
        &self,
        sums: Vector<T, S>,
        rates: Vector<T, S>,
        weights: Vector<T, S>,
    ) -> Vector<T, S> {
        rates.mul_add(weights, sums)
    }

    /// Return in each lane the total of that lane's problem.
    #[inline(always)]
    fn reduce_sums(&self, sums: Vector<T, S>) -> Vector<T, S> {
        sums
    }
}

/// One problem in each lane. `gains[tx, rx]` are vectors, or scalars if all problems have the same gains.
pub struct BatchKernel<'a, S, E> {
    pub simd: S,
    pub gains: &'a [E],
}

impl<S: Simd, E: Copy> BatchKernel<'_, S, E> {
    /// Run a sweep on `B` rows or columns at a time, whose independent sums hide the latency of the
    /// multiply-add. The last block may overlap the previous one.
    #[inline(always)]
    fn run_blocks<T: Real, const B: usize>(
        &self,
        sweep: Sweep<T, S>,
        mut update_power: impl PowerUpdate<T, S>,
    ) where
        E: SimdInto<Vector<T, S>, S>,
    {
        let Sweep { price, power, interference, .. } = sweep;
        let len = price.len();
        let block_starts = (0..len.div_ceil(B)).map(|block| (block * B).min(len - B));
        for first in block_starts.clone() {
            let rows: [&[E]; B] = std::array::from_fn(|row| &self.gains[(first + row) * len..][..len]);
            let mut sums = [splat::<T, S>(self.simd, 0.0); B];
            for (rx, &price) in price.iter().enumerate() {
                for (sum, row) in sums.iter_mut().zip(rows) {
                    *sum = price.mul_add(row[rx], *sum);
                }
            }
            power[first..][..B].copy_from_slice(&sums);
        }
        for (link, value) in power.iter_mut().enumerate() {
            *value = update_power(link, *value);
        }
        for first in block_starts {
            let mut sums = [splat::<T, S>(self.simd, 1.0); B];
            for (tx, &power) in power.iter().enumerate() {
                for (sum, &gain) in sums.iter_mut().zip(&self.gains[tx * len + first..][..B]) {
                    *sum = power.mul_add(gain, *sum);
                }
            }
            interference[first..][..B].copy_from_slice(&sums);
        }
    }
}

impl<T: Real, S: Simd, E: Copy + SimdInto<Vector<T, S>, S>> Kernel<T, S> for BatchKernel<'_, S, E> {
    #[inline(always)]
    fn run_sweep(&self, sweep: Sweep<T, S>, update_power: impl PowerUpdate<T, S>) -> Result<()> {
        match sweep.price.len() {
            8.. => self.run_blocks::<T, 8>(sweep, update_power),
            4.. => self.run_blocks::<T, 4>(sweep, update_power),
            _ => self.run_blocks::<T, 1>(sweep, update_power),
        }
        Ok(())
    }
}

/// One small problem with one link in each lane.
///
/// It sums link by link, in the order of `BatchKernel`, so the two give the same bits.
pub struct SingleProblemKernel<'a, T: Real, S: Simd> {
    pub simd: S,
    /// `[tx, vector of rx]` and `[rx, vector of tx]`.
    pub rows: &'a [Vector<T, S>],
    pub columns: &'a [Vector<T, S>],
}

impl<T: Real, S: Simd> SingleProblemKernel<'_, T, S> {
    /// Set `out` to `initial + Σ_link matrix[link] × factors[link]`.
    #[inline(always)]
    fn multiply_matrix(
        &self,
        matrix: &[Vector<T, S>],
        factors: &[Vector<T, S>],
        initial: f64,
        out: &mut [Vector<T, S>],
    ) {
        // Four independent sums hide the latency of the multiply-add. The last vector pads the last four.
        for first in (0..out.len()).step_by(4) {
            let indices: [usize; 4] = std::array::from_fn(|offset| (first + offset).min(out.len() - 1));
            let mut sums = [splat::<T, S>(self.simd, initial); 4];
            for (link, row) in matrix.chunks_exact(out.len()).enumerate() {
                let factor = factors[link / Vector::<T, S>::LEN][link % Vector::<T, S>::LEN];
                for (sum, &index) in sums.iter_mut().zip(&indices) {
                    *sum = row[index].mul_add(factor, *sum);
                }
            }
            indices.iter().zip(sums).for_each(|(&index, sum)| out[index] = sum);
        }
    }
}

impl<T: Real, S: Simd> Kernel<T, S> for SingleProblemKernel<'_, T, S> {
    #[inline(always)]
    fn run_sweep(&self, sweep: Sweep<T, S>, mut update_power: impl PowerUpdate<T, S>) -> Result<()> {
        self.multiply_matrix(self.columns, sweep.price, 0.0, sweep.power);
        for (index, value) in sweep.power.iter_mut().enumerate() {
            *value = update_power(index, *value);
        }
        self.multiply_matrix(self.rows, sweep.power, 1.0, sweep.interference);
        Ok(())
    }

    #[inline(always)]
    fn accumulate_rates(
        &self,
        mut sums: Vector<T, S>,
        rates: Vector<T, S>,
        weights: Vector<T, S>,
    ) -> Vector<T, S> {
        for lane in 0..Vector::<T, S>::LEN {
            sums = Vector::<T, S>::splat(self.simd, rates[lane]).mul_add(weights[lane], sums);
        }
        sums
    }
}

/// One large problem with one link in each lane. A block is the rows of one vector of transmitters.
///
/// Both products use a block while it is in the cache, so a sweep reads the matrix from memory once.
pub struct BlockedKernel<'a, T: Real, S: Simd> {
    pub simd: S,
    /// `[block, vector of rx, tx in the block]`, from `first_block` on. Block 0 also adds the noise.
    pub gains: &'a [Vector<T, S>],
    pub first_block: usize,
}

/// The size of the largest matrix that stays in a core's private caches.
const MAX_CACHED_BYTES: usize = 400_000;

/// Iterate over `range`, backwards in odd sweeps, so that each sweep starts on data that is in the cache.
#[inline(always)]
pub fn iter_alternating(sweep: usize, range: Range<usize>) -> impl Iterator<Item = usize> {
    range.clone().map(move |i| if sweep.is_multiple_of(2) { i } else { range.start + range.end - 1 - i })
}

/// Add the interference from one block, which sends `powers`, to one vector of receivers.
#[inline(always)]
fn add_block<T: Real, S: Simd>(
    rows: &[Vector<T, S>],
    powers: &[Vector<T, S>; MAX_LANES],
    total: &mut Vector<T, S>,
) {
    let mut sums = [rows[0].mul_add(powers[0], *total), rows[1] * powers[1]];
    for row in 2..Vector::<T, S>::LEN {
        sums[row % 2] = rows[row].mul_add(powers[row], sums[row % 2]);
    }
    *total = sums[0] + sums[1];
}

impl<T: Real, S: Simd> Kernel<T, S> for BlockedKernel<'_, T, S> {
    #[inline(always)]
    fn run_sweep(&self, sweep: Sweep<T, S>, mut update_power: impl PowerUpdate<T, S>) -> Result<()> {
        let Sweep { number, price, power, interference } = sweep;
        let (lane_count, zero) = (Vector::<T, S>::LEN, splat::<T, S>(self.simd, 0.0));
        interference.fill(zero + T::from(self.first_block == 0));
        let block_len = price.len() * lane_count;
        let is_cached = block_len * block_len * size_of::<T>() <= MAX_CACHED_BYTES;
        let mut order = iter_alternating(number, 0..self.gains.len() / block_len).peekable();
        let mut previous = &self.gains[order.peek().map_or(0, |block| block * block_len)..][..block_len];
        let mut previous_powers = [zero; MAX_LANES];
        for block in order {
            let (index, block) = (self.first_block + block, &self.gains[block * block_len..][..block_len]);
            let mut sums = [zero; MAX_LANES];
            let blocks = block.chunks_exact(lane_count).zip(previous.chunks_exact(lane_count));
            for ((rows, previous_rows), (&price, total)) in blocks.zip(price.iter().zip(&mut *interference)) {
                for row in 0..lane_count {
                    sums[row] = rows[row].mul_add(price, sums[row]);
                }
                // The product with the previous block overlaps the memory latency of this one.
                if !is_cached {
                    add_block::<T, S>(previous_rows, &previous_powers, total);
                }
            }
            power[index] = update_power(index, sum_rows::<T, S>(sums));
            // For a cached matrix it is faster here, where it spills no registers and overlaps
            // `update_power`.
            if is_cached {
                for (rows, total) in previous.chunks_exact(lane_count).zip(&mut *interference) {
                    add_block::<T, S>(rows, &previous_powers, total);
                }
            }
            for row in 0..lane_count {
                previous_powers[row] = Vector::<T, S>::splat(self.simd, power[index][row]);
            }
            previous = block;
        }
        for (rows, total) in previous.chunks_exact(lane_count).zip(interference) {
            add_block::<T, S>(rows, &previous_powers, total);
        }
        Ok(())
    }

    #[inline(always)]
    fn reduce_sums(&self, sums: Vector<T, S>) -> Vector<T, S> {
        Vector::<T, S>::splat(self.simd, sums.reduce_sum())
    }
}
