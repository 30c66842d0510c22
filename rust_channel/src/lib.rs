//! The numerical core of POPA: channels, rates, optimisers and the closed-loop simulator.
//!
//! Gains are linear power gains `[band, station, user]`, and powers are watts `[band, user]`. A
//! square matrix `[tx, rx]` is the case of one band, with station `i` serving user `i`. Equation
//! numbers are the paper's. Modules import only from those listed before them: `error`, `runtime`,
//! `random`, `units`, `link`, `channel`, `optimise`, `actor`, `simulator`, `python`.

pub mod actor;
pub mod channel;
pub mod error;
pub mod link;
pub mod optimise;
pub mod random;
pub mod runtime;
pub mod simulator;
pub mod units;

#[cfg(feature = "python")]
mod python;

/// The maximum number of links in one square matrix of gains.
pub const MAX_LINKS: usize = 4096;
pub const MAX_STATIONS: usize = 4096;
pub const MAX_USERS: usize = 16384;
pub const MAX_BANDS: usize = 64;
