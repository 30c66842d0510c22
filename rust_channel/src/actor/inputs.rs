//! The catalogue of the inputs that an actor can take. Saved policies store their names.

use std::str::FromStr;

use crate::error::{Error, Result};

pub const MAX_INTERFERERS: usize = 64;

/// The range of an input's values, which determines how they are scaled.
#[derive(Clone, Copy, PartialEq)]
pub enum InputKind {
    /// A received power, or a gain that is multiplied by the power limit. It spans decades.
    Watts,
    /// Dimensionless, or a transmit power that is divided by the power limit. It spans decades.
    Ratio,
    /// In bit/s/Hz.
    Rate,
    /// A difference of rates.
    Signed,
    /// From 0 to about 1.
    Plain,
}

impl InputKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Watts => "watts",
            Self::Ratio => "ratio",
            Self::Rate => "rate",
            Self::Signed => "signed",
            Self::Plain => "plain",
        }
    }
}

/// Declare the inputs that are computed from users' reports, each with its name and kind.
macro_rules! define_reported_inputs {
    ($($variant:ident $name:literal $kind:ident,)*) => {
        /// Rates are predicted under the other links' planned powers. Losses are those of the reporting users,
        /// relative to this link being silent, times their weights divided by this link's.
        #[derive(Clone, Copy, PartialEq)]
        pub enum ReportedInput { $($variant,)* }

        pub const REPORTED_INPUTS: &[(ReportedInput, &str, InputKind)] = &[$((ReportedInput::$variant, $name, InputKind::$kind),)*];
    };
}

define_reported_inputs! {
    MeanSignal "mean_signal_w" Watts,
    MeanInterference "mean_interference_w" Watts,
    PredictedSignal "predicted_signal_w" Watts,
    PredictedInterference "predicted_interference_w" Watts,
    OwnRate "own_rate" Rate,
    ClearedRate "cleared_rate" Rate,
    Price "price" Ratio,
    PlannedLoss "loss_now" Rate,
    LossAtLimit "loss_at_p_max" Rate,
    LargestLoss "largest_loss_at_p_max" Rate,
    BlockedRate "blocked_rate" Rate,
    LargestBlockedRate "largest_blocked_rate" Rate,
    LargestRivalRate "largest_rival_rate" Rate,
    LossAtTenth "loss_at_tenth" Rate,
    LossAtHundredth "loss_at_hundredth" Rate,
    NetRate "net_rate" Signed,
    NetRateAtTenth "net_rate_at_tenth" Signed,
    NetRateAtHundredth "net_rate_at_hundredth" Signed,
    StrongestInterference "loudest_w" Watts,
    SinrOverCap "sinr_over_cap" Ratio,
    Uncertainty "uncertainty" Plain,
    PlannedPower "intended_w" Ratio,
    Selected "chosen" Plain,
    ShareOfBestUser "share_of_best_user" Ratio,
    ShareOfBestBand "share_of_best_band" Ratio,
    Progress "progress" Plain,
}

/// The length of the prefix of `REPORTED_INPUTS` that the default inputs include.
const DEFAULT_REPORTED_COUNT: usize = 13;

#[derive(Clone, Copy, PartialEq)]
pub enum ActorInput {
    /// The first four variants are eq. 14. Interferers are ranked from 0.
    Power,
    Direct,
    Interference,
    Interferer(usize),
    Weight,
    /// Full power on this band.
    Limit,
    Noise,
    Reported(ReportedInput),
}

const LOCAL_INPUTS: [(ActorInput, &str, InputKind); 6] = [
    (ActorInput::Power, "power_w", InputKind::Ratio),
    (ActorInput::Direct, "direct_gain", InputKind::Watts),
    (ActorInput::Interference, "interference_w", InputKind::Watts),
    (ActorInput::Weight, "weight", InputKind::Ratio),
    (ActorInput::Limit, "limit_w", InputKind::Ratio),
    (ActorInput::Noise, "noise_w", InputKind::Watts),
];

impl ActorInput {
    /// Iterate over every input except the ranked interferers, with its name and kind.
    pub fn iter_catalogue() -> impl Iterator<Item = (Self, &'static str, InputKind)> {
        LOCAL_INPUTS
            .into_iter()
            .chain(REPORTED_INPUTS.iter().map(|&(input, name, kind)| (Self::Reported(input), name, kind)))
    }

    /// List the default inputs: eq. 14, then the weight if it varies, then the default reported inputs.
    pub fn list_defaults(interferer_count: usize, is_weighted: bool, has_reports: bool) -> Vec<Self> {
        let mut inputs = vec![Self::Power, Self::Direct, Self::Interference];
        inputs.extend((0..interferer_count).map(Self::Interferer));
        if is_weighted {
            inputs.push(Self::Weight);
        }
        if has_reports {
            inputs.extend(
                REPORTED_INPUTS[..DEFAULT_REPORTED_COUNT].iter().map(|entry| Self::Reported(entry.0)),
            );
        }
        inputs
    }

    fn find_entry(self) -> Option<(Self, &'static str, InputKind)> {
        Self::iter_catalogue().find(|entry| entry.0 == self)
    }

    pub fn name(self) -> String {
        match self {
            Self::Interferer(rank) => format!("interferer_{}_w", rank + 1),
            _ => self.find_entry().map_or("", |entry| entry.1).to_string(),
        }
    }

    pub fn kind(self) -> InputKind {
        self.find_entry().map_or(InputKind::Watts, |entry| entry.2)
    }

    /// The input is multiplied by the power limit to this exponent before it is scaled.
    pub fn limit_exponent(self) -> i32 {
        match self {
            Self::Power | Self::Limit | Self::Reported(ReportedInput::PlannedPower) => -1,
            Self::Direct => 1,
            _ => 0,
        }
    }

    /// Whether it is a link's scheduling metric divided by the best among its competitors.
    pub fn is_metric_ratio(self) -> bool {
        matches!(self, Self::Reported(ReportedInput::ShareOfBestUser | ReportedInput::ShareOfBestBand))
    }

    /// A scale-invariant actor divides a received power by the noise plus this interference.
    pub fn reference(self) -> Self {
        match self {
            Self::Direct | Self::Interferer(_) => Self::Interference,
            Self::Reported(ReportedInput::MeanSignal) => Self::Reported(ReportedInput::MeanInterference),
            _ => Self::Reported(ReportedInput::PredictedInterference),
        }
    }
}

impl FromStr for ActorInput {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let ranked = || (0..MAX_INTERFERERS).map(Self::Interferer).find(|input| input.name() == name);
        let listed = Self::iter_catalogue().find(|entry| entry.1 == name).map(|entry| entry.0);
        listed.or_else(ranked).ok_or_else(|| {
            crate::invalid_argument!("unknown input {name:?}; input_catalogue() lists the valid names")
        })
    }
}
