//! One large square problem on a team of threads.
//!
//! Each thread holds some partitions of the matrix and runs the whole iteration, reading the sums of the
//! other partitions from shared buffers. The partitions depend only on the link count, so the result has the
//! same bits for any team size.

use std::ops::Range;
use std::sync::{PoisonError, RwLock};

use fearless_simd::prelude::*;

use super::kernels::{BlockedKernel, Kernel, PowerUpdate, Sweep, iter_alternating};
use crate::error::Result;
use crate::runtime::simd::{Real, Vector, splat};
use crate::runtime::team::TeamMember;

pub fn count_partitions(link_count: usize) -> usize {
    if link_count < 300 { 1 } else { 1 << (link_count / 100).ilog2() }
}

/// Return range number `index` when `0..len` is split evenly into `range_count` ranges.
fn split_range(len: usize, index: usize, range_count: usize) -> Range<usize> {
    len * index / range_count..len * (index + 1) / range_count
}

/// One partition's row sums, followed by its column sums.
type SharedSums<T, S> = RwLock<Vec<Vector<T, S>>>;

/// The partitions of the blocks of a matrix, with the buffers through which threads exchange their sums.
pub struct Partitions<T: Real, S: Simd> {
    block_count: usize,
    /// `[partition, parity of the sweep]`, because one thread may be a sweep ahead of another.
    sums: Vec<[SharedSums<T, S>; 2]>,
}

impl<T: Real, S: Simd> Partitions<T, S> {
    #[inline(always)]
    pub fn new(simd: S, link_count: usize) -> Self {
        let block_count = link_count.div_ceil(Vector::<T, S>::LEN);
        let create_buffer = |_| RwLock::new(vec![splat::<T, S>(simd, 0.0); 2 * block_count]);
        let sums = (0..count_partitions(link_count)).map(|_| std::array::from_fn(create_buffer));
        Self { block_count, sums: sums.collect() }
    }

    fn get_owned(&self, member: &TeamMember) -> Range<usize> {
        split_range(self.sums.len(), member.rank, member.team_size)
    }

    fn get_blocks(&self, partition: usize) -> Range<usize> {
        split_range(self.block_count, partition, self.sums.len())
    }

    pub fn get_owned_blocks(&self, member: &TeamMember) -> Range<usize> {
        let owned = self.get_owned(member);
        self.get_blocks(owned.start).start..self.get_blocks(owned.end).start
    }
}

pub struct ParallelKernel<'a, T: Real, S: Simd> {
    /// The blocks of the partitions that `member` owns.
    pub local: BlockedKernel<'a, T, S>,
    pub partitions: &'a Partitions<T, S>,
    pub member: &'a TeamMember<'a>,
}

impl<T: Real, S: Simd> Kernel<T, S> for ParallelKernel<'_, T, S> {
    #[inline(always)]
    fn run_sweep(&self, sweep: Sweep<T, S>, mut update_power: impl PowerUpdate<T, S>) -> Result<()> {
        let Self { local, partitions, member } = self;
        if partitions.sums.len() == 1 {
            return local.run_sweep(sweep, update_power);
        }
        let Sweep { number, price, power, interference } = sweep;
        let (owned, block_len) = (partitions.get_owned(member), price.len() * Vector::<T, S>::LEN);
        for partition in iter_alternating(number, owned.clone()) {
            let (blocks, lock) = (partitions.get_blocks(partition), &partitions.sums[partition][number % 2]);
            let mut sums = lock.write().unwrap_or_else(PoisonError::into_inner);
            let (row_sums, column_sums) = sums.split_at_mut(price.len());
            let offset = (blocks.start - local.first_block) * block_len;
            let gains = &local.gains[offset..][..blocks.len() * block_len];
            BlockedKernel::<T, S> { simd: local.simd, gains, first_block: blocks.start }.run_sweep(
                Sweep { number, price, power, interference: column_sums },
                #[inline(always)]
                |block, sum| {
                    row_sums[block] = sum;
                    update_power(block, sum)
                },
            )?;
        }
        member.wait_at_barrier(number)?;
        interference.fill(splat::<T, S>(local.simd, 0.0));
        for (partition, sums) in partitions.sums.iter().enumerate() {
            let sums = sums[number % 2].read().unwrap_or_else(PoisonError::into_inner);
            let (row_sums, column_sums) = sums.split_at(price.len());
            for (total, &sum) in interference.iter_mut().zip(column_sums) {
                *total += sum;
            }
            if !owned.contains(&partition) {
                for block in partitions.get_blocks(partition) {
                    power[block] = update_power(block, row_sums[block]);
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn reduce_sums(&self, sums: Vector<T, S>) -> Vector<T, S> {
        self.local.reduce_sums(sums)
    }
}
