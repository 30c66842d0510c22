//! Applies an optimiser of a single `Problem` to every network of a batch.

use fearless_simd::{dispatch, prelude::*};

use super::problem::Problem;
use crate::error::Result;
use crate::link::Access;
use crate::link::batch::NetworkBatch;
use crate::runtime::simd::{Real, get_level};
use crate::runtime::threads::{InterruptChecker, fill_in_parallel};

/// An optimiser of one `Problem` at a time, which computes in floats of type `T`.
pub trait Solver<T: Real>: Sync + Sized {
    /// Return normalised powers `[band, user]`.
    fn solve<S: Simd>(&self, problem: &Problem<T, S>, interrupt: &mut InterruptChecker) -> Result<Vec<T>>;

    /// Replace the watts `out[network, band, user]`, which begin at network `first`, with the solutions.
    fn solve_range<G: Real>(
        &self,
        batch: &NetworkBatch<G, f64>,
        access: Access,
        first: usize,
        out: &mut [G],
        interrupt: &mut InterruptChecker,
    ) -> Result<()> {
        for (network, out) in (first..).zip(out.chunks_exact_mut(batch.band_count * batch.user_count)) {
            dispatch!(get_level(), simd => {
                match Problem::<T, _>::from_batch(simd, batch, access, network, out)? {
                    Some(problem) => problem.write_watts(&self.solve(&problem, interrupt)?, out),
                    None => out.fill(G::ZERO),
                }
                Result::Ok(())
            })?;
        }
        Ok(())
    }

    /// Run `solve_range` on the whole batch, in parallel. One network costs about as much as
    /// `iteration_count` iterations of FP.
    fn solve_batch(
        &self,
        batch: &NetworkBatch<T, f64>,
        access: Access,
        iteration_count: usize,
        out: &mut [T],
    ) -> Result<()> {
        let stream_count = batch.band_count * batch.user_count;
        let iteration_ns = stream_count as f64 * (8.0 + 0.1 * batch.station_count as f64);
        let network_ns = iteration_ns * (iteration_count + 10) as f64;
        fill_in_parallel(out, stream_count, network_ns, 1, |first, out, interrupt| {
            self.solve_range(batch, access, first, out, interrupt)
        })
    }
}
