//! Simulated channels: where stations and users are, large-scale propagation, fading and mobility.

pub mod drops;
pub mod fading;
pub mod mobility;
pub mod propagation;
pub mod topology;
