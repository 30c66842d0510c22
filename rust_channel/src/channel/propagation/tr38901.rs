//! The large-scale formulas of 3GPP TR 38.901 for urban micro (UMi street canyon) and urban macro (UMa).
//!
//! LOS is line of sight, NLOS its absence, and O2I is outdoor-to-indoor.

use std::f64::consts::TAU;

use crate::units::{SPEED_OF_LIGHT_M_PER_S, convert_db_to_linear, convert_linear_to_db};

const GROUND_USER_HEIGHT_M: f64 = 1.5;
const FLOOR_HEIGHT_M: f64 = 3.0;
/// The effective environment height h_E, except on some UMa paths to users above 13 m.
pub const DEFAULT_ENVIRONMENT_HEIGHT_M: f64 = 1.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Scenario {
    Umi,
    Uma,
}

/// A user's height and indoor state.
#[derive(Clone, Copy, Default)]
pub struct UserEnvironment {
    pub height_m: f64,
    pub is_indoor: bool,
    /// d_2D-in: the horizontal distance that each of the user's paths runs indoors.
    pub indoor_distance_m: f64,
    /// The O2I loss: the wall, the indoor distance, and a normal random term.
    pub penetration_loss_db: f64,
}

impl UserEnvironment {
    /// Sample an environment. Half of the buildings follow the low-loss O2I model, and half the high-loss one.
    pub fn sample(uniform: &mut impl FnMut() -> f64, indoor_fraction: f64, carrier_hz: f64) -> Self {
        // Every user consumes eight samples, so that `indoor_fraction` does not shift those of later users.
        let [indoor, building, floor, depth_a, depth_b, wall, radius, angle] = [(); 8].map(|()| uniform());
        if indoor >= indoor_fraction {
            return Self { height_m: GROUND_USER_HEIGHT_M, ..Self::default() };
        }
        let floor_count = 4.0 + (5.0 * building).floor();
        let indoor_distance_m = 25.0 * depth_a.min(depth_b);
        let [glass, irr_glass, concrete] = [(2.0, 0.2), (23.0, 0.3), (5.0, 4.0)]
            .map(|(base_db, db_per_ghz)| convert_db_to_linear(-(base_db + db_per_ghz * (carrier_hz / 1e9))));
        let (transmittance, std_db) = match wall < 0.5 {
            true => (0.3 * glass + 0.7 * concrete, 4.4),
            false => (0.7 * irr_glass + 0.3 * concrete, 6.5),
        };
        let wall_loss_db = 5.0 - convert_linear_to_db(transmittance);
        let normal = (-2.0 * radius.ln()).sqrt() * (TAU * angle).cos();
        Self {
            height_m: GROUND_USER_HEIGHT_M + FLOOR_HEIGHT_M * (floor_count * floor).floor(),
            is_indoor: true,
            indoor_distance_m,
            penetration_loss_db: wall_loss_db + 0.5 * indoor_distance_m + std_db * normal,
        }
    }
}

/// The uniform samples of one path. They stay fixed as its user moves, so LOS changes at a fixed distance.
#[derive(Clone, Copy)]
pub struct PathSamples {
    pub los: f32,
    pub environment_height: f32,
}

/// The inputs of the path loss between a site and a user, other than the station's height.
pub struct LinkGeometry {
    pub distance_2d_m: f64,
    pub user_height_m: f64,
    pub environment_height_m: f64,
    pub is_los: bool,
}

pub struct ShadowingParameters {
    pub std_db: f64,
    pub decorrelation_m: f64,
}

impl Scenario {
    /// Return C(d_2D, h_UT), by which the height of a UMa user raises its LOS probability.
    fn compute_height_factor(self, distance_2d_m: f64, user_height_m: f64) -> f64 {
        if self == Self::Umi || user_height_m <= 13.0 || distance_2d_m <= 18.0 {
            return 0.0;
        }
        let excess = (user_height_m - 13.0) / 10.0;
        excess * excess.sqrt() * 1.25 * (distance_2d_m / 100.0).powi(3) * (-distance_2d_m / 150.0).exp()
    }

    /// Return the LOS probability of a path whose outdoor part is `distance_2d_m` long.
    pub fn compute_los_probability(self, distance_2d_m: f64, user_height_m: f64) -> f64 {
        if distance_2d_m <= 18.0 {
            return 1.0;
        }
        let (ratio, decay_m) = (18.0 / distance_2d_m, if self == Self::Umi { 36.0 } else { 63.0 });
        (ratio + (1.0 - ratio) * (-distance_2d_m / decay_m).exp())
            * (1.0 + self.compute_height_factor(distance_2d_m, user_height_m))
    }

    /// Map a `uniform` sample to h_E: 1 m with probability 1 / (1 + C), else one of 12, 15, …, h_UT − 1.5.
    pub fn sample_environment_height_m(self, distance_2d_m: f64, user_height_m: f64, uniform: f64) -> f64 {
        let threshold = 1.0 / (1.0 + self.compute_height_factor(distance_2d_m, user_height_m));
        if uniform <= threshold {
            return DEFAULT_ENVIRONMENT_HEIGHT_M;
        }
        let choice_count = ((user_height_m - 13.5) / FLOOR_HEIGHT_M).round() + 1.0;
        let choice = (choice_count * (uniform - threshold) / (1.0 - threshold)).floor();
        12.0 + FLOOR_HEIGHT_M * choice.min(choice_count - 1.0)
    }

    /// Return the path loss from a station at height `h_bs`. `log_ghz` is log10 of the carrier in GHz.
    pub fn compute_path_loss_db(self, link: &LinkGeometry, h_bs: f64, carrier_hz: f64, log_ghz: f64) -> f64 {
        let &LinkGeometry { distance_2d_m, user_height_m: h_ut, environment_height_m: h_e, is_los } = link;
        // A real station may be lower than h_E, where the breakpoint distance would be negative.
        let h_e = if h_e < h_bs { h_e } else { DEFAULT_ENVIRONMENT_HEIGHT_M };
        let breakpoint_m = 4.0 * (h_bs - h_e) * (h_ut - h_e) * carrier_hz / SPEED_OF_LIGHT_M_PER_S;
        let compute_log_3d = |distance_m: f64| (distance_m.powi(2) + (h_bs - h_ut).powi(2)).log10() / 2.0;
        let log_3d = compute_log_3d(distance_2d_m);
        let (intercept_db, slope_db, nlos_db) = match self {
            Self::Umi => (32.4, 21.0, 22.4 + 35.3 * log_3d + 21.3 * log_ghz - 0.3 * (h_ut - 1.5)),
            Self::Uma => (28.0, 22.0, 13.54 + 39.08 * log_3d + 20.0 * log_ghz - 0.6 * (h_ut - 1.5)),
        };
        let mut los_db = intercept_db + slope_db * log_3d + 20.0 * log_ghz;
        if distance_2d_m > breakpoint_m {
            los_db += (40.0 - slope_db) * (log_3d - compute_log_3d(breakpoint_m));
        }
        if is_los { los_db } else { los_db.max(nlos_db) }
    }

    pub fn get_shadowing(self, is_indoor: bool, is_los: bool) -> ShadowingParameters {
        let (std_db, decorrelation_m) = match (self, is_indoor, is_los) {
            (_, true, _) => (7.0, 7.0),
            (Self::Umi, false, true) => (4.0, 10.0),
            (Self::Umi, false, false) => (7.82, 13.0),
            (Self::Uma, false, true) => (4.0, 37.0),
            (Self::Uma, false, false) => (6.0, 50.0),
        };
        ShadowingParameters { std_db, decorrelation_m }
    }
}
