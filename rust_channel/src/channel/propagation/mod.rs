//! Large-scale propagation: path loss, shadowing and antenna patterns, behind `model::PropagationModel`.

mod antenna;
pub mod d2d;
pub mod log_distance;
pub mod model;
pub mod tr38901;
pub mod urban;
