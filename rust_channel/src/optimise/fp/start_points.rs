//! The start points of multistart FP, and the stages that select among them.
//!
//! Every start point runs to `SCREENING_CRITERIA`, the finalists run to `FINALIST_CRITERIA`, and the best of
//! them runs to `REFINEMENT_CRITERIA`.

use super::iteration::StoppingCriteria;
use crate::optimise::problem::argsort_descending;
use crate::random::{Purpose, RandomKey, Subject};
use crate::runtime::simd::Real;

pub const SCREENING_CRITERIA: StoppingCriteria = StoppingCriteria { max_iter: 12, tolerance: 0.0 };
pub const FINALIST_CRITERIA: StoppingCriteria = StoppingCriteria { max_iter: 100, tolerance: 5e-4 };
pub const REFINEMENT_CRITERIA: StoppingCriteria = StoppingCriteria { max_iter: 200, tolerance: 1e-4 };
pub const FINALIST_COUNT: usize = 16;
/// This many streams, those with the best utility in isolation, each get start points of their own.
pub const TOP_STREAM_COUNT: usize = 32;
/// An amplitude that causes little interference, but can grow during screening.
pub const LOW_AMPLITUDE: f64 = 0.01;
/// A start point must exceed the utility of FP from full power by this factor, which rounding cannot explain.
pub const MIN_IMPROVEMENT_RATIO: f64 = 1.0 + 2e-6;
/// Utilities within this relative difference count as the same local optimum.
const DUPLICATE_TOLERANCE: f64 = 5e-4;

/// Return a function that writes the next random start point: 10% to 70% of the amplitudes are 1 on average,
/// and the others are low. The sequence is the same for every problem.
pub fn create_start_sampler<T: Real>() -> impl FnMut(&mut [T]) {
    let mut uniform = RandomKey::new(0, Purpose::User, Subject::StartPoints).create_uniform_sampler(0);
    move |amplitudes| {
        let (on_probability, max_low) = (0.1 + 0.6 * uniform().powi(2), 0.2 * uniform().powi(2));
        amplitudes
            .fill_with(|| T::from_f64(if uniform() < on_probability { 1.0 } else { max_low * uniform() }));
    }
}

/// Keep the best `FINALIST_COUNT` distinct local optima of `starts[start, stream]`, best first, and their
/// `utilities`.
pub fn retain_finalists<T: Real>(starts: &mut Vec<T>, utilities: &mut Vec<f64>) {
    let (mut order, len) = (argsort_descending(utilities), starts.len() / utilities.len());
    order.dedup_by(|a, b| utilities[*b] - utilities[*a] < DUPLICATE_TOLERANCE * utilities[*b]);
    order.truncate(FINALIST_COUNT);
    *starts = order.iter().flat_map(|&start| &starts[start * len..][..len]).copied().collect();
    *utilities = order.iter().map(|&start| utilities[start]).collect();
}
