//! Physical constants, and conversions between decibels and linear power ratios.

use std::f32::consts::{LOG2_10, LOG10_2};

use fearless_simd::prelude::*;

use crate::runtime::maths::{exp2, log2};

pub const SPEED_OF_LIGHT_M_PER_S: f64 = 299_792_458.0;
pub const KMH_PER_M_PER_S: f64 = 3.6;

/// Return `10^(db / 10)` through `exp2`, which is faster than `powf`. Seeded channels depend on its rounding.
#[inline(always)]
pub fn convert_db_to_linear(db: f64) -> f64 {
    (db * (std::f64::consts::LOG2_10 / 10.0)).exp2()
}

/// Return `10^(db / 10)` through `powf`, so that 30 dB is exactly 1000. Use it for limits.
pub fn convert_db_to_linear_exact(db: f64) -> f64 {
    10f64.powf(db / 10.0)
}

pub fn convert_linear_to_db(linear: f64) -> f64 {
    10.0 * linear.log10()
}

/// Return `10 log10(linear)` in each lane. Zero is treated as the smallest normal number.
#[inline(always)]
pub fn convert_vector_to_db<S: Simd>(simd: S, linear: S::f32s) -> S::f32s {
    log2::<f32, S>(simd, linear.max(f32::MIN_POSITIVE)) * (10.0 * LOG10_2)
}

/// Return `10^(db / 10)` in each lane, clamped to float32's normal range.
#[inline(always)]
pub fn convert_vector_from_db<S: Simd>(simd: S, db: S::f32s) -> S::f32s {
    exp2(simd, db * (LOG2_10 / 10.0))
}
