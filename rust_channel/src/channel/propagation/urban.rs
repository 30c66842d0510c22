//! Sectorised urban networks: TR 38.901's formulas and antenna, applied to a cell layout.

use super::antenna::{compute_array_gain, compute_element_gain_db};
use super::model::{DropState, PropagationModel};
use super::tr38901::{DEFAULT_ENVIRONMENT_HEIGHT_M, LinkGeometry, PathSamples, Scenario, UserEnvironment};
use crate::channel::topology::cell_layout::CellLayout;
use crate::channel::topology::geometry::{ORIGIN, Point, compute_squared_distance};
use crate::ensure;
use crate::error::Result;
use crate::random::{DropId, Subject};
use crate::units::convert_db_to_linear;

#[derive(Clone, Copy, PartialEq)]
pub struct AntennaMount {
    height_m: f64,
    sin_tilt: f64,
}

impl AntennaMount {
    /// A positive `tilt_deg` is a downtilt.
    pub fn new(height_m: f64, tilt_deg: f64) -> Result<Self> {
        let min_m = DEFAULT_ENVIRONMENT_HEIGHT_M;
        ensure!(height_m > min_m, "height_m must be above {min_m}; got {height_m}");
        Ok(Self { height_m, sin_tilt: tilt_deg.to_radians().sin() })
    }
}

pub struct UrbanModel {
    pub scenario: Scenario,
    pub layout: CellLayout,
    /// `[station]`
    pub mounts: Vec<AntennaMount>,
    pub carrier_hz: f64,
    pub indoor_fraction: f64,
}

/// The terms of a gain that are equal for all sectors of a site with the same `mount`.
struct VerticalBeam {
    mount: AntennaMount,
    path_loss_db: f64,
    elevation: f64,
    array_gain: f64,
}

impl UrbanModel {
    /// Return the vector from the nearest image of `site` to `user`, and the geometry of that link.
    #[inline(always)]
    fn compute_geometry(&self, state: &DropState, site: usize, user: usize) -> (Point, LinkGeometry) {
        let Self { scenario, layout, .. } = self;
        let UserEnvironment { height_m, indoor_distance_m, .. } = state.environments[user];
        let (station, samples) =
            (layout.sites[site].start, state.path_samples[site * self.user_count() + user]);
        let offset_m = layout.compute_wrapped_offset(station, state.users_m[user]);
        let distance_2d_m =
            compute_squared_distance(offset_m, ORIGIN).sqrt().max(layout.stations[station].inner_radius_m);
        let environment_height_m =
            scenario.sample_environment_height_m(distance_2d_m, height_m, samples.environment_height.into());
        let los_probability = scenario.compute_los_probability(distance_2d_m - indoor_distance_m, height_m);
        let is_los = f64::from(samples.los) <= los_probability;
        (offset_m, LinkGeometry { distance_2d_m, user_height_m: height_m, environment_height_m, is_los })
    }

    fn compute_beam(&self, mount: AntennaMount, link: &LinkGeometry, log_ghz: f64) -> VerticalBeam {
        let slope = (mount.height_m - link.user_height_m) / link.distance_2d_m;
        VerticalBeam {
            mount,
            path_loss_db: self.scenario.compute_path_loss_db(link, mount.height_m, self.carrier_hz, log_ghz),
            elevation: slope.atan(),
            array_gain: compute_array_gain(mount.sin_tilt - slope / (1.0 + slope * slope).sqrt()),
        }
    }
}

impl PropagationModel for UrbanModel {
    fn cell_layout(&self) -> Option<&CellLayout> {
        Some(&self.layout)
    }

    fn gain_cost_ns(&self) -> f64 {
        50.0
    }

    fn sample_drop(&self, drop: DropId) -> DropState {
        let mut uniform = drop.create_uniform_sampler(Subject::IndoorAndLosStates);
        let environment = |_| UserEnvironment::sample(&mut uniform, self.indoor_fraction, self.carrier_hz);
        let environments = (0..self.user_count()).map(environment).collect();
        let users_m = self.layout.place_users(drop);
        let shadowing = drop.sample_normals(Subject::Shadowing, 0, self.layout.site_path_count());
        let sample_path = |_| PathSamples { los: uniform() as f32, environment_height: uniform() as f32 };
        let path_samples = shadowing.iter().map(sample_path).collect();
        DropState { users_m, shadowing, environments, path_samples, ..DropState::default() }
    }

    fn compute_gains(&self, state: &DropState, gains: &mut [f64]) {
        let (user_count, log_ghz) = (self.user_count(), (self.carrier_hz / 1e9).log10());
        for (site, sectors) in self.layout.sites.iter().enumerate() {
            for (user, environment) in state.environments.iter().enumerate() {
                let ([east, north], link) = self.compute_geometry(state, site, user);
                let (azimuth, normal) = (north.atan2(east), state.shadowing[site * user_count + user]);
                let shadowing = self.scenario.get_shadowing(environment.is_indoor, link.is_los);
                let site_db = shadowing.std_db * f64::from(normal) - environment.penetration_loss_db;
                let mut beam = self.compute_beam(self.mounts[sectors.start], &link, log_ghz);
                for station in sectors.clone() {
                    if self.mounts[station] != beam.mount {
                        beam = self.compute_beam(self.mounts[station], &link, log_ghz);
                    }
                    let boresight = self.layout.stations[station].boresight;
                    let element_db = compute_element_gain_db(boresight, azimuth, beam.elevation);
                    gains[station * user_count + user] =
                        beam.array_gain * convert_db_to_linear(element_db + site_db - beam.path_loss_db);
                }
            }
        }
    }

    fn get_decorrelation_m(&self, state: &DropState, site: usize, user: usize) -> f64 {
        let is_indoor = state.environments[user].is_indoor;
        let is_los = !is_indoor && self.compute_geometry(state, site, user).1.is_los;
        self.scenario.get_shadowing(is_indoor, is_los).decorrelation_m
    }
}
