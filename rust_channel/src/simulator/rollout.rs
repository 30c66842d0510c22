//! The closed loop of a batch of networks over many slots.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, PoisonError};

use ndarray::{ArrayViewMut2, Axis};

use super::decision_log::SlotDecisions;
use super::engine::Simulator;
use super::slot::Slot;
use crate::actor::inference::Actor;
use crate::error::Result;
use crate::runtime::array::{ItemReader, StridedArray, StridedItems};
use crate::runtime::threads::InterruptChecker;

/// The work between two checks for an interrupt.
const SEGMENT_NS: f64 = 30e6;

/// The channels of a rollout.
pub struct ChannelTrace<'a> {
    pub slot_count: usize,
    /// The argument behind `gains`, for error messages.
    pub gain_array: &'a StridedArray<'a, f32>,
    /// Items `[station, user]`, indexed by `[slot, network, band]`.
    pub gains: StridedItems<'a, f32>,
    /// Items `[user]`, indexed by `[slot, network]`. None keeps the current association.
    pub serving: Option<StridedItems<'a, f32>>,
}

/// The source of the powers.
pub enum PowerControl<'a> {
    /// Items `[band, user]`, indexed by `[slot, network]`.
    Given(StridedItems<'a, f32>),
    /// The baseline scheduler, with the watts on each band `[network, station]`.
    Baseline(&'a [f32]),
    Actor(&'a Actor),
    /// An actor that gets a soft update of `tau` toward `target` after every slot.
    SoftUpdated {
        actor: &'a mut Actor,
        target: &'a Actor,
        tau: f32,
    },
}

/// The outputs of a rollout, each `[slot, network, ...]`. An empty one is skipped.
#[derive(Default)]
pub struct RolloutBuffers<'a> {
    pub se: &'a mut [f32],
    pub power_w: &'a mut [f32],
    /// The weights and the observations on which each slot was decided.
    pub weights: &'a mut [f32],
    pub observations: &'a mut [f32],
    /// An actor's decisions, in arbitrary order.
    pub decisions: Option<&'a Mutex<Vec<SlotDecisions>>>,
}

/// The inputs and outputs of one task's networks in one segment.
struct TaskContext<'a> {
    first_network: usize,
    gains: ItemReader<'a, f32>,
    serving: Option<ItemReader<'a, f32>>,
    given_power_w: Option<ItemReader<'a, f32>>,
    /// The arrays of `RolloutBuffers` in order, with a row for each slot.
    outputs: [ArrayViewMut2<'a, f32>; 4],
}

impl Simulator {
    /// Simulate all slots of `trace` with the powers of `control`, and fill `buffers`.
    pub fn run_rollout(
        &mut self,
        trace: &ChannelTrace,
        mut control: PowerControl,
        buffers: RolloutBuffers,
    ) -> Result<()> {
        let (network_count, slot_count) = (self.network_count(), trace.slot_count);
        let mut slot_ns = self.estimate_slot_ns();
        if let Some(actor) = control.actor() {
            actor.validate_network(&self.config.observation.inputs, self.config.user_count)?;
            slot_ns += self.estimate_decision_ns(actor);
        }
        let mut remaining =
            [buffers.se, buffers.power_w, buffers.weights, buffers.observations].map(|array| {
                ArrayViewMut2::from_shape((slot_count, array.len() / slot_count.max(1)), array).ok()
            });
        let segment_len = match control {
            PowerControl::SoftUpdated { .. } => 1,
            _ => (SEGMENT_NS / (slot_ns * network_count as f64)) as usize + 1,
        };
        let stop = AtomicBool::new(false);
        let mut interrupt = InterruptChecker::new(&stop);
        for first_slot in (0..slot_count).step_by(segment_len) {
            if first_slot > 0 {
                interrupt.check()?;
            }
            let len = segment_len.min(slot_count - first_slot);
            let mut segment = remaining.each_mut().map(|array| Some(split_off(array, Axis(0), len)));
            let widths =
                segment.each_ref().map(|array| array.as_ref().map_or(0, |a| a.ncols() / network_count));
            let create_context = |networks: Range<usize>| TaskContext {
                first_network: networks.start,
                gains: trace.gains.reader(),
                serving: trace.serving.as_ref().map(StridedItems::reader),
                given_power_w: if let PowerControl::Given(items) = &control {
                    Some(items.reader())
                } else {
                    None
                },
                outputs: std::array::from_fn(|k| {
                    split_off(&mut segment[k], Axis(1), networks.len() * widths[k]).reborrow()
                }),
            };
            self.visit_networks(slot_ns * len as f64, create_context, |slot, context| {
                for row in 0..len {
                    let item = (first_slot + row) * network_count + slot.state.network;
                    let mut decisions = buffers.decisions.map(|_| SlotDecisions::new(item));
                    if !context.run_slot(slot, item, row, &control, decisions.as_mut()) {
                        return Err(trace.gain_array.diagnose_invalid_value());
                    }
                    if let Some(log) = buffers.decisions {
                        log.lock().unwrap_or_else(PoisonError::into_inner).extend(decisions);
                    }
                }
                Ok(())
            })?;
            if let PowerControl::SoftUpdated { actor, target, tau } = &mut control {
                actor.soft_update(target, *tau)?;
            }
        }
        Ok(())
    }

    /// With zero delay, measure the coming slot, which is the first of `trace`.
    pub fn measure_ahead(&mut self, trace: &ChannelTrace) -> Result<()> {
        let measure = |slot: &mut Slot, gains: &mut ItemReader<f32>| {
            slot.measure_ahead(gains, slot.state.network)
                .ok_or_else(|| trace.gain_array.diagnose_invalid_value())
        };
        self.visit_networks(self.estimate_slot_ns(), |_| trace.gains.reader(), measure)
    }
}

impl PowerControl<'_> {
    fn actor(&self) -> Option<&Actor> {
        match self {
            Self::Actor(actor) => Some(actor),
            Self::SoftUpdated { actor, .. } => Some(actor),
            _ => None,
        }
    }
}

/// Remove the first `len` rows or columns of `array`, and return them.
fn split_off<'a>(
    array: &mut Option<ArrayViewMut2<'a, f32>>,
    axis: Axis,
    len: usize,
) -> ArrayViewMut2<'a, f32> {
    let (head, tail) = array.take().expect("outputs hold whole slots").split_at(axis, len);
    *array = Some(tail);
    head
}

impl TaskContext<'_> {
    /// Simulate `item` of the trace, and write `row` of the outputs. Return false if a gain is invalid.
    fn run_slot(
        &mut self,
        slot: &mut Slot,
        item: usize,
        row: usize,
        control: &PowerControl,
        decisions: Option<&mut SlotDecisions>,
    ) -> bool {
        let (config, index) = (slot.state.config, slot.state.network - self.first_network);
        if let Some(serving) = &mut self.serving {
            slot.state.set_serving(serving.get(item));
        }
        if !slot.state.clock.is_measured && !slot.measure_ahead(&mut self.gains, item) {
            return false;
        }
        if let Some(actor) = control.actor() {
            slot.decide_powers(actor, decisions);
        } else if let Some(power_w) = &mut self.given_power_w {
            slot.planned_power_w().copy_from_slice(power_w.get(item));
        } else if let PowerControl::Baseline(limits_w) = control {
            slot.plan_baseline(limits_w);
        }
        let [se, power_w, weights, observations] =
            self.outputs.each_mut().map(|array| array.row_mut(row).into_slice().unwrap_or_default());
        for (user, weight) in
            weights.iter_mut().skip(index * config.user_count).take(config.user_count).enumerate()
        {
            *weight = slot.state.get_weight(user);
        }
        write_block(slot.state.observations, observations, index);
        let is_valid = slot.transmit(&mut self.gains, item);
        write_block(slot.state.last_power_w, power_w, index);
        write_block(&slot.scratch.se[..config.user_count], se, index);
        is_valid
    }
}

/// Copy `values` to block `index` of an output's `row`, unless that output is skipped.
#[inline(always)]
fn write_block(values: &[f32], row: &mut [f32], index: usize) {
    if !row.is_empty() {
        row[index * values.len()..][..values.len()].copy_from_slice(values);
    }
}
