//! Device-to-device (D2D) pairs in a square, with the short-range line-of-sight path loss of ITU-R P.1411.

use std::f64::consts::{PI, SQRT_2, TAU};

use super::model::{DropState, PropagationModel};
use crate::channel::topology::cell_layout::{CellLayout, MAX_PLACEMENT_ATTEMPTS};
use crate::channel::topology::geometry::{Point, add, compute_squared_distance, from_polar};
use crate::random::{DropId, Subject};
use crate::units::{SPEED_OF_LIGHT_M_PER_S, convert_db_to_linear};

const ANTENNA_HEIGHT_M: f64 = 1.5;
/// The recommendation's median loss exceeds its lower bound by this much.
const MEDIAN_OFFSET_DB: f64 = 6.0;
/// The antenna gain between a transmitter and its own receiver.
const DIRECT_GAIN_DB: f64 = 2.5;
/// The minimum distance between a receiver and the transmitter of another pair.
const MIN_INTERFERER_DISTANCE_M: f64 = 1.0;

pub struct D2dModel {
    pub pair_count: usize,
    pub side_m: f64,
    /// The range of distances between a receiver and its own transmitter.
    pub min_distance_m: f64,
    pub max_distance_m: f64,
    pub carrier_hz: f64,
    pub shadowing_db: f64,
    pub decorrelation_m: f64,
}

impl D2dModel {
    /// Whether the receiver of `pair` is inside the square, and not too near another transmitter.
    fn is_valid_position(&self, transmitters_m: &[Point], pair: usize, receiver_m: Point) -> bool {
        let is_clear = |(tx, &transmitter_m): (usize, &Point)| {
            tx == pair
                || compute_squared_distance(transmitter_m, receiver_m) >= MIN_INTERFERER_DISTANCE_M.powi(2)
        };
        receiver_m.iter().all(|coordinate| (0.0..=self.side_m).contains(coordinate))
            && transmitters_m.iter().enumerate().all(is_clear)
    }
}

impl PropagationModel for D2dModel {
    fn cell_layout(&self) -> Option<&CellLayout> {
        None
    }

    fn station_count(&self) -> usize {
        self.pair_count
    }

    fn user_count(&self) -> usize {
        self.pair_count
    }

    fn gain_cost_ns(&self) -> f64 {
        10.0
    }

    fn sample_drop(&self, drop: DropId) -> DropState {
        let mut uniform = drop.create_uniform_sampler(Subject::Positions);
        let transmitters_m: Vec<_> =
            (0..self.pair_count).map(|_| [uniform() * self.side_m, uniform() * self.side_m]).collect();
        // No distance within the square exceeds its diagonal.
        let range_m = self.max_distance_m.min(self.side_m * SQRT_2) - self.min_distance_m;
        let mut users_m = transmitters_m.clone();
        for (pair, receiver_m) in users_m.iter_mut().enumerate() {
            for _ in 0..MAX_PLACEMENT_ATTEMPTS {
                let offset_m = from_polar(self.min_distance_m + uniform() * range_m, uniform() * TAU);
                *receiver_m = add(transmitters_m[pair], offset_m);
                if self.is_valid_position(&transmitters_m, pair, *receiver_m) {
                    break;
                }
            }
        }
        let shadowing = drop.sample_normals(Subject::Shadowing, 0, self.path_count());
        DropState { users_m, shadowing, transmitters_m, ..DropState::default() }
    }

    /// The path loss grows by 20 dB per decade up to the breakpoint, and by 40 dB per decade beyond it.
    fn compute_gains(&self, state: &DropState, gains: &mut [f64]) {
        let wavelength_m = SPEED_OF_LIGHT_M_PER_S / self.carrier_hz;
        let breakpoint_m = 4.0 * ANTENNA_HEIGHT_M.powi(2) / wavelength_m;
        let breakpoint_gain = (wavelength_m.powi(2) / (8.0 * PI * ANTENNA_HEIGHT_M.powi(2))).powi(2)
            * convert_db_to_linear(-MEDIAN_OFFSET_DB);
        let rows = gains.chunks_mut(self.pair_count).zip(state.shadowing.chunks(self.pair_count));
        for (tx, (row, shadowing)) in rows.enumerate() {
            for (rx, (gain, &normal)) in row.iter_mut().zip(shadowing).enumerate() {
                let (min_distance_m, antenna_db) = if tx == rx {
                    (self.min_distance_m, DIRECT_GAIN_DB)
                } else {
                    (MIN_INTERFERER_DISTANCE_M, 0.0)
                };
                let squared_distance = compute_squared_distance(state.transmitters_m[tx], state.users_m[rx]);
                let squared_ratio = breakpoint_m.powi(2) / squared_distance.max(min_distance_m.powi(2));
                let path_gain = breakpoint_gain * squared_ratio * squared_ratio.min(1.0);
                *gain = path_gain * convert_db_to_linear(antenna_db + self.shadowing_db * f64::from(normal));
            }
        }
    }

    fn get_decorrelation_m(&self, _: &DropState, _: usize, _: usize) -> f64 {
        self.decorrelation_m
    }

    fn resolve_move(&self, state: &DropState, pair: usize, target_m: Point) -> Option<Point> {
        let distance_m = compute_squared_distance(state.transmitters_m[pair], target_m).sqrt();
        let is_in_range = (self.min_distance_m..=self.max_distance_m).contains(&distance_m);
        (is_in_range && self.is_valid_position(&state.transmitters_m, pair, target_m)).then_some(target_m)
    }
}
