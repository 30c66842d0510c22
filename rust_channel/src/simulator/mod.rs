//! The closed loop of a network: stations decide, transmit, serve their queues, and measure.
//!
//! `slot` and `decision` take these steps for one network, `engine` for a batch of networks in parallel, and
//! `rollout` for many slots.

pub mod config;
mod decision;
pub mod decision_log;
pub mod engine;
mod observation;
pub mod rollout;
mod scheduler;
pub mod slot;
pub mod state;
pub mod traffic;
mod turn_groups;
pub mod weight_rule;
