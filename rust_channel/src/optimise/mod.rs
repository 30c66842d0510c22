//! Centralised power allocation with perfect global CSI, on dense gains.
//!
//! - `fp`: fractional programming (FP), from full power or from many start points.
//! - `link_scheduling`: on/off power control by FPLinQ, ITLinQ or a greedy rule.
//! - `search`: simulated annealing followed by local refinement.
//!
//! A stream is one user on one band, and the utility is the weighted sum of the streams' rates.
//!
//! Every optimiser here maximises the `Shannon` rate, from which the updates of FP and `search` are derived.
//! It is their surrogate for the network's `RateModel`, which the simulator applies to their powers. The FP
//! iteration also ignores the SINR cap.

mod fp;
mod link_scheduling;
mod problem;
mod search;
mod solver;
mod streams;

pub use fp::StoppingCriteria;
pub use link_scheduling::LinkScheduler;

use crate::error::Result;
use crate::link::batch::NetworkBatch;
use crate::link::{Access, Shannon};
use crate::runtime::simd::Real;

/// An algorithm with its parameters.
#[derive(Clone, Copy)]
pub enum Optimiser {
    Fp(StoppingCriteria),
    Multistart { start_count: usize, shannon: Shannon<f64> },
    Search { start_count: usize, shannon: Shannon<f64> },
    LinkScheduler(LinkScheduler),
}

impl Optimiser {
    /// Fill `out[network, band, user]` with powers in watts. `batch.power` holds each station's p_max.
    pub fn solve<T: Real>(self, batch: &NetworkBatch<T, f64>, access: Access, out: &mut [T]) -> Result<()> {
        match self {
            Self::Fp(criteria) => fp::solve_fp(batch, access, criteria, out),
            Self::Multistart { start_count, shannon } => {
                fp::solve_multistart(batch, access, start_count, shannon.cast(), out)
            }
            Self::Search { start_count, shannon } => {
                search::run_search(batch, access, start_count, shannon, out)
            }
            Self::LinkScheduler(scheduler) => scheduler.schedule_links(batch, access, out),
        }
    }
}
