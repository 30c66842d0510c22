//! Log-distance (power-law) path loss with log-normal shadowing.

use std::f64::consts::LOG10_2;

use fearless_simd::{dispatch, prelude::*};

use super::antenna::compute_horizontal_attenuation_db;
use super::model::{DropState, PropagationModel};
use crate::channel::topology::cell_layout::CellLayout;
use crate::channel::topology::geometry::{compute_squared_distance, subtract};
use crate::random::{DropId, Subject};
use crate::runtime::maths::log2;
use crate::runtime::simd::{get_level, load, store};
use crate::units::convert_db_to_linear;

/// Each vector has one value for each station.
pub struct LogDistanceModel {
    pub layout: CellLayout,
    pub loss_at_1km_db: Vec<f64>,
    pub loss_per_decade_db: Vec<f64>,
    /// The standard deviation of the shadowing.
    pub shadowing_db: Vec<f64>,
    pub decorrelation_m: f64,
}

impl LogDistanceModel {
    /// Fill `row[user]` with the gains from the station with `index`, which belongs to `site`.
    #[inline(always)]
    fn compute_row<S: Simd>(&self, simd: S, state: &DropState, site: usize, index: usize, row: &mut [f64]) {
        let station = &self.layout.stations[index];
        let (intercept_db, slope_db) = (self.loss_at_1km_db[index], self.loss_per_decade_db[index]);
        for (squared_km, &user_m) in row.iter_mut().zip(&state.users_m) {
            let squared_m = compute_squared_distance(station.position_m, user_m);
            *squared_km = squared_m.max(station.inner_radius_m.powi(2)) * 1e-6;
        }
        for offset in (0..row.len()).step_by(S::f64s::LEN) {
            let log10_km = log2::<f64, S>(simd, load(simd, row, offset, 1.0)) * (LOG10_2 / 2.0);
            store::<f64, S>(log10_km * slope_db + intercept_db, row, offset);
        }
        if let Some(boresight) = station.boresight {
            for (loss_db, &user_m) in row.iter_mut().zip(&state.users_m) {
                let [east, north] = subtract(user_m, station.position_m);
                *loss_db += compute_horizontal_attenuation_db(boresight, north.atan2(east));
            }
        }
        let (shadowing, std_db) = (&state.shadowing[site * row.len()..], self.shadowing_db[index]);
        for (loss_db, &normal) in row.iter_mut().zip(shadowing) {
            *loss_db = convert_db_to_linear(std_db * f64::from(normal) - *loss_db);
        }
    }
}

impl PropagationModel for LogDistanceModel {
    fn cell_layout(&self) -> Option<&CellLayout> {
        Some(&self.layout)
    }

    fn gain_cost_ns(&self) -> f64 {
        8.0
    }

    fn sample_drop(&self, drop: DropId) -> DropState {
        let shadowing = drop.sample_normals(Subject::Shadowing, 0, self.layout.site_path_count());
        DropState { users_m: self.layout.place_users(drop), shadowing, ..DropState::default() }
    }

    fn compute_gains(&self, state: &DropState, gains: &mut [f64]) {
        let mut rows = gains.chunks_mut(self.user_count());
        dispatch!(get_level(), simd => for (site, sectors) in self.layout.sites.iter().enumerate() {
            for (station, row) in sectors.clone().zip(&mut rows) {
                self.compute_row(simd, state, site, station, row);
            }
        });
    }

    fn get_decorrelation_m(&self, _: &DropState, _: usize, _: usize) -> f64 {
        self.decorrelation_m
    }
}
