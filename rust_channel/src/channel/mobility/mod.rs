//! Moving users and their handovers.

pub mod handover;
pub mod movement;
