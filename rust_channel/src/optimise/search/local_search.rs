//! The stages of `search` on one problem: start points, rounds of annealing, and the final refinement.

use fearless_simd::prelude::*;

use super::annealer::Annealer;
use super::refinement::{Solution, refine_powers};
use crate::error::Result;
use crate::link::{Access, Shannon};
use crate::optimise::link_scheduling::LinkScheduler;
use crate::optimise::problem::Problem;
use crate::optimise::solver::Solver;
use crate::runtime::simd::Real;
use crate::runtime::threads::InterruptChecker;

/// A round has one sweep for this many resources (stations × bands).
const RESOURCES_PER_SWEEP: usize = 8;
/// A round cools from `INITIAL_TEMPERATURE + SHORT_ROUND_BOOST / sweeps` to `FINAL_TEMPERATURE`, in units of
/// the mean utility of an active stream. A short round needs the higher temperature to leave its optimum.
const INITIAL_TEMPERATURE: f32 = 0.35;
const SHORT_ROUND_BOOST: f32 = 2.0;
const FINAL_TEMPERATURE: f32 = 0.025;
/// Refinement steps: enough to rank a solution, and enough to converge.
const COARSE_STEPS: usize = 8;
const FINE_STEPS: usize = 60;
/// Up to `SINGLE_STREAM_START_COUNT` streams each make a start point, if their utility in isolation exceeds
/// `MIN_START_UTILITY_RATIO` times the best utility so far.
const SINGLE_STREAM_START_COUNT: usize = 4;
const MIN_START_UTILITY_RATIO: f64 = 0.4;
/// The relative power at which a silent user is added to a start point.
const TRIAL_POWER_FRACTION: f32 = 0.02;

pub fn count_positive<T: Real>(values: &[T]) -> usize {
    values.iter().filter(|&&value| value > T::ZERO).count()
}

/// Return whether only a few of `station_count` stations transmit.
///
/// Interference is then so strong that the best set of links must be found jointly. Moves of one station
/// rarely reach it, and multistart FP does.
pub fn is_sparse<T: Real>(powers: &[T], station_count: usize) -> bool {
    station_count > 2 && count_positive(powers) <= (station_count / 3).clamp(5, 16).min(station_count - 1)
}

#[derive(Clone, Copy)]
pub struct SearchSolver {
    /// The annealing sweeps of all rounds together. With 0, it only refines the problem's initial powers.
    pub sweep_count: usize,
    pub shannon: Shannon<f32>,
    /// Whether multistart FP follows on a sparse solution, so that annealing may stop early.
    pub has_multistart: bool,
}

impl Solver<f32> for SearchSolver {
    fn solve<S: Simd>(
        &self,
        problem: &Problem<f32, S>,
        interrupt: &mut InterruptChecker,
    ) -> Result<Vec<f32>> {
        let best = Solution { powers: problem.initial_powers.clone(), utility: 0.0 };
        let annealer = Annealer::new(problem, self.shannon)?;
        let mut search = LocalSearch { problem, annealer, shannon: self.shannon, best };
        if self.sweep_count == 0 {
            search.try_start(problem.initial_powers.clone(), FINE_STEPS);
        } else {
            search.try_constructive_starts(interrupt)?;
            search.run_annealing(self, interrupt)?;
        }
        search.refine_best();
        Ok(search.best.powers)
    }
}

struct LocalSearch<'a, S: Simd> {
    problem: &'a Problem<f32, S>,
    annealer: Annealer<'a, S>,
    shannon: Shannon<f32>,
    best: Solution,
}

impl<S: Simd> LocalSearch<'_, S> {
    /// Refine `start`, and keep the result if it is the best so far.
    fn try_start(&mut self, start: Vec<f32>, step_count: usize) {
        let solution = refine_powers(self.problem, start, self.shannon, step_count);
        if solution.utility > self.best.utility {
            self.best = solution;
        }
    }

    /// The same, for a start point that may have a link on several bands under one-band access.
    fn try_relaxed_start(&mut self, mut start: Vec<f32>, step_count: usize) {
        if self.problem.constraints.access == Access::OneBand && self.problem.band_count() > 1 {
            start = refine_powers(self.problem, start, self.shannon, COARSE_STEPS).powers;
            self.problem.keep_largest_powers(&mut start);
        }
        self.try_start(start, step_count);
    }

    /// Let every station make its best move, and try the result as a start point.
    fn try_best_responses(&mut self, step_count: usize) {
        self.annealer.run_sweep(0.0);
        self.try_start(self.annealer.assignment.to_powers(), step_count);
    }

    /// Try the greedy schedule, best responses from silence, full power, and the best single streams.
    fn try_constructive_starts(&mut self, interrupt: &mut InterruptChecker) -> Result<()> {
        let (problem, shannon) = (self.problem, self.shannon);
        let greedy = problem.simd.vectorize(
            #[inline(always)]
            || LinkScheduler::Greedy(shannon.cast()).solve(problem, interrupt),
        )?;
        self.try_start(greedy, COARSE_STEPS);
        self.annealer.run_sweep(0.0);
        self.try_best_responses(COARSE_STEPS);
        if !problem.constraints.is_scheduled() {
            self.try_relaxed_start(problem.compute_full_powers(), 2 * COARSE_STEPS);
        }

        // Local moves from many active streams do not reach an optimum with one dominant stream.
        let utilities = problem.compute_isolated_utilities(1.0, shannon);
        let min_utility = MIN_START_UTILITY_RATIO * self.best.utility;
        let mut streams: Vec<_> = (0..utilities.len()).filter(|&i| utilities[i] > min_utility).collect();
        streams.sort_by(|&a, &b| utilities[b].total_cmp(&utilities[a]));
        for &stream in streams.iter().take(SINGLE_STREAM_START_COUNT) {
            let mut start = vec![0.0; utilities.len()];
            start[stream] = 1.0;
            self.annealer.assignment.set_powers(&start);
            self.annealer.run_sweep(0.0);
            self.try_best_responses(COARSE_STEPS);
        }
        Ok(())
    }

    fn run_annealing(&mut self, solver: &SearchSolver, interrupt: &mut InterruptChecker) -> Result<()> {
        let resource_count = self.problem.station_count() * self.problem.band_count();
        let round_len = (resource_count / RESOURCES_PER_SWEEP).clamp(3, solver.sweep_count);
        // A problem with few resources has few local optima.
        let round_count = (solver.sweep_count / round_len).min(resource_count * resource_count);
        let start_temperature = INITIAL_TEMPERATURE + SHORT_ROUND_BOOST / round_len as f32;
        let cooling_rate = libm::powf(FINAL_TEMPERATURE / start_temperature, 1.0 / (round_len - 2) as f32);
        for round in 0..round_count {
            let Solution { powers, utility } = &self.best;
            if solver.has_multistart && round >= 2 && is_sparse(powers, self.problem.station_count()) {
                break;
            }
            let mut temperature = start_temperature * *utility as f32 / count_positive(powers).max(1) as f32;
            self.annealer.assignment.set_powers(powers);
            for _ in 1..round_len {
                self.annealer.run_sweep(temperature);
                temperature *= cooling_rate;
                interrupt.check()?;
            }
            self.try_best_responses(COARSE_STEPS);
        }
        Ok(())
    }

    /// Refine the best solution to convergence, and try adding streams that no annealing move adds.
    fn refine_best(&mut self) {
        let problem = self.problem;
        self.annealer.assignment.set_powers(&self.best.powers);
        self.try_best_responses(FINE_STEPS);
        // The annealer assigns one user to a resource. A noise-limited cell may gain from a second.
        if !problem.constraints.is_scheduled() && problem.user_count() > problem.station_count() {
            let mut start = self.best.powers.clone();
            for powers in start.chunks_exact_mut(problem.user_count()) {
                for users in problem.iter_cells() {
                    let floor = TRIAL_POWER_FRACTION * powers[users.clone()].iter().sum::<f32>();
                    powers[users].iter_mut().for_each(|power| *power = power.max(floor));
                }
            }
            self.try_relaxed_start(start, FINE_STEPS);
        }
        // A move ignores that streams at the cap can compensate for a new interferer with more power.
        if self.shannon.is_capped() {
            self.try_relaxed_start(self.activate_idle_resources(), FINE_STEPS);
            self.best = refine_powers(problem, self.best.powers.clone(), self.shannon, FINE_STEPS);
        }
    }

    /// Return the best powers, with a low power for the strongest user of each idle resource.
    fn activate_idle_resources(&self) -> Vec<f32> {
        let (problem, mut start) = (self.problem, self.best.powers.clone());
        let trial_power =
            TRIAL_POWER_FRACTION * start.iter().sum::<f32>() / count_positive(&start).max(1) as f32;
        let user_count = problem.user_count();
        for (powers, direct) in
            start.chunks_exact_mut(user_count).zip(problem.direct.chunks_exact(user_count))
        {
            let get_metric = |&user: &usize| problem.weights[user] * direct[user];
            for users in problem.iter_cells() {
                if count_positive(&powers[users.clone()]) == 0
                    && let Some(user) = users.max_by(|a, b| get_metric(a).total_cmp(&get_metric(b)))
                {
                    powers[user] = trial_power;
                }
            }
        }
        start
    }
}
