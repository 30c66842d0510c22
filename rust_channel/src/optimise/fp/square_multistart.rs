//! Multistart FP on square problems, with one start point in each SIMD lane.

use fearless_simd::{dispatch, prelude::*};

use super::iteration::{Iteration, StoppingCriteria, compute_power};
use super::kernels::BatchKernel;
use super::square_problem::SquareProblem;
use super::start_points::*;
use crate::error::Result;
use crate::link::Shannon;
use crate::link::batch::NetworkBatch;
use crate::optimise::problem::argsort_descending;
use crate::runtime::memory::allocate_filled;
use crate::runtime::simd::{Real, Vector, get_level, select_max, splat};
use crate::runtime::threads::InterruptChecker;

pub struct SquareMultistart<'a, T> {
    batch: &'a NetworkBatch<'a, T, f64>,
    /// Amplitudes `[start, link]`.
    random_starts: Vec<T>,
    shannon: Shannon<T>,
}

impl<'a, T: Real> SquareMultistart<'a, T> {
    pub fn new(batch: &'a NetworkBatch<T, f64>, start_count: usize, shannon: Shannon<T>) -> Result<Self> {
        let mut random_starts =
            allocate_filled(T::ZERO, &[start_count, batch.user_count], "the start points")?;
        random_starts.chunks_exact_mut(batch.user_count).for_each(create_start_sampler());
        Ok(Self { batch, random_starts, shannon })
    }

    /// Replace the watts `out[network, link]`, which begin at network `first`, wherever FP improves on them.
    ///
    /// The first round starts from those watts, from the random points, and from each top link alone. The
    /// second starts from the best result with one top link toggled.
    pub fn improve_range(&self, first: usize, out: &mut [T], interrupt: &mut InterruptChecker) -> Result<()> {
        dispatch!(get_level(), simd => self.improve_each(simd, first, out, interrupt))
    }

    #[inline(always)]
    fn improve_each<S: Simd>(
        &self,
        simd: S,
        first: usize,
        out: &mut [T],
        interrupt: &mut InterruptChecker,
    ) -> Result<()> {
        let (link_count, zero) = (self.batch.user_count, splat::<T, S>(simd, 0.0));
        let mut problem = SquareProblem::new(self.batch);
        let mut iteration = Iteration::<T, S>::new(simd, link_count);
        let mut gains = allocate_filled(T::ZERO, &[link_count, link_count], "FP")?;
        for (network, out) in (first..).zip(out.chunks_exact_mut(link_count)) {
            problem.select_network(network);
            let (mut isolated_utilities, mut initial) = (vec![0.0; link_count], vec![T::ZERO; link_count]);
            for (tx, row) in gains.chunks_exact_mut(link_count).enumerate() {
                let (direct, weight) = (problem.read_row(simd, tx, row)?, problem.weights[tx]);
                (iteration.direct[tx], iteration.weights[tx]) = (zero + direct, zero + weight);
                let rate = Shannon::<T>::UNCAPPED.compute_scalar_rate(direct.into());
                isolated_utilities[tx] = weight.into() * rate;
                if problem.p_max_w[tx] > T::ZERO {
                    initial[tx] = T::from_f64((out[tx] / problem.p_max_w[tx]).into().sqrt());
                }
            }
            let top_links = &argsort_descending(&isolated_utilities)[..link_count.min(TOP_STREAM_COUNT)];

            let mut selection = StartSelection {
                kernel: BatchKernel { simd, gains: &gains },
                iteration: &mut iteration,
                interrupt,
                shannon: self.shannon,
                best: initial.clone(),
                best_utility: 0.0,
            };
            let no_iterations = StoppingCriteria { max_iter: 0, tolerance: 0.0 };
            let threshold = selection.run_fp(&mut initial, no_iterations)?[0] * MIN_IMPROVEMENT_RATIO;
            selection.best_utility = threshold;
            let stages = [SCREENING_CRITERIA, FINALIST_CRITERIA];
            let mut starts = [&initial[..], &self.random_starts].concat();
            append_toggled_starts(&mut starts, &vec![T::ZERO; link_count], top_links);
            selection.evaluate_start_points(starts, &stages)?;
            let mut starts = selection.best.clone();
            append_toggled_starts(&mut starts, &selection.best, top_links);
            selection.evaluate_start_points(starts, &stages)?;
            selection.evaluate_start_points(selection.best.clone(), &[REFINEMENT_CRITERIA])?;
            if selection.best_utility > threshold {
                for (link, &amplitude) in selection.best.iter().enumerate() {
                    out[link] = problem.p_max_w[link] * compute_power::<T, S>(simd, zero + amplitude)[0];
                }
            }
        }
        Ok(())
    }
}

/// For each of `links`, append two copies of the amplitudes `base` with that link switched on or off. In the
/// second copy, all other amplitudes are at least `LOW_AMPLITUDE`.
fn append_toggled_starts<T: Real>(starts: &mut Vec<T>, base: &[T], links: &[usize]) {
    let low = T::from_f64(LOW_AMPLITUDE);
    for &link in links {
        for floor in [T::ZERO, low] {
            let offset = starts.len();
            starts.extend(base.iter().map(|&amplitude| select_max(amplitude, floor)));
            starts[offset + link] = T::from(base[link] < low);
        }
    }
}

/// The best amplitudes of one problem so far.
struct StartSelection<'a, 'b, T: Real, S: Simd> {
    kernel: BatchKernel<'a, S, T>,
    iteration: &'a mut Iteration<T, S>,
    interrupt: &'a mut InterruptChecker<'b>,
    shannon: Shannon<T>,
    best: Vec<T>,
    best_utility: f64,
}

impl<T: Real, S: Simd> StartSelection<'_, '_, T, S> {
    /// Run `starts[start, link]` through `stages`, each on the finalists of the previous one, and update
    /// `best`.
    #[inline(always)]
    fn evaluate_start_points(&mut self, mut starts: Vec<T>, stages: &[StoppingCriteria]) -> Result<()> {
        for &criteria in stages {
            let mut utilities = self.run_fp(&mut starts, criteria)?;
            retain_finalists(&mut starts, &mut utilities);
            // FP ignores the SINR cap, so a later stage can lower the utility.
            if utilities[0] > self.best_utility {
                self.best_utility = utilities[0];
                self.best.copy_from_slice(&starts[..self.iteration.amplitude.len()]);
            }
        }
        Ok(())
    }

    /// Run FP on each of `starts[start, link]` in place, and return their utilities.
    #[inline(always)]
    fn run_fp(&mut self, starts: &mut [T], criteria: StoppingCriteria) -> Result<Vec<f64>> {
        let (iteration, link_count) = (&mut *self.iteration, self.best.len());
        let mut utilities = Vec::with_capacity(starts.len() / link_count);
        for group in starts.chunks_mut(Vector::<T, S>::LEN * link_count) {
            iteration.amplitude.fill(splat::<T, S>(iteration.simd, 0.0));
            for (lane, start) in group.chunks_exact(link_count).enumerate() {
                iteration.amplitude.iter_mut().zip(start).for_each(|(vector, &value)| vector[lane] = value);
            }
            iteration.run(&self.kernel, criteria, self.interrupt)?;
            let utility = iteration.compute_utility(&self.kernel, self.shannon);
            for (lane, start) in group.chunks_exact_mut(link_count).enumerate() {
                iteration.amplitude.iter().zip(start).for_each(|(vector, value)| *value = vector[lane]);
                utilities.push(utility[lane].into());
            }
        }
        Ok(utilities)
    }
}
