//! How each link's weight follows its served rates, under each objective.

/// The step size of the running average of rates.
const AVERAGE_STEP: f32 = 0.02;
/// In bit/s/Hz. It bounds the weight of a link that is never served.
const MIN_AVERAGE_RATE: f32 = 0.01;
/// Under scheduled access, a weak user with that bound on its weight would never be selected.
const MIN_SCHEDULED_AVERAGE_RATE: f32 = 1e-4;
/// The step size of a `MinRate` weight, per unit of relative shortfall.
const SHORTFALL_STEP: f32 = 0.05;
const MAX_WEIGHT: f32 = 100.0;
/// `MinRate` holds the long-run rate at this multiple of the target, since a finite average scatters.
const TARGET_MARGIN: f32 = 1.2;

pub enum WeightRule {
    /// Every weight is one.
    Sum,
    /// Proportional fairness: the inverse of the running average rate.
    Fair { min_average_rate: f32 },
    /// One plus a virtual queue of the shortfall from each link's target rate.
    MinRate(Vec<f32>),
}

impl WeightRule {
    pub fn new_fair(is_scheduled: bool) -> Self {
        Self::Fair {
            min_average_rate: if is_scheduled { MIN_SCHEDULED_AVERAGE_RATE } else { MIN_AVERAGE_RATE },
        }
    }

    pub fn is_weighted(&self) -> bool {
        !matches!(self, Self::Sum)
    }

    /// Return the next weight of `link`, after a slot in which it had data and was served `se` bit/s/Hz.
    #[inline(always)]
    pub fn update_weight(&self, link: usize, weight: f32, se: f32) -> f32 {
        match self {
            Self::Sum => 1.0,
            Self::Fair { min_average_rate } => {
                1.0 / ((1.0 - AVERAGE_STEP) / weight + AVERAGE_STEP * se).max(*min_average_rate)
            }
            Self::MinRate(targets) => {
                let shortfall = if targets[link] > 0.0 { TARGET_MARGIN - se / targets[link] } else { 0.0 };
                (weight + SHORTFALL_STEP * shortfall).clamp(1.0, MAX_WEIGHT)
            }
        }
    }
}
