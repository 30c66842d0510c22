//! Normalises a raw state into the inputs of an actor's MLP.

use fearless_simd::prelude::*;

use super::inputs::{ActorInput, InputKind};
use crate::runtime::maths::log2;
use crate::runtime::simd::{MAX_LANES, gather, load, store};

/// Scaled inputs are clipped to ± this, which bounds the effect of states outside the training distribution.
pub const INPUT_BOUND: f32 = 5.0;

/// How an entry of the state is made dimensionless before it is standardised.
#[derive(Clone, Copy)]
pub struct InputUnit {
    /// The entry is multiplied by the link's power limit to this exponent.
    pub limit_exponent: i32,
    /// Whether it is divided by the noise plus the entry in `reference_column`, if there is one.
    pub is_over_noise: bool,
    pub reference_column: Option<usize>,
}

/// A link's power limit on one band, and its user's noise.
#[derive(Clone, Copy)]
pub struct ReferenceLevels {
    pub limit_w: f32,
    pub noise_w: f32,
}

/// For an entry `x` in its unit, the input is `x gain + offset` or, where `log_scale` is not zero,
/// `sign(x) log_scale log2(|x| gain + offset)`.
#[derive(Clone)]
pub struct InputScaling {
    pub units: Vec<InputUnit>,
    is_scale_free: bool,
    /// These have one value for each input, and are extended periodically so that vectors load whole.
    gain: Vec<f32>,
    offset: Vec<f32>,
    log_scale: Vec<f32>,
    limit_exponent: Vec<f32>,
    noise_mask: Vec<f32>,
    reference_mask: Vec<f32>,
    reference_column: Vec<u32>,
}

/// Return `values`, followed by `MAX_LANES` more that repeat them from the start.
fn extend_periodically<T>(values: impl Iterator<Item = T> + Clone) -> Vec<T> {
    values.clone().chain(values.cycle().take(MAX_LANES)).collect()
}

impl InputScaling {
    /// `constants` is `[gain, offset, log_scale; input]`. If `is_scale_free`, multiplying all gains and the
    /// noise by one factor changes no input.
    pub fn new(constants: &[f32], inputs: &[ActorInput], is_scale_free: bool) -> Self {
        let units = inputs.iter().map(|input| {
            let is_over_noise = is_scale_free && input.kind() == InputKind::Watts;
            let reference_column =
                inputs.iter().position(|&other| is_over_noise && other == input.reference());
            InputUnit { limit_exponent: input.limit_exponent(), is_over_noise, reference_column }
        });
        let units: Vec<_> = units.collect();
        let [gain, offset, log_scale] = std::array::from_fn(|row| {
            extend_periodically(constants[row * inputs.len()..][..inputs.len()].iter().copied())
        });
        let tabulate = |get_value: fn(&InputUnit) -> f32| extend_periodically(units.iter().map(get_value));
        Self {
            is_scale_free: units.iter().any(|unit| unit.is_over_noise),
            limit_exponent: tabulate(|unit| unit.limit_exponent as f32),
            noise_mask: tabulate(|unit| f32::from(unit.is_over_noise)),
            reference_mask: tabulate(|unit| f32::from(unit.reference_column.is_some())),
            reference_column: extend_periodically(
                units.iter().map(|unit| unit.reference_column.unwrap_or(0) as u32),
            ),
            gain,
            offset,
            log_scale,
            units,
        }
    }

    /// Scale the state at the start of `state` into `out`. Finite padding follows it, up to a whole vector.
    #[inline(always)]
    pub fn scale_state<S: Simd>(&self, simd: S, state: &[f32], levels: ReferenceLevels, out: &mut [f32]) {
        let one = S::f32s::splat(simd, 1.0);
        for column in (0..self.units.len()).step_by(S::f32s::LEN) {
            let (exponent, limit) = (load(simd, &self.limit_exponent, column, 0.0), one * levels.limit_w);
            let numerator = load(simd, state, column, 0.0) * exponent.simd_gt(0.0).select(limit, one);
            let mut denominator = exponent.simd_lt(0.0).select(limit, one);
            if self.is_scale_free
                && let is_over_noise = load(simd, &self.noise_mask, column, 0.0).simd_gt(0.0)
                && is_over_noise.any_true()
            {
                let reference = gather(simd, state, &self.reference_column[column..]);
                let total = reference.mul_add(load(simd, &self.reference_mask, column, 0.0), levels.noise_w);
                denominator = is_over_noise.select(total, denominator);
            }
            let values = numerator / denominator.max(f32::MIN_POSITIVE);
            store::<f32, S>(self.standardise_values(simd, values, column), out, column);
        }
    }

    /// Return the factors `[link, input]` that put the states of links with `limits_w` into their units,
    /// extended periodically. Return `None` if a unit depends on the state itself.
    pub fn compute_unit_factors(&self, limits_w: &[f32]) -> Option<Vec<f32>> {
        let factors = limits_w.iter().flat_map(|limit_w| {
            self.units.iter().map(|unit| limit_w.max(f32::MIN_POSITIVE).powi(unit.limit_exponent))
        });
        (!self.is_scale_free).then(|| extend_periodically(factors))
    }

    /// Scale contiguous `states` into `out`, given `compute_unit_factors` and the link of the first state.
    ///
    /// Vectors run across states, which makes this 1.7× as fast as `scale_state` on the paper's eight inputs.
    #[inline(always)]
    pub fn scale_contiguous_states<S: Simd>(
        &self,
        simd: S,
        states: &[f32],
        factors: &[f32],
        first_link: usize,
        out: &mut [f32],
    ) {
        let (width, period) = (self.units.len(), factors.len() - MAX_LANES);
        let (column_step, factor_step) = (S::f32s::LEN % width, S::f32s::LEN % period);
        let (mut column, mut factor_index) = (0, first_link * width % period);
        for offset in (0..out.len()).step_by(S::f32s::LEN) {
            let values = load(simd, states, offset, 0.0) * load(simd, factors, factor_index, 0.0);
            store::<f32, S>(self.standardise_values(simd, values, column), out, offset);
            column += column_step;
            column -= if column < width { 0 } else { width };
            factor_index += factor_step;
            factor_index -= if factor_index < period { 0 } else { period };
        }
    }

    /// Return the inputs for `values`, which are in their units and begin at `column`.
    #[inline(always)]
    fn standardise_values<S: Simd>(&self, simd: S, values: S::f32s, column: usize) -> S::f32s {
        let (gain, offset) = (load(simd, &self.gain, column, 0.0), load(simd, &self.offset, column, 0.0));
        let (values, log_scale) = (values.min(f32::MAX), load(simd, &self.log_scale, column, 0.0));
        let logarithm = log2::<f32, S>(simd, values.abs().mul_add(gain, offset)) * log_scale;
        let signed = values.simd_lt(0.0).select(-logarithm, logarithm);
        log_scale.simd_eq(0.0).select(values.mul_add(gain, offset), signed).max(-INPUT_BOUND).min(INPUT_BOUND)
    }
}
