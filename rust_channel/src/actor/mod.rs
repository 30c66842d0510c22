//! The actor: the neural network that maps a link's local state to its power and its scheduling score.
//!
//! `inputs` lists what a state may hold, `scaling` normalises it, `mlp` is the forward pass, and `inference`
//! joins the three. `standalone` runs an actor on states that a caller supplies, without a simulator.

pub mod inference;
pub mod inputs;
pub mod mlp;
pub mod scaling;
pub mod standalone;
