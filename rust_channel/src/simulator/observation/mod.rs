//! From the true gains to an actor's inputs: measurement, prediction, users' reports and link features.

pub mod features;
mod interference_cost;
pub mod measurement;
pub mod prediction;
mod reports;
mod top_k;
