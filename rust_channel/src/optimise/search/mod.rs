//! `search`: a heuristic maximiser of the utility with the SINR cap, the weights and the access rule.
//!
//! It refines a few constructive start points. Each round then anneals the best solution so far, and refines
//! the result. Small networks get many short rounds, and large ones a few long rounds.

mod annealer;
mod assignment;
mod budgets;
mod local_search;
mod refinement;

use local_search::{SearchSolver, count_positive, is_sparse};

use super::fp::{SquareMultistart, is_square};
use super::solver::Solver;
use crate::error::Result;
use crate::link::batch::NetworkBatch;
use crate::link::{Access, Shannon};
use crate::runtime::simd::Real;
use crate::runtime::threads::fill_in_parallel;

/// Fill `out[network, band, user]` with the best watts found. The effort is proportional to `start_count`.
pub fn run_search<T: Real>(
    batch: &NetworkBatch<T, f64>,
    access: Access,
    start_count: usize,
    shannon: Shannon<f64>,
    out: &mut [T],
) -> Result<()> {
    let (stream_count, has_multistart) = (batch.band_count * batch.user_count, is_square(batch, access));
    let sweep_count = 4 + start_count / 2;
    let solver = SearchSolver { sweep_count, shannon: shannon.cast(), has_multistart };
    let multistart = has_multistart.then(|| SquareMultistart::new(batch, start_count, shannon.cast()));
    let multistart = multistart.transpose()?;
    let sweep_ns = (batch.band_count * batch.station_count * (100 + batch.station_count)) as f64;
    out.fill(T::ZERO);
    fill_in_parallel(out, stream_count, sweep_ns * (sweep_count + 10) as f64, 1, |first, out, interrupt| {
        solver.solve_range(batch, access, first, out, interrupt)?;
        let Some(multistart) = &multistart else { return Ok(()) };
        let mut weights = batch.weights.reader();
        for (network, watts) in (first..).zip(out.chunks_exact_mut(stream_count)) {
            if is_sparse(watts, count_positive(weights.get(network)).min(batch.station_count)) {
                multistart.improve_range(network, watts, interrupt)?;
                SearchSolver { sweep_count: 0, ..solver }
                    .solve_range(batch, access, network, watts, interrupt)?;
            }
        }
        Ok(())
    })
}
