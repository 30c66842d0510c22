//! Rayleigh fading as a first-order Gauss–Markov process (eq. 2).

use std::f64::consts::TAU;

use fearless_simd::prelude::*;

use super::tiles::{PathRange, PathValues, Tile, TileCounter};
use crate::error::Result;
use crate::random::TILE_LEN;

/// Return the correlation of fading between consecutive slots, ρ = J0(2π f_d T_s).
pub fn compute_jakes_rho(doppler_hz: f64, slot_s: f64) -> f64 {
    libm::j0(TAU * doppler_hz * slot_s)
}

/// The real and imaginary parts of the fading coefficient `h` on one tile of paths.
pub type ComplexTile = [Tile; 2];

/// The factors ρ and √(1 − ρ²) of eq. 2, for each path.
pub struct GaussMarkov {
    rho: PathValues,
    innovation_std: PathValues,
}

fn compute_innovation_std(rho: f64) -> f32 {
    (1.0 - rho * rho).sqrt() as f32
}

impl GaussMarkov {
    pub fn new(range: PathRange, rho: f64) -> Self {
        let innovation_std = PathValues::from_constant(range, compute_innovation_std(rho));
        Self { rho: PathValues::from_constant(range, rho as f32), innovation_std }
    }

    /// Set the Doppler frequency of `row_count` rows of paths, starting at `first_path`, to `hz[user]`.
    pub fn set_doppler(
        &mut self,
        first_path: usize,
        hz: &[f64],
        slot_s: f64,
        row_count: usize,
    ) -> Result<()> {
        let rho = hz.iter().map(|&doppler_hz| compute_jakes_rho(doppler_hz, slot_s));
        let (rho, std): (Vec<_>, Vec<_>) = rho.map(|rho| (rho as f32, compute_innovation_std(rho))).unzip();
        self.rho.write_repeated(first_path, &rho, row_count)?;
        self.innovation_std.write_repeated(first_path, &std, row_count)
    }

    /// Compute one slot of `h ← ρ h + √(1 − ρ²) δ` (eq. 2) and `g = β |h|²` (eq. 1) on the tile at `index`.
    #[inline(always)]
    pub fn advance_tile<S: Simd>(
        &self,
        simd: S,
        counter: TileCounter,
        index: usize,
        [Tile(real), Tile(imaginary)]: &mut ComplexTile,
        large_scale: &[f32; TILE_LEN],
        gains: &mut [f32; TILE_LEN],
    ) {
        // Slot 0 is a CN(0, 1) sample, so that the process is stationary from the start.
        let (rho, std) = match counter.slot {
            0 => (&[0.0; TILE_LEN], &[1.0; TILE_LEN]),
            _ => (self.rho.get_tile(index), self.innovation_std.get_tile(index)),
        };
        counter.key.generate_complex_normals(
            simd,
            counter.slot,
            counter.tile,
            #[inline(always)]
            |offset, delta_re, delta_im| {
                let lanes = || offset..offset + S::f32s::LEN;
                let rho = S::f32s::from_slice(simd, &rho[lanes()]);
                let std = S::f32s::from_slice(simd, &std[lanes()]);
                let re = S::f32s::from_slice(simd, &real[lanes()]).mul_add(rho, delta_re * std);
                let im = S::f32s::from_slice(simd, &imaginary[lanes()]).mul_add(rho, delta_im * std);
                re.store_slice(&mut real[lanes()]);
                im.store_slice(&mut imaginary[lanes()]);
                let large_scale = S::f32s::from_slice(simd, &large_scale[lanes()]);
                (re.mul_add(re, im * im) * large_scale).store_slice(&mut gains[lanes()]);
            },
        );
    }
}
