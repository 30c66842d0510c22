//! Closed-form fractional programming (Shen and Yu), from full power or from many start points.
//!
//! There are five execution paths, because each fills the SIMD lanes or the cores for another shape of
//! input. The last column is the time of a row of docs/benchmarks.md on the next best path, with AVX2.
//!
//! | Path | Lanes hold | Input | Without it |
//! |---|---|---|---|
//! | `BatchKernel` | Problems | Many square problems of up to 32 links | 1,024 × 16 links: 3× |
//! | `SingleProblemKernel` | Links | One or two of them | One of 16 links: 1.9× |
//! | `BlockedKernel` | Links | Larger square problems | 67 × 100 links: 1.9× |
//! | `ParallelKernel` | Links | Fewer large problems than threads | 1 × 1,000 links: 1.5× on two cores |
//! | `CellularIteration` | Stations | Several bands, or a budget for each station | No other path applies |
//!
//! `BlockedKernel` is no substitute for `SingleProblemKernel`: it sums in another order than
//! `BatchKernel`, so the result of a small problem would depend on its batch.
//!
//! `SquareMultistart` runs one start point in each lane of `BatchKernel`, which needs a square problem.
//! `CellularMultistart` accepts any problem, but takes 10× as long on 2 links and 2.5× on 16.

mod cellular;
mod cellular_multistart;
mod iteration;
mod kernels;
mod parallel_kernel;
mod square;
mod square_multistart;
mod square_problem;
mod start_points;

use cellular::CellularFp;
use cellular_multistart::CellularMultistart;
pub use iteration::StoppingCriteria;
use square::{SquareFp, estimate_iteration_ns};
pub use square_multistart::SquareMultistart;
pub use square_problem::is_square;
use start_points::{FINALIST_COUNT, SCREENING_CRITERIA};

use super::solver::Solver;
use crate::error::Result;
use crate::link::batch::NetworkBatch;
use crate::link::{Access, Shannon};
use crate::runtime::simd::{MAX_LANES, Real};
use crate::runtime::threads::fill_in_parallel;

/// Fill `out[network, band, user]` with the watts that FP reaches from full power.
pub fn solve_fp<T: Real>(
    batch: &NetworkBatch<T, f64>,
    access: Access,
    criteria: StoppingCriteria,
    out: &mut [T],
) -> Result<()> {
    match is_square(batch, access) {
        true => SquareFp::solve_batch(batch, criteria, out),
        false => CellularFp(criteria).solve_batch(batch, access, criteria.max_iter, out),
    }
}

/// Fill `out[network, band, user]` with the best watts under `shannon` that FP reaches from full power,
/// from single streams and from `start_count` random start points.
pub fn solve_multistart<T: Real>(
    batch: &NetworkBatch<T, f64>,
    access: Access,
    start_count: usize,
    shannon: Shannon<T>,
    out: &mut [T],
) -> Result<()> {
    let iteration_count = start_count * SCREENING_CRITERIA.max_iter + FINALIST_COUNT * 200;
    if !is_square(batch, access) {
        return CellularMultistart { start_count, shannon }.solve_batch(batch, access, iteration_count, out);
    }
    let fp = SquareFp { batch, criteria: StoppingCriteria::DEFAULT, team_size: 1 };
    let multistart = SquareMultistart::new(batch, start_count, shannon)?;
    let network_ns = estimate_iteration_ns::<T>(batch.user_count) * iteration_count as f64;
    let task_multiple = if batch.user_count <= MAX_LANES { MAX_LANES } else { 1 };
    fill_in_parallel(out, batch.user_count, network_ns, task_multiple, |first, out, interrupt| {
        fp.solve_range(first, out, interrupt)?;
        multistart.improve_range(first, out, interrupt)
    })
}
