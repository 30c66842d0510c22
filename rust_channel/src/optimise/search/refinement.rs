//! A fixed-point iteration to the nearest local optimum of the utility, with the SINR cap.
//!
//! At an optimum, the marginal utility of each stream's power equals its cost to the other streams:
//!
//! ```text
//! numerator[i] = w[i] SINR[i] / (1 + SINR[i])
//! power[i]     = numerator[i] / (Σ_j a[i,j] numerator[j] / I[j] + λ)
//! ```
//!
//! These steps keep their size at any SINR, whereas those of FP shrink as 1 / SINR. The numerator of a stream
//! at the cap is limited to the cost of its power, because it can offset more interference with more power.

use fearless_simd::prelude::*;

use super::budgets::BudgetSolver;
use crate::link::Shannon;
use crate::optimise::problem::Problem;
use crate::optimise::streams::ActiveStreams;
use crate::runtime::simd::{select_max, select_min};

/// A stream whose utility is below this fraction of the mean is silenced at the end.
const MIN_UTILITY_FRACTION: f32 = 1e-5;
/// A lower bound that keeps values above zero and out of the slow denormal range.
const EPSILON: f32 = 1e-18;
/// With a cap, prices and costs depend on each other. The first step adds this many updates of both.
const INITIAL_PRICE_UPDATES: usize = 2;
/// The iteration stops after `MAX_STALLED_STEPS`, plus a tenth of its step limit, consecutive steps whose
/// relative gain is below `MIN_GAIN`.
const MAX_STALLED_STEPS: usize = 2;
const MIN_GAIN: f64 = 2e-6;
/// Utilities within this relative difference are a tie.
const TIE_TOLERANCE: f64 = 3e-7;

/// Feasible normalised powers `[band, user]`, with their utility.
pub struct Solution {
    pub powers: Vec<f32>,
    pub utility: f64,
}

/// Return the best solution of at most `step_count` steps from `start`. Silent streams stay silent.
pub fn refine_powers<S: Simd>(
    problem: &Problem<f32, S>,
    start: Vec<f32>,
    shannon: Shannon<f32>,
    step_count: usize,
) -> Solution {
    let streams = ActiveStreams::new(problem, &problem.scale_to_budgets(start));
    let [numerator, cap_power, next_power] = std::array::repeat(vec![0.0; streams.indices.len()]);
    let solver = BudgetSolver::new(&streams.indices);
    let mut refinement = Refinement { streams, solver, shannon, numerator, cap_power, next_power };
    problem.simd.vectorize(
        #[inline(always)]
        || refinement.run_steps(step_count),
    )
}

struct Refinement<'a, S: Simd> {
    streams: ActiveStreams<'a, f32, S>,
    solver: BudgetSolver,
    shannon: Shannon<f32>,
    numerator: Vec<f32>,
    /// The power at which the SINR equals the cap.
    cap_power: Vec<f32>,
    next_power: Vec<f32>,
}

impl<S: Simd> Refinement<'_, S> {
    #[inline(always)]
    fn run_steps(&mut self, step_count: usize) -> Solution {
        let (mut best, mut best_utility, mut stalled_count) = (self.streams.power.clone(), 0.0, 0);
        // A high initial cost leaves every numerator unlimited.
        self.streams.cost.fill(1.0 / EPSILON);
        for step in 0..=step_count {
            let utility = self.streams.evaluate_powers(self.shannon);
            stalled_count = if utility > best_utility * (1.0 + MIN_GAIN) { 0 } else { stalled_count + 1 };
            // A tie goes to the later powers, which have been reduced to the cap.
            if utility > best_utility * (1.0 - TIE_TOLERANCE) {
                best_utility = utility.max(best_utility);
                best.copy_from_slice(&self.streams.power);
            }
            if stalled_count >= MAX_STALLED_STEPS + step_count / 10 || step == step_count {
                break;
            }
            self.update_powers(if step == 0 && self.shannon.is_capped() { INITIAL_PRICE_UPDATES } else { 0 });
        }
        let ActiveStreams { weights, direct, interference, .. } = &self.streams;
        let min_utility = MIN_UTILITY_FRACTION * (best_utility as f32 / best.len() as f32);
        for (i, power) in best.iter_mut().enumerate() {
            if weights[i] * direct[i] * *power / interference[i] < min_utility {
                *power = 0.0;
            }
        }
        Solution { powers: self.streams.scatter_powers(&best), utility: best_utility }
    }

    /// Take one step, after `extra_update_count` updates of the prices, costs and multipliers alone.
    #[inline(always)]
    fn update_powers(&mut self, extra_update_count: usize) {
        for update in 0..=extra_update_count {
            self.update_prices();
            self.streams.update_costs();
            self.streams.cost.iter_mut().for_each(|cost| *cost += EPSILON);
            // Streams at the cap respond to the new costs before the powers are set.
            if self.shannon.is_capped() && update == extra_update_count {
                self.update_prices();
            }
            let ActiveStreams { indices, cost, .. } = &self.streams;
            self.solver.allocate_power(indices, &self.numerator, cost, &mut self.next_power);
        }
        for (power, (&next, &limit)) in
            self.streams.power.iter_mut().zip(self.next_power.iter().zip(&self.cap_power))
        {
            *power = select_max(select_min(next, limit), EPSILON);
        }
    }

    /// Set `numerator`, `cap_power` and the streams' prices.
    #[inline(always)]
    fn update_prices(&mut self) {
        let ActiveStreams { indices, direct, weights, power, interference, price, cost, .. } =
            &mut self.streams;
        // `next_power` serves as scratch space. The separate loop lets the next one vectorise.
        let (total_cost, len, cap) = (&mut self.next_power[..], indices.len(), self.shannon.sinr_cap);
        for (total, (stream, cost)) in total_cost.iter_mut().zip(indices.iter().zip(&*cost)) {
            *total = cost + self.solver.budgets[stream.budget_group].multiplier;
        }
        let (direct, power, interference) = (&direct[..len], &power[..len], &interference[..len]);
        let (weights, total_cost, price) = (&weights[..len], &total_cost[..len], &mut price[..len]);
        let (numerator, cap_power) = (&mut self.numerator[..len], &mut self.cap_power[..len]);
        for i in 0..len {
            let unit_sinr = direct[i] / interference[i];
            let sinr = select_min(unit_sinr * power[i], cap);
            cap_power[i] = select_min(cap / unit_sinr, 1.0 / EPSILON);
            numerator[i] = select_min(weights[i] * sinr / (1.0 + sinr), total_cost[i] * cap_power[i]);
            price[i] = select_max(numerator[i] / interference[i], EPSILON * EPSILON);
        }
    }
}
