//! FP from full power on square problems: chooses a kernel, and packs the gains in its layout.

use fearless_simd::{dispatch, prelude::*};

use super::iteration::{Iteration, StoppingCriteria};
use super::kernels::{BatchKernel, BlockedKernel, SingleProblemKernel};
use super::parallel_kernel::{ParallelKernel, Partitions, count_partitions};
use super::square_problem::SquareProblem;
use crate::error::Result;
use crate::link::batch::NetworkBatch;
use crate::runtime::memory::allocate_filled;
use crate::runtime::simd::{MAX_LANES, Real, Vector, get_level, splat, transpose};
use crate::runtime::team::{TeamMember, run_team};
use crate::runtime::threads::{InterruptChecker, fill_in_parallel, get_thread_count};

/// Larger problems use `BlockedKernel`. This depends only on the link count, so a problem's result has the
/// same bits in any batch.
const MAX_SMALL_LINKS: usize = 32;
/// Fewer small problems would leave most lanes of `BatchKernel` empty.
const MIN_BATCH_PROBLEMS: usize = 3;

/// Return the approximate time of one iteration on one problem.
pub fn estimate_iteration_ns<T>(link_count: usize) -> f64 {
    0.012 * (link_count * (link_count + 8) * size_of::<T>()) as f64
}

pub struct SquareFp<'a, T> {
    pub batch: &'a NetworkBatch<'a, T, f64>,
    pub criteria: StoppingCriteria,
    /// The number of threads that share one large problem.
    pub team_size: usize,
}

impl<'a, T: Real> SquareFp<'a, T> {
    /// Fill `out[network, link]` with watts.
    pub fn solve_batch(
        batch: &'a NetworkBatch<T, f64>,
        criteria: StoppingCriteria,
        out: &mut [T],
    ) -> Result<()> {
        let link_count = batch.user_count;
        let max_team_size = if criteria.max_iter < 10 { 1 } else { count_partitions(link_count) };
        let team_size = (get_thread_count() / (out.len() / link_count).max(1)).clamp(1, max_team_size);
        let network_ns = estimate_iteration_ns::<T>(link_count) * (criteria.max_iter + 5) as f64;
        let task_multiple = if link_count <= MAX_SMALL_LINKS { MAX_LANES } else { 1 };
        fill_in_parallel(out, link_count, network_ns, task_multiple, |first, out, interrupt| {
            Self { batch, criteria, team_size }.solve_range(first, out, interrupt)
        })
    }

    /// Fill `out[network, link]`, which begins at network `first`, with watts.
    pub fn solve_range(&self, first: usize, out: &mut [T], interrupt: &mut InterruptChecker) -> Result<()> {
        if self.batch.user_count > MAX_SMALL_LINKS {
            dispatch!(get_level(), simd => self.solve_large(simd, first, out, interrupt))
        } else if out.len() < MIN_BATCH_PROBLEMS * self.batch.user_count {
            dispatch!(get_level(), simd => self.solve_singly(simd, first, out, interrupt))
        } else {
            dispatch!(get_level(), simd => self.solve_in_lanes(simd, first, out, interrupt))
        }
    }

    #[inline(always)]
    fn solve_in_lanes<S: Simd>(
        &self,
        simd: S,
        first: usize,
        out: &mut [T],
        interrupt: &mut InterruptChecker,
    ) -> Result<()> {
        let (link_count, lane_count) = (self.batch.user_count, Vector::<T, S>::LEN);
        let (mut problem, zero) = (SquareProblem::new(self.batch), splat::<T, S>(simd, 0.0));
        let mut iteration = Iteration::<T, S>::new(simd, link_count);
        let stride = (link_count * link_count).next_multiple_of(lane_count) + lane_count;
        let (mut gains, mut matrices) = (vec![zero; stride], vec![T::ZERO; lane_count * stride]);
        for (group, out) in out.chunks_mut(lane_count * link_count).enumerate() {
            // Lanes without a problem keep zero weights, and stop after one iteration.
            iteration.weights.fill(zero);
            for (lane, out) in out.chunks_exact_mut(link_count).enumerate() {
                problem.select_network(first + group * lane_count + lane);
                out.copy_from_slice(&problem.p_max_w);
                iteration.weight_scale[lane] = problem.weight_scale;
                for tx in 0..link_count {
                    let row = &mut matrices[lane * stride + tx * link_count..];
                    iteration.direct[tx][lane] = problem.read_row(simd, tx, row)?;
                    iteration.weights[tx][lane] = problem.weights[tx];
                }
            }
            for offset in (0..link_count * link_count).step_by(lane_count) {
                let mut tile = [zero; MAX_LANES];
                for (lane, vector) in tile[..lane_count].iter_mut().enumerate() {
                    let values = &matrices[lane * stride + offset..][..lane_count];
                    *vector = Vector::<T, S>::from_slice(simd, values);
                }
                transpose::<T, S>(&mut tile);
                gains[offset..][..lane_count].copy_from_slice(&tile[..lane_count]);
            }
            iteration.amplitude.fill(zero + T::ONE);
            iteration.run(&BatchKernel { simd, gains: &gains }, self.criteria, interrupt)?;
            for (lane, out) in out.chunks_exact_mut(link_count).enumerate() {
                out.iter_mut().zip(&iteration.power).for_each(|(watts, power)| *watts *= power[lane]);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn solve_singly<S: Simd>(
        &self,
        simd: S,
        first: usize,
        out: &mut [T],
        interrupt: &mut InterruptChecker,
    ) -> Result<()> {
        let (link_count, lane_count) = (self.batch.user_count, Vector::<T, S>::LEN);
        let (mut problem, stride) = (SquareProblem::new(self.batch), link_count.div_ceil(lane_count));
        let mut iteration = Iteration::<T, S>::new(simd, stride);
        let [mut rows, mut columns] = std::array::repeat(vec![splat::<T, S>(simd, 0.0); link_count * stride]);
        let mut row = [T::ZERO; MAX_SMALL_LINKS];
        for (network, out) in (first..).zip(out.chunks_exact_mut(link_count)) {
            problem.select_network(network);
            for tx in 0..link_count {
                load_link(&mut problem, tx, &mut iteration, &mut row)?;
                for (vector, values) in row.chunks_exact(lane_count).take(stride).enumerate() {
                    rows[tx * stride + vector] = Vector::<T, S>::from_slice(simd, values);
                }
                for rx in 0..link_count {
                    columns[rx * stride + tx / lane_count][tx % lane_count] = row[rx];
                }
            }
            let kernel = SingleProblemKernel { simd, rows: &rows, columns: &columns };
            iteration.run(&kernel, self.criteria, interrupt)?;
            out.copy_from_slice(&problem.p_max_w);
            multiply_by_powers(out, &iteration);
        }
        Ok(())
    }

    #[inline(always)]
    fn solve_large<S: Simd>(
        &self,
        simd: S,
        first: usize,
        out: &mut [T],
        interrupt: &mut InterruptChecker,
    ) -> Result<()> {
        let partitions = Partitions::new(simd, self.batch.user_count);
        for (network, out) in (first..).zip(out.chunks_exact_mut(self.batch.user_count)) {
            out.copy_from_slice(&run_team(self.team_size, interrupt, &|member, interrupt| {
                simd.vectorize(
                    #[inline(always)]
                    || self.solve_in_team(simd, network, &partitions, member, interrupt),
                )
            })?);
        }
        Ok(())
    }

    /// Return the watts of `network`. Every member of the team computes the same result.
    #[inline(always)]
    fn solve_in_team<S: Simd>(
        &self,
        simd: S,
        network: usize,
        partitions: &Partitions<T, S>,
        member: &TeamMember,
        interrupt: &mut InterruptChecker,
    ) -> Result<Vec<T>> {
        let (link_count, lane_count) = (self.batch.user_count, Vector::<T, S>::LEN);
        let (mut problem, stride) = (SquareProblem::new(self.batch), link_count.div_ceil(lane_count));
        let mut iteration = Iteration::<T, S>::new(simd, stride);
        let blocks = partitions.get_owned_blocks(member);
        let mut gains = allocate_filled(splat::<T, S>(simd, 0.0), &[blocks.len(), stride, lane_count], "FP")?;
        let mut row = vec![T::ZERO; stride * lane_count];
        problem.select_network(network);
        for tx in 0..link_count {
            load_link(&mut problem, tx, &mut iteration, &mut row)?;
            if blocks.contains(&(tx / lane_count)) {
                let offset = (tx / lane_count - blocks.start) * row.len() + tx % lane_count;
                for (vector, values) in row.chunks_exact(lane_count).enumerate() {
                    gains[offset + vector * lane_count] = Vector::<T, S>::from_slice(simd, values);
                }
            }
        }
        let local = BlockedKernel { simd, gains: &gains, first_block: blocks.start };
        iteration.run(&ParallelKernel { local, partitions, member }, self.criteria, interrupt)?;
        multiply_by_powers(&mut problem.p_max_w, &iteration);
        Ok(problem.p_max_w)
    }
}

/// Load link `tx` at full power into its lane of `iteration`, and write its cross gains to `row`.
#[inline(always)]
fn load_link<T: Real, S: Simd>(
    problem: &mut SquareProblem<T>,
    tx: usize,
    iteration: &mut Iteration<T, S>,
    row: &mut [T],
) -> Result<()> {
    let (vector, lane) = (tx / Vector::<T, S>::LEN, tx % Vector::<T, S>::LEN);
    iteration.direct[vector][lane] = problem.read_row(iteration.simd, tx, row)?;
    iteration.weights[vector][lane] = problem.weights[tx];
    iteration.amplitude[vector][lane] = T::ONE;
    iteration.weight_scale = Vector::<T, S>::splat(iteration.simd, problem.weight_scale);
    Ok(())
}

/// Multiply each link's p_max by the normalised power in its lane of `iteration`.
#[inline(always)]
fn multiply_by_powers<T: Real, S: Simd>(p_max_w: &mut [T], iteration: &Iteration<T, S>) {
    for (link, watts) in p_max_w.iter_mut().enumerate() {
        *watts *= iteration.power[link / Vector::<T, S>::LEN][link % Vector::<T, S>::LEN];
    }
}
