//! Small-scale Rayleigh fading. A path is one entry of the gains `[drop, band, station, user]`.

mod clarke;
pub mod gauss_markov;
pub mod generator;
pub mod shared_paths;
mod tiles;
