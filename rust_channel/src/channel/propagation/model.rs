//! The interface between a propagation model and the code that generates drops or moves users.

use super::tr38901::{PathSamples, UserEnvironment};
use crate::channel::topology::cell_layout::CellLayout;
use crate::channel::topology::geometry::Point;
use crate::random::DropId;

/// The random variables of one drop. Mobility changes `users_m` and `shadowing`.
#[derive(Default)]
pub struct DropState {
    pub users_m: Vec<Point>,
    /// N(0, 1), `[site, user]`.
    pub shadowing: Vec<f32>,
    /// Only for D2D pairs, whose transmitters are random.
    pub transmitters_m: Vec<Point>,
    /// Only for TR 38.901: `[user]`.
    pub environments: Vec<UserEnvironment>,
    /// Only for TR 38.901: `[site, user]`.
    pub path_samples: Vec<PathSamples>,
}

/// Places users, and computes the large-scale gain of each path from a station to a user.
pub trait PropagationModel: Send + Sync {
    /// The stations and their cells, if they are the same in every drop.
    fn cell_layout(&self) -> Option<&CellLayout>;

    /// A model without a cell layout must override this method and `user_count`.
    fn station_count(&self) -> usize {
        self.cell_layout().map_or(0, |layout| layout.stations.len())
    }

    fn user_count(&self) -> usize {
        self.cell_layout().map_or(0, CellLayout::user_count)
    }

    /// The approximate time to compute one gain, for choosing the thread count.
    fn gain_cost_ns(&self) -> f64;

    fn sample_drop(&self, drop: DropId) -> DropState;

    /// Fill `gains[station, user]` with linear large-scale gains.
    fn compute_gains(&self, state: &DropState, gains: &mut [f64]);

    /// Return the distance over which the correlation of a path's shadowing falls to 1/e.
    fn get_decorrelation_m(&self, state: &DropState, site: usize, user: usize) -> f64;

    /// Return the position of `user` after a move to `target_m`, or `None` if that move is not allowed.
    fn resolve_move(&self, _state: &DropState, _user: usize, target_m: Point) -> Option<Point> {
        self.cell_layout()?.wrap_position(target_m)
    }

    fn path_count(&self) -> usize {
        self.station_count() * self.user_count()
    }

    /// Return the station in whose cell `user` is dropped.
    fn get_cell(&self, user: usize) -> usize {
        user / (self.user_count() / self.station_count())
    }
}
