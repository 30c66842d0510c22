//! Links, their gains, power constraints and rates: the model that the optimisers and the simulator share.

pub mod batch;
mod constraints;
pub mod counterfactual;
mod gain_matrix;
pub mod metrics;
mod rate_model;
pub mod sinr;
mod topology;

pub use constraints::{Access, PowerConstraints, Violation};
pub use gain_matrix::{GainMatrix, create_lane_mask};
pub use rate_model::{RateModel, Shannon};
pub use topology::LinkTopology;
