//! Multistart FP on any `Problem`, one start point at a time.

use fearless_simd::prelude::*;

use super::cellular::{CellularIteration, compute_amplitudes};
use super::iteration::StoppingCriteria;
use super::start_points::*;
use crate::error::Result;
use crate::link::Shannon;
use crate::optimise::problem::{Problem, argsort_descending};
use crate::optimise::solver::Solver;
use crate::optimise::streams::ActiveStreams;
use crate::runtime::simd::Real;
use crate::runtime::threads::InterruptChecker;

/// FP from full power, from `start_count` random points, and from each top stream almost alone.
pub struct CellularMultistart<T> {
    pub start_count: usize,
    pub shannon: Shannon<T>,
}

impl<T: Real> Solver<T> for CellularMultistart<T> {
    fn solve<S: Simd>(&self, problem: &Problem<T, S>, interrupt: &mut InterruptChecker) -> Result<Vec<T>> {
        let compute_utility = |powers: &[T]| {
            problem.simd.vectorize(
                #[inline(always)]
                || ActiveStreams::new(problem, powers).evaluate_powers(self.shannon),
            )
        };
        let mut iteration = CellularIteration::new(problem);
        let mut default_start = compute_amplitudes(problem, problem.compute_full_powers());
        let mut best = iteration.run(&mut default_start, StoppingCriteria::DEFAULT, interrupt)?;
        let mut best_utility = compute_utility(&best) * MIN_IMPROVEMENT_RATIO;
        let mut run_fp = |start: &mut [T], criteria| -> Result<f64> {
            let powers = iteration.run(start, criteria, interrupt)?;
            let utility = compute_utility(&powers);
            if utility > best_utility {
                (best, best_utility) = (powers, utility);
            }
            Ok(utility)
        };

        let stream_count = problem.direct.len();
        let top_streams = argsort_descending(&problem.compute_isolated_utilities(T::ONE, Shannon::UNCAPPED));
        let (mut sample_start, mut starts, mut utilities) = (create_start_sampler(), vec![], vec![]);
        for index in 0..self.start_count + stream_count.min(TOP_STREAM_COUNT) {
            let mut start = vec![T::from_f64(LOW_AMPLITUDE); stream_count];
            match index.checked_sub(self.start_count) {
                None => sample_start(&mut start),
                Some(rank) => start[top_streams[rank]] = T::ONE,
            }
            let mut start =
                compute_amplitudes(problem, start.into_iter().map(|value| value * value).collect());
            utilities.push(run_fp(&mut start, SCREENING_CRITERIA)?);
            starts.extend(start);
            // Pruning here bounds the memory for any `start_count`.
            if utilities.len() == 4 * FINALIST_COUNT {
                retain_finalists(&mut starts, &mut utilities);
            }
        }
        retain_finalists(&mut starts, &mut utilities);
        starts.extend(default_start);
        let finalists = starts.chunks_exact_mut(stream_count);
        utilities = finalists.map(|start| run_fp(start, FINALIST_CRITERIA)).collect::<Result<_>>()?;
        retain_finalists(&mut starts, &mut utilities);
        run_fp(&mut starts[..stream_count], REFINEMENT_CRITERIA)?;
        Ok(best)
    }
}
