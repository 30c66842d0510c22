//! Maps a link's raw state to its power and its scheduling score.

use std::f32::consts::LOG2_10;

use fearless_simd::prelude::*;

use super::inputs::ActorInput;
use super::mlp::{Activations, MAX_LAYER_WIDTH, Mlp};
use super::scaling::{InputScaling, ReferenceLevels};
use crate::ensure;
use crate::error::Result;
use crate::runtime::array::{StridedArray, format_shape};

/// A link's score is the network's output plus this times the logarithm of its scheduling metric relative to
/// the best. An untrained actor is therefore a proportional-fair scheduler.
pub const PRIOR_WEIGHT: f32 = 3.0;
/// The lower bound on that ratio.
pub const MIN_PRIOR_RATIO: f32 = 0.007;
/// A shared network evaluates this many states at once, so that it loads each weight once for all of them.
const TILE_ROWS: usize = 4;

/// The scratch space of `Actor::compute_decisions`.
#[derive(Default)]
pub struct ActorBuffers {
    tile: Activations<TILE_ROWS>,
    single: Activations<1>,
}

pub struct LinkState<'a> {
    pub user: usize,
    /// The raw inputs. Further values may follow them, so that vectors load whole.
    pub state: &'a [f32],
    pub levels: ReferenceLevels,
}

#[derive(Clone, Copy, Default)]
pub struct Decision {
    pub power_w: f32,
    pub score: f32,
}

/// Maps an action `u` in [0, 1] to the fraction `(10^(decades u) − 1) / (10^decades − 1)` of full power, or
/// to `u` if `decades` is 0.
#[derive(Clone, Copy)]
pub struct PowerMapping {
    /// `decades × log2(10)`.
    octaves: f32,
    denominator: f32,
}

impl PowerMapping {
    pub fn new(decades: f64) -> Result<Self> {
        ensure!((0.0..=12.0).contains(&decades), "decades must be from 0 to 12; got {decades}");
        let octaves = decades as f32 * LOG2_10;
        Ok(Self { octaves, denominator: octaves.exp2() - 1.0 })
    }

    #[inline(always)]
    pub fn compute_fraction(self, action: f32) -> f32 {
        let action = action.clamp(0.0, 1.0);
        if self.octaves == 0.0 {
            action
        } else {
            (((action * self.octaves).exp2() - 1.0) / self.denominator).min(1.0)
        }
    }
}

/// One MLP for each link or one for all links, with the scaling of its inputs and the mapping to power.
#[derive(Clone)]
pub struct Actor {
    pub mlp: Mlp,
    pub scaling: InputScaling,
    pub mapping: PowerMapping,
    pub inputs: Vec<ActorInput>,
    /// The inputs whose product is the ratio in the prior score.
    prior_columns: Vec<usize>,
}

impl Actor {
    /// `weights` are those of `Mlp::new`, and `scaling` is `[3, input]`. Without `inputs`, the state is that
    /// of eq. 14, with as many interferers as fit.
    pub fn new(
        weights: &[StridedArray<f32>],
        scaling: &StridedArray<f32>,
        mapping: PowerMapping,
        inputs: Option<Vec<ActorInput>>,
        is_scale_free: bool,
    ) -> Result<Self> {
        ensure!(
            matches!(scaling.shape, [3, 1..=MAX_LAYER_WIDTH]),
            "scaling must be [3, input], with 1 to {MAX_LAYER_WIDTH} inputs; got shape {}",
            format_shape(scaling.shape)
        );
        scaling.validate_finite()?;
        let width = scaling.shape[1];
        let inputs =
            inputs.unwrap_or_else(|| ActorInput::list_defaults(width, false, false)[..width].to_vec());
        ensure!(inputs.len() == width, "scaling has {width} columns, but inputs has {} names", inputs.len());
        Ok(Self {
            mlp: Mlp::new(weights, width)?,
            scaling: InputScaling::new(&scaling.broadcast_to_vec(scaling.shape)?, &inputs, is_scale_free),
            prior_columns: (0..width).filter(|&column| inputs[column].is_metric_ratio()).collect(),
            mapping,
            inputs,
        })
    }

    /// Return the approximate time of one decision.
    pub fn estimate_decision_ns(&self) -> f64 {
        40.0 + 0.4 * self.mlp.lines_per_agent as f64
    }

    /// Check that the actor can run on `link_count` links whose state holds `inputs`.
    pub fn validate_network(&self, inputs: &[ActorInput], link_count: usize) -> Result<()> {
        self.validate_inputs(inputs, "the network's state")?;
        let agent_count = self.mlp.agent_count;
        ensure!(
            agent_count == 1 || agent_count == link_count,
            "this policy has an actor for each of {agent_count} links; got {link_count} links"
        );
        Ok(())
    }

    /// Check that `inputs`, which belong to `owner`, are the actor's own, in the same order.
    fn validate_inputs(&self, inputs: &[ActorInput], owner: &str) -> Result<()> {
        let index = self.inputs.iter().zip(inputs).take_while(|(own, other)| own == other).count();
        let get_name =
            |inputs: &[ActorInput]| inputs.get(index).map_or("absent".into(), |input| input.name());
        ensure!(
            self.inputs == inputs,
            "input {index} is {} in the actor, but {} in {owner}; pass the same inputs= to both",
            get_name(&self.inputs),
            get_name(inputs)
        );
        Ok(())
    }

    /// Move the weights a fraction `tau` of the way to those of `target`.
    pub fn soft_update(&mut self, target: &Self, tau: f32) -> Result<()> {
        self.validate_inputs(&target.inputs, "target")?;
        self.mlp.interpolate_weights(&target.mlp, tau)
    }

    /// Return the part of the score that does not come from the MLP.
    #[inline(always)]
    pub fn compute_prior_score(&self, state: &[f32]) -> f32 {
        let ratio: f32 = self.prior_columns.iter().map(|&column| state[column]).product();
        if ratio == 1.0 { 0.0 } else { PRIOR_WEIGHT * ratio.max(MIN_PRIOR_RATIO).ln() }
    }

    /// Set each `out[index]` to the decision for `get_link(index)`. The action is the mode of the policy's
    /// truncated normal, which is the sigmoid of the first output.
    #[inline(always)]
    pub fn compute_decisions<'a, S: Simd>(
        &self,
        simd: S,
        get_link: impl Fn(usize) -> LinkState<'a>,
        buffers: &mut ActorBuffers,
        out: &mut [Decision],
    ) {
        let tiled_count = if self.mlp.agent_count == 1 { out.len() / TILE_ROWS * TILE_ROWS } else { 0 };
        let (tiled, remainder) = out.split_at_mut(tiled_count);
        for (tile, out) in tiled.as_chunks_mut().0.iter_mut().enumerate() {
            let links = std::array::from_fn(|row| get_link(tile * TILE_ROWS + row));
            *out = self.compute_tile(simd, &links, &mut buffers.tile);
        }
        for (index, out) in (tiled_count..).zip(remainder) {
            [*out] = self.compute_tile(simd, &[get_link(index)], &mut buffers.single);
        }
    }

    /// Return the decisions for `links`, which must belong to one agent.
    #[inline(always)]
    pub fn compute_tile<S: Simd, const R: usize>(
        &self,
        simd: S,
        links: &[LinkState; R],
        activations: &mut Activations<R>,
    ) -> [Decision; R] {
        for (link, inputs) in links.iter().zip(&mut activations.input) {
            self.scaling.scale_state(simd, link.state, link.levels, inputs);
        }
        let agent = if self.mlp.agent_count == 1 { 0 } else { links[0].user };
        let outputs = self.mlp.compute_outputs(simd, agent, activations);
        let mut decisions = [Decision::default(); R];
        for ((decision, link), [logit, score]) in decisions.iter_mut().zip(links).zip(outputs) {
            decision.power_w =
                link.levels.limit_w * self.mapping.compute_fraction(1.0 / (1.0 + (-logit).exp()));
            decision.score = score + self.compute_prior_score(link.state);
        }
        decisions
    }
}
