//! Clarke's fading model as a sum of sinusoids. Its correlation is J0(2π f_d τ) at every lag τ.
//!
//! The real and the imaginary part of `h` are each `Σ cos(2π f_d t cos α_n + φ_n) / √M` over `M` sinusoids.
//! The phases φ_n are uniform. The angles of arrival α_n are evenly spaced over a quarter circle, with a
//! random offset. The model has no state: the path index and the slot determine a gain.

use std::f32::consts::FRAC_PI_2;

use fearless_simd::prelude::*;

use super::tiles::TileCounter;
use crate::random::{RandomKey, TILE_LEN};
use crate::runtime::maths::sin_cos;
use crate::runtime::simd::MAX_LANES;

/// `M`. The correlation of the power is about `1 / 2M` too low.
const SINUSOID_COUNT: usize = 48;
const ANGLE_STEP: f32 = FRAC_PI_2 / SINUSOID_COUNT as f32;
/// Phases are integers that wrap at a full cycle, so they keep their precision in late slots.
const PHASE_PER_CYCLE: f32 = (1u64 << 32) as f32;
/// The coefficients of `cos(πx)` on [−1, 1] in descending powers of x². The error is below 5e-5.
const COSINE_COEFFICIENTS: [f32; 5] = [0.178_207, -1.287_36, 4.041_97, -4.932_74, 0.999_959];

/// Each sinusoid's phase in slot 0 and its phase increment per slot, for one path per lane.
type Sinusoids<S> = [[<S as Simd>::u32s; 2]; SINUSOID_COUNT];

/// Sample the sinusoids of the real and imaginary `components` of the paths from `first_path`.
#[inline(always)]
fn sample_sinusoids<S: Simd>(
    simd: S,
    key: RandomKey,
    first_path: u64,
    normalised_doppler: S::f32s,
    components: &mut [Sinusoids<S>; 2],
) {
    let angle_offsets = key.generate_blocks(simd, 0, first_path);
    for block in 0..SINUSOID_COUNT / MAX_LANES {
        let words = key.generate_blocks(simd, 1 + block as u64, first_path);
        for (component, sinusoids) in components.iter_mut().enumerate() {
            let angle_offset: S::f32s = (angle_offsets[component] >> 8).cast_signed().to_float();
            for (index, &word) in (block * MAX_LANES..).zip(&words) {
                let angle = angle_offset.mul_add(0.5f32.powi(24), index as f32) * ANGLE_STEP;
                let cycles = sin_cos(simd, angle).1 * normalised_doppler;
                let increment: S::i32s = ((cycles - cycles.round_ties_even()) * PHASE_PER_CYCLE).to_int();
                // Each component takes its phase from one half of the word.
                sinusoids[index] = [word << (16 * component as u32), increment.cast_unsigned()];
            }
        }
    }
}

#[inline(always)]
fn evaluate_sinusoid<S: Simd>(simd: S, [initial_phase, increment]: [S::u32s; 2], slot: u32) -> S::f32s {
    let phase: S::f32s = (initial_phase + increment * slot).cast_signed().to_float();
    let half_cycles = phase * (2.0 / PHASE_PER_CYCLE);
    let mut series = S::f32s::splat(simd, COSINE_COEFFICIENTS[0]);
    for &coefficient in &COSINE_COEFFICIENTS[1..] {
        series = series.mul_add(half_cycles * half_cycles, coefficient);
    }
    series
}

/// Fill `gains[slot, path]` with `g = β |h|²` for one tile, from `counter.slot`. `normalised_doppler` is f_d T_s.
#[inline(always)]
pub fn generate_tile<S: Simd>(
    simd: S,
    counter: TileCounter,
    normalised_doppler: &[f32; TILE_LEN],
    large_scale: &[f32; TILE_LEN],
    gains: &mut [[f32; TILE_LEN]],
) {
    let mut components = [[[S::u32s::splat(simd, 0); 2]; SINUSOID_COUNT]; 2];
    for offset in (0..TILE_LEN).step_by(S::f32s::LEN) {
        let lanes = || offset..offset + S::f32s::LEN;
        let doppler = S::f32s::from_slice(simd, &normalised_doppler[lanes()]);
        let first_path = counter.tile * TILE_LEN as u64 + offset as u64;
        sample_sinusoids(simd, counter.key, first_path, doppler, &mut components);
        let large_scale = S::f32s::from_slice(simd, &large_scale[lanes()]);
        for (slot, gains) in (counter.slot..).zip(gains.iter_mut()) {
            let [mut re, mut im] = [S::f32s::splat(simd, 0.0); 2];
            for (&real, &imaginary) in components[0].iter().zip(&components[1]) {
                re += evaluate_sinusoid(simd, real, slot as u32);
                im += evaluate_sinusoid(simd, imaginary, slot as u32);
            }
            let power = re.mul_add(re, im * im) * (1.0 / SINUSOID_COUNT as f32);
            // A finite sum has E|h|⁴ = 2 − 3 / 4M. This Cornish–Fisher term restores the Rayleigh tails.
            let correction = (power - 2.0).mul_add(3.0 / (16 * SINUSOID_COUNT) as f32, 1.0);
            (power * correction * large_scale).store_slice(&mut gains[lanes()]);
        }
    }
}
