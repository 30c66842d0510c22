//! The parameters that all networks of a batch share.

use super::traffic::Traffic;
use super::weight_rule::WeightRule;
use crate::actor::inputs::ActorInput;
use crate::link::{PowerConstraints, RateModel};
use crate::random::{Purpose, RandomKey, Subject};

/// The number of past gains from which a gain is predicted.
pub const TAP_COUNT: usize = 4;

pub struct SimulatorConfig {
    pub user_count: usize,
    pub station_count: usize,
    pub band_count: usize,
    pub constraints: PowerConstraints,
    /// `[station]`
    pub p_max_w: Vec<f32>,
    /// `[station]`: full power on one band.
    pub band_limits_w: Vec<f32>,
    /// `[user]`, padded with ones so that vectors load whole.
    pub noise_w: Vec<f32>,
    pub rate_model: RateModel<f32>,
    pub weight_rule: WeightRule,
    /// None means full buffers.
    pub traffic: Option<Traffic>,
    pub measurement: MeasurementConfig,
    pub observation: ObservationConfig,
    pub random: RandomStreamConfig,
}

impl SimulatorConfig {
    /// The number of gains on one band.
    #[inline(always)]
    pub fn path_count(&self) -> usize {
        self.station_count * self.user_count
    }

    /// The number of powers in one slot.
    #[inline(always)]
    pub fn power_count(&self) -> usize {
        self.band_count * self.user_count
    }

    /// The length of one link's observation.
    #[inline(always)]
    pub fn input_count(&self) -> usize {
        self.observation.inputs.len()
    }
}

/// How the gains that stations know differ from the true gains.
pub struct MeasurementConfig {
    /// With 0, stations measure a slot before they decide it.
    pub delay_slots: usize,
    pub error_db: f32,
    pub step_db: f32,
    pub history_mode: GainHistoryMode,
}

/// What is stored of the measured gains, beyond the entries of eq. 14.
#[derive(Clone, Copy, PartialEq)]
pub enum GainHistoryMode {
    Disabled,
    Latest,
    /// Also running means, to predict with the given correlation between slots.
    FixedPrediction(f32),
    /// Also running means and earlier gains, to predict by regression.
    LearnedPrediction,
}

impl MeasurementConfig {
    pub fn is_exact(&self) -> bool {
        self.error_db == 0.0 && self.step_db == 0.0
    }

    pub fn has_prediction(&self) -> bool {
        matches!(self.history_mode, GainHistoryMode::FixedPrediction(_) | GainHistoryMode::LearnedPrediction)
    }

    /// The number of measurements that have been taken when the first becomes known.
    pub fn lag(&self) -> usize {
        self.delay_slots.max(1)
    }

    /// The number of slots of gains to store: those still delayed, and the regressors of the latest known.
    pub fn history_len(&self) -> usize {
        match self.history_mode {
            GainHistoryMode::Disabled => 0,
            GainHistoryMode::LearnedPrediction if self.delay_slots > 0 => {
                2 * self.delay_slots + TAP_COUNT - 1
            }
            _ => self.lag(),
        }
    }
}

/// An actor's inputs, and the order in which stations decide.
pub struct ObservationConfig {
    pub inputs: Vec<ActorInput>,
    /// The number of ranked interferers in `inputs`: c in eq. 14.
    pub interferer_count: usize,
    /// Whether any of `inputs` is computed from users' reports.
    pub has_reports: bool,
    /// The maximum number of other stations that receive a user's report. A tie for last excludes both.
    pub neighbour_count: usize,
    pub turn_count: usize,
    pub pass_count: usize,
    /// The fraction of full power that is planned before the first turn. None plans the last slot's powers.
    pub start_fraction: Option<f32>,
}

/// Selects the random streams of file arrivals and measurement errors.
pub struct RandomStreamConfig {
    pub seed: u64,
    pub purpose: Purpose,
    pub first_drop: u64,
}

impl RandomStreamConfig {
    /// Return the key of one network of the batch. Its streams are indexed by slot.
    pub fn derive_key(&self, network: usize, subject: Subject) -> RandomKey {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let drop = self.first_drop + network as u64;
        RandomKey::new(self.seed.wrapping_add(drop.wrapping_mul(GOLDEN_RATIO)), self.purpose, subject)
    }
}
