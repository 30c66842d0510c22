//! The Lagrange multipliers of power budgets that several active streams share.
//!
//! FP has its own solver, `CellularIteration::update_amplitudes`. That one sums squared amplitudes over all
//! streams, with a budget in each lane, whereas the refinement sums powers over an irregular set of streams.

use crate::optimise::problem::MAX_NEWTON_STEPS;
use crate::optimise::streams::StreamIndices;
use crate::runtime::simd::{select_max, select_min};

/// Newton's method has converged when no budget's total power exceeds this.
const MAX_TOTAL_POWER: f32 = 1.001;

#[derive(Clone, Copy, Default)]
pub struct Budget {
    pub multiplier: f32,
    total_power: f32,
    /// The negated derivative of `total_power` with respect to `multiplier`.
    slope: f32,
}

pub struct BudgetSolver {
    /// One for each budget group.
    pub budgets: Vec<Budget>,
    has_shared_budget: bool,
}

impl BudgetSolver {
    pub fn new(streams: &[StreamIndices]) -> Self {
        let group_count = streams.iter().map(|stream| stream.budget_group + 1).max().unwrap_or(0);
        let mut is_used = vec![false; group_count];
        let has_shared_budget =
            streams.iter().any(|stream| std::mem::replace(&mut is_used[stream.budget_group], true));
        Self { budgets: vec![Budget::default(); group_count], has_shared_budget }
    }

    /// Set `power = numerator / (cost + λ)`, with the smallest `λ ≥ 0` that keeps each group within its
    /// budget.
    #[inline(always)]
    pub fn allocate_power(
        &mut self,
        streams: &[StreamIndices],
        numerator: &[f32],
        cost: &[f32],
        power: &mut [f32],
    ) {
        let terms = streams.iter().zip(numerator.iter().zip(cost));
        // Newton steps rise monotonically from the smallest λ at which no single stream exceeds the budget.
        self.budgets.fill(Budget::default());
        for (stream, (&numerator, &cost)) in terms.clone() {
            let budget = &mut self.budgets[stream.budget_group];
            budget.multiplier = select_max(budget.multiplier, numerator - cost);
        }
        if !self.has_shared_budget {
            for ((_, (&numerator, &cost)), power) in terms.zip(power) {
                *power = select_min(numerator / cost, 1.0);
            }
            return;
        }
        for _ in 0..MAX_NEWTON_STEPS {
            self.budgets.iter_mut().for_each(|budget| (budget.total_power, budget.slope) = (0.0, 0.0));
            for ((stream, (&numerator, &cost)), power) in terms.clone().zip(&mut *power) {
                let budget = &mut self.budgets[stream.budget_group];
                let inverse = 1.0 / (cost + budget.multiplier);
                *power = numerator * inverse;
                budget.total_power += *power;
                budget.slope += *power * inverse;
            }
            if self.budgets.iter().all(|budget| budget.total_power <= MAX_TOTAL_POWER) {
                break;
            }
            // The step solves for 1 / total_power, which is nearly linear in λ.
            for budget in self.budgets.iter_mut().filter(|budget| budget.total_power > 1.0) {
                budget.multiplier += (budget.total_power - 1.0) * budget.total_power / budget.slope;
            }
        }
        for (stream, power) in streams.iter().zip(power) {
            *power /= select_max(self.budgets[stream.budget_group].total_power, 1.0);
        }
    }
}
