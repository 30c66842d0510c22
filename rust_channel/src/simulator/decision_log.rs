//! The log of an actor's decisions, and the counterfactual rewards of other powers in their place.

use fearless_simd::{dispatch, prelude::*};

use super::config::SimulatorConfig;
use super::observation::features::BandLink;
use super::slot::Slot;
use crate::actor::inference::Actor;
use crate::error::Result;
use crate::link::counterfactual::{BandState, CounterfactualEvaluator, Deviation};
use crate::link::{Access, GainMatrix, LinkTopology};
use crate::runtime::array::StridedItems;
use crate::runtime::simd::get_level;
use crate::runtime::threads::fill_in_parallel;

/// One link's decision in one turn.
#[derive(Clone, Copy)]
pub struct DecisionRecord {
    pub link: BandLink,
    /// The index of the turn in `SlotDecisions::plans_w`.
    turn: usize,
    /// Records with the same choice compete for one band or one user. A slot's choices are consecutive from 0.
    pub choice: usize,
    pub limit_w: f32,
    pub prior_score: f32,
    /// Whether the other links can still respond to it in a later turn, under simultaneous access.
    is_proposal: bool,
}

/// The decisions of one network in one slot.
#[derive(Default)]
pub struct SlotDecisions {
    /// `slot × network_count + network`, with slots counted from the start of the rollout.
    pub item: usize,
    pub records: Vec<DecisionRecord>,
    /// The actor's scaled inputs, `[record, input]`.
    pub features: Vec<f32>,
    pub choice_count: usize,
    /// `[turn, band, user]`: the plan after each turn.
    plans_w: Vec<f32>,
    /// Divided by their mean, so that a starved link's large weight does not dominate the other networks.
    weights: Vec<f32>,
    serving: Vec<f32>,
    /// Empty unless some record is a proposal.
    predicted_gains: Vec<f32>,
}

/// A record, with the slot that it belongs to.
pub type DecisionRow<'a> = (&'a SlotDecisions, &'a DecisionRecord);

impl SlotDecisions {
    pub fn new(item: usize) -> Self {
        Self { item, ..Self::default() }
    }

    /// Record the turn that `slot` has just applied.
    pub fn record_turn(&mut self, slot: &mut Slot, actor: &Actor, is_last_pass: bool) {
        let (config, state, scratch) = (slot.state.config, &slot.state, &mut *slot.scratch);
        let is_proposal = !is_last_pass && config.constraints.access == Access::Simultaneous;
        if self.records.is_empty() {
            if is_proposal {
                self.predicted_gains = scratch.features.reports.predicted_gains.clone();
            }
            self.serving = state.topology.serving().to_vec();
            self.weights = (0..config.user_count).map(|user| state.get_weight(user)).collect();
            let backlogged_count = self.weights.iter().filter(|&&weight| weight > 0.0).count();
            let mean = self.weights.iter().sum::<f32>() / backlogged_count as f32;
            self.weights.iter_mut().for_each(|weight| *weight /= mean);
        }
        let (turn, first) = (self.plans_w.len() / config.power_count(), self.records.len());
        self.plans_w.extend_from_slice(&scratch.plan.power_w[..config.power_count()]);
        self.features.resize((first + scratch.links.len()) * config.input_count(), 0.0);
        // The winners have been applied, so their buffer can map the turn's choices to consecutive indices.
        scratch.choices.iter().for_each(|&choice| scratch.winners[choice] = usize::MAX);
        for (row, (&link, &choice)) in (first..).zip(scratch.links.iter().zip(&scratch.choices)) {
            let choice = &mut scratch.winners[choice];
            if *choice == usize::MAX {
                (*choice, self.choice_count) = (self.choice_count, self.choice_count + 1);
            }
            let (input, features) = (link.get_state(state), &mut self.features[row * config.input_count()..]);
            dispatch!(get_level(), simd => actor.scaling.scale_state(simd, input.state, input.levels, features));
            let (limit_w, prior_score) = (input.levels.limit_w, actor.compute_prior_score(input.state));
            self.records.push(DecisionRecord {
                link,
                turn,
                choice: *choice,
                limit_w,
                prior_score,
                is_proposal,
            });
        }
    }
}

/// Fill `out[row, k]` with the band's weighted sum rate when the row's link transmits `candidates_w[row, k]`,
/// minus that when it is silent. Other links keep the plan of that turn, and `gains` are the true ones.
pub fn compute_counterfactual_rewards(
    config: &SimulatorConfig,
    rows: &[DecisionRow],
    gains: &StridedItems<f32>,
    candidates_w: &[f32],
    out: &mut [f32],
) -> Result<()> {
    let Some(count) = candidates_w.len().checked_div(rows.len()) else { return Ok(()) };
    let row_ns = 60.0 + 0.6 * (config.user_count.min(8 * config.station_count) * (count + 2)) as f64;
    fill_in_parallel(out, count, row_ns, 1, |first, out, _| {
        let (rows, candidates_w) = (&rows[first..][..out.len() / count], &candidates_w[first * count..]);
        dispatch!(get_level(), simd => fill_rewards(simd, config, rows, gains, candidates_w, out))
    })
}

#[inline(always)]
fn fill_rewards<S: Simd>(
    simd: S,
    config: &SimulatorConfig,
    rows: &[DecisionRow],
    gains: &StridedItems<f32>,
    candidates_w: &[f32],
    out: &mut [f32],
) -> Result<()> {
    let (user_count, count) = (config.user_count, out.len() / rows.len());
    let (mut gains, mut topology) = (gains.reader(), LinkTopology::new(config.station_count, user_count));
    let (mut evaluator, mut predictor) = (CounterfactualEvaluator::new(), CounterfactualEvaluator::new());
    // The last of `powers_w` stays zero, as the baseline.
    let [mut powers_w, mut sums, mut swapped_sums, mut predicted_sums, mut predicted_swapped_sums] =
        std::array::from_fn(|_| vec![0.0; count + 1]);
    let mut outputs = out.chunks_exact_mut(count).zip(candidates_w.chunks_exact(count));
    let get_key = |(slot, record): &DecisionRow| (slot.item, record.turn, record.link.band);
    for group in rows.chunk_by(|a, b| get_key(a) == get_key(b)) {
        let ((slot, first_record), (item, turn, band)) = (group[0], get_key(&group[0]));
        topology.set_serving(&slot.serving);
        let values = gains.get_padded(item * config.band_count + band);
        let true_band = BandState {
            gains: GainMatrix::new(simd, values, user_count, Some(&topology)),
            power_w: &slot.plans_w[(turn * config.band_count + band) * user_count..][..user_count],
            noise_w: &config.noise_w,
            weights: &slot.weights,
            rate_model: config.rate_model,
        };
        let predicted = slot.predicted_gains.get(band * config.path_count()..).unwrap_or_default();
        let predicted_band = BandState { gains: true_band.gains.with_values(predicted), ..true_band };
        evaluator.load_band(&true_band)?;
        if first_record.is_proposal {
            predictor.load_band(&predicted_band)?;
        }
        for ((_, record), (out, candidates_w)) in group.iter().zip(&mut outputs) {
            let link = record.link.user;
            let mut cell =
                topology.iter_users(topology.get_station(link)).filter(|_| config.constraints.is_scheduled());
            let replaced_link = cell.find(|&user| true_band.power_w[user] > 0.0).unwrap_or(link);
            let deviation = Deviation { link, replaced_link, silenced_link: None };
            powers_w[..count].copy_from_slice(candidates_w);
            evaluator.compute_sum_rates(&true_band, deviation, &powers_w, &mut sums);
            if record.is_proposal {
                // Under unilateral credit a link never learns to take over from a neighbour, because both
                // lose until the neighbour stops. So a proposal is evaluated with its strongest interferer
                // silenced, wherever that is the interferer's better response on the predicted gains.
                let silenced_link = predictor.find_strongest_interferer(&predicted_band, link);
                let swap = Deviation { silenced_link, ..deviation };
                predictor.compute_sum_rates(&predicted_band, deviation, &powers_w, &mut predicted_sums);
                predictor.compute_sum_rates(&predicted_band, swap, &powers_w, &mut predicted_swapped_sums);
                evaluator.compute_sum_rates(&true_band, swap, &powers_w, &mut swapped_sums);
                for k in (0..=count).filter(|&k| predicted_swapped_sums[k] > predicted_sums[k]) {
                    sums[k] = swapped_sums[k];
                }
            }
            out.iter_mut().zip(&sums).for_each(|(reward, sum)| *reward = sum - sums[count]);
        }
    }
    Ok(())
}
