//! Runs an actor on raw states that the caller supplies, without a simulator.

use fearless_simd::{dispatch, prelude::*};

use super::inference::{Actor, Decision, LinkState};
use super::inputs::{ActorInput, InputKind};
use super::scaling::ReferenceLevels;
use crate::ensure;
use crate::error::Result;
use crate::runtime::array::{StridedArray, StridedItems, format_shape};
use crate::runtime::simd::{MAX_LANES, Real, get_level};
use crate::runtime::threads::fill_in_parallel;

/// Validated raw states. Row `index` belongs to link `first_link + index % link_count`.
pub struct StateBatch<'a> {
    rows: StridedItems<'a, f32>,
    first_link: usize,
    link_count: usize,
}

/// An actor with the power limits and the noise that apply to states that do not hold their own.
pub struct StandaloneActor {
    pub actor: Actor,
    has_signed_inputs: bool,
    /// One for each link, or one for all links.
    limits_w: Vec<f32>,
    noise_w: f32,
    limit_column: Option<usize>,
    noise_column: Option<usize>,
    /// The result of `InputScaling::compute_unit_factors`, unless states hold their own limits.
    unit_factors: Option<Vec<f32>>,
}

impl StandaloneActor {
    pub fn new(actor: Actor, limits_w: Vec<f32>, noise_w: f32) -> Result<Self> {
        ensure!(
            noise_w.is_normal() && noise_w > 0.0,
            "noise_w must be finite and positive in float32; got {noise_w}"
        );
        if limits_w.len() > 1 {
            actor.validate_network(&actor.inputs, limits_w.len())?;
        }
        let [limit_column, noise_column] = [ActorInput::Limit, ActorInput::Noise]
            .map(|expected| actor.inputs.iter().position(|&input| input == expected));
        let has_signed_inputs = actor.inputs.iter().any(|input| input.kind() == InputKind::Signed);
        let unit_factors = actor.scaling.compute_unit_factors(&limits_w).filter(|_| limit_column.is_none());
        Ok(Self { actor, has_signed_inputs, limits_w, noise_w, limit_column, noise_column, unit_factors })
    }

    /// The number of links, if each has its own MLP or its own limit.
    pub fn link_count(&self) -> Option<usize> {
        let limit_count = if self.limit_column.is_some() { 1 } else { self.limits_w.len() };
        Some(self.actor.mlp.agent_count.max(limit_count)).filter(|&count| count > 1)
    }

    /// Check the link axis of `array[..., link, column]`, and return its length, which is at least 1.
    pub fn validate_link_axis(&self, array: &StridedArray<f32>) -> Result<usize> {
        let len = array.leading_shape(1).last().copied().unwrap_or(1);
        let expected = self.link_count().unwrap_or(len);
        ensure!(
            len == expected,
            "{} must have one row for each of this policy's {expected} links; got shape {}. For one station, pass link=",
            array.name,
            format_shape(array.shape)
        );
        Ok(len.max(1))
    }

    /// Check `state[..., link, input]` or, if `link` is given, that link's `state[..., input]`.
    pub fn validate_states<'a>(
        &self,
        state: &StridedArray<'a, f32>,
        link: Option<usize>,
    ) -> Result<StateBatch<'a>> {
        let width = self.actor.inputs.len();
        ensure!(
            state.shape.last() == Some(&width),
            "state must be [..., {width}]; got shape {}",
            format_shape(state.shape)
        );
        if self.has_signed_inputs { state.validate_finite() } else { state.validate_non_negative() }?;
        let link_count = if link.is_some() { 1 } else { self.validate_link_axis(state)? };
        let rows = state.broadcast_items(state.leading_shape(1), &[width])?;
        Ok(StateBatch { rows, first_link: link.unwrap_or(0), link_count })
    }

    #[inline(always)]
    fn get_limit_w(&self, link: usize) -> f32 {
        self.limits_w[link.min(self.limits_w.len() - 1)]
    }

    #[inline(always)]
    fn create_link_state<'a>(&self, link: usize, state: &'a [f32]) -> LinkState<'a> {
        let limit_w =
            self.limit_column.map_or_else(|| self.get_limit_w(link), |column| state[column].max(0.0));
        let noise_w = self.noise_column.map_or(self.noise_w, |column| state[column]);
        LinkState { user: link, state, levels: ReferenceLevels { limit_w, noise_w } }
    }

    /// Return the decision for the first state, without allocating.
    pub fn compute_decision(&self, states: &StateBatch) -> Decision {
        let mut reader = states.rows.reader();
        let links = [self.create_link_state(states.first_link, reader.get_padded(0))];
        dispatch!(get_level(), simd => self.actor.compute_tile(simd, &links, &mut Default::default())[0])
    }

    /// Fill `out[row]` with the field of each state's decision that `get_field` selects.
    pub fn compute_decisions<T: Real>(
        &self,
        states: &StateBatch,
        get_field: fn(Decision) -> f32,
        out: &mut [T],
    ) -> Result<()> {
        let width = self.actor.inputs.len();
        fill_in_parallel(out, 1, self.actor.estimate_decision_ns(), 4, |first, out, _| {
            let (mut reader, mut rows) =
                (states.rows.reader(), Vec::with_capacity(out.len() * width + MAX_LANES));
            (first..first + out.len()).for_each(|index| rows.extend_from_slice(reader.get(index)));
            rows.extend([0.0; MAX_LANES]);
            let get_link = |index| {
                self.create_link_state(
                    states.first_link + (first + index) % states.link_count,
                    &rows[index * width..],
                )
            };
            let mut decisions = vec![Decision::default(); out.len()];
            dispatch!(get_level(), simd => self.actor.compute_decisions(simd, get_link, &mut Default::default(), &mut decisions));
            for (out, decision) in out.iter_mut().zip(decisions) {
                *out = T::from_f64(get_field(decision).into());
            }
            Ok(())
        })
    }

    /// Fill `out[row, input]` with the scaled inputs of `states`, which must have a link axis.
    pub fn scale_states(&self, states: &StateBatch, out: &mut [f32]) -> Result<()> {
        let width = self.actor.inputs.len();
        fill_in_parallel(out, width, 0.6 * width as f64, 1, |first, out, _| {
            dispatch!(get_level(), simd => self.scale_range(simd, states, first, out));
            Ok(())
        })
    }

    #[inline(always)]
    fn scale_range<S: Simd>(&self, simd: S, states: &StateBatch, first: usize, out: &mut [f32]) {
        let (scaling, width) = (&self.actor.scaling, self.actor.inputs.len());
        let (mut reader, mut link) = (states.rows.reader(), first % states.link_count);
        if let Some(factors) = &self.unit_factors
            && states.rows.is_contiguous()
        {
            return scaling.scale_contiguous_states(simd, reader.get_padded(first), factors, link, out);
        }
        for index in 0..out.len() / width {
            // The padding of one row spills into the next, which then overwrites it.
            let LinkState { state, levels, .. } =
                self.create_link_state(link, reader.get_padded(first + index));
            scaling.scale_state(simd, state, levels, &mut out[index * width..]);
            link = if link + 1 == states.link_count { 0 } else { link + 1 };
        }
    }

    /// Convert `fractions[..., link, column]` of full power to watts, in place.
    pub fn multiply_by_limits(&self, fractions: &mut [f32], link_count: usize, column_count: usize) {
        let limits_w =
            (0..link_count).flat_map(|link| std::iter::repeat_n(self.get_limit_w(link), column_count));
        let limits_w: Vec<_> = limits_w.collect();
        for network in fractions.chunks_mut(limits_w.len().max(1)) {
            network.iter_mut().zip(&limits_w).for_each(|(fraction, limit_w)| *fraction *= limit_w);
        }
    }
}
