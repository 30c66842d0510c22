//! Elementary functions on SIMD vectors. Unless named approximate, they are accurate to a few ULP.

use std::f64::consts::{FRAC_1_SQRT_2, LOG2_E};

use fearless_simd::{f32x8, i32x8, prelude::*};

use super::simd::{Real, Vector, splat};

/// Return `(exponent, fraction)` such that `x = 2^exponent * (1 + fraction)`, with `1 + fraction` in [√½, √2).
#[inline(always)]
fn split_exponent<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> (Vector<T, S>, Vector<T, S>) {
    let one = splat::<T, S>(simd, 1.0);
    let min_mantissa = splat::<T, S>(simd, FRAC_1_SQRT_2).to_bits();
    let biased = (x.to_bits() + one.to_bits() - min_mantissa) >> T::MANTISSA_BITS;
    let mantissa = x.to_bits() + one.to_bits() - (biased << T::MANTISSA_BITS);
    // AVX2 cannot convert 64-bit integers to floats. Writing an integer into the low bits of
    // 2^MANTISSA_BITS adds it to that value.
    let offset = (1u64 << T::MANTISSA_BITS) as f64;
    let exponent = Vector::<T, S>::from_bits(biased | splat::<T, S>(simd, offset).to_bits());
    (exponent - T::from_f64(offset + T::EXPONENT_BIAS), Vector::<T, S>::from_bits(mantissa) - one)
}

/// Return `exponent + log2(1 + fraction)`, from the series of `2 atanh(fraction / (2 + fraction))`.
#[inline(always)]
fn sum_log2<T: Real, S: Simd>(simd: S, exponent: Vector<T, S>, fraction: Vector<T, S>) -> Vector<T, S> {
    let term_count = if T::BITS == 32 { 4 } else { 10 };
    let z = fraction / (fraction + T::from_f64(2.0));
    let square = z * z;
    let mut series = splat::<T, S>(simd, 2.0 * LOG2_E / f64::from(2 * term_count - 1));
    for term in (0..term_count - 1).rev() {
        series = series.mul_add(square, T::from_f64(2.0 * LOG2_E / f64::from(2 * term + 1)));
    }
    series.mul_add(z, exponent)
}

/// Return `log2(x)` for positive, normal `x`.
#[inline(always)]
pub fn log2<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    let (exponent, fraction) = split_exponent::<T, S>(simd, x);
    sum_log2::<T, S>(simd, exponent, fraction)
}

/// Return `log2(1 + x)` for `x >= 0`, with full relative accuracy for small `x`.
#[inline(always)]
pub fn log2_1p<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    let (exponent, fraction) = split_exponent::<T, S>(simd, x + T::ONE);
    sum_log2::<T, S>(simd, exponent, exponent.simd_eq(T::ZERO).select(x, fraction))
}

/// Return `log2(1 + x)` for `x >= 0` without a division. The error is below both 2e-4 and 0.3%.
#[inline(always)]
pub fn approximate_log2_1p<S: Simd>(simd: S, x: f32x8<S>) -> f32x8<S> {
    let bits = (x + 1.0).to_bits();
    let exponent: f32x8<S> = ((bits >> 23).cast_signed() - 127).to_float();
    let fraction = f32x8::from_bits((bits & 0x007f_ffff) | 1f32.to_bits()) - 1.0;
    let fraction = x.simd_lt(0.5).select(x, fraction);
    let mut series = f32x8::splat(simd, -0.082_128_7);
    for coefficient in [0.321_184_5, -0.677_780_9, 1.438_725_1] {
        series = series.mul_add(fraction, coefficient);
    }
    series.mul_add(fraction, exponent)
}

/// Return `2^x` within 7%, for `x` from -126 to 127, by linear interpolation between integers.
#[inline(always)]
pub fn approximate_exp2<S: Simd>(_: S, x: f32x8<S>) -> f32x8<S> {
    let bits: i32x8<S> = ((x + 127.0) * (1 << 23) as f32).to_int();
    f32x8::from_bits(bits.cast_unsigned())
}

/// Return `2^x`, clamped to float32's normal range, from the Taylor series at the nearest integer.
#[inline(always)]
pub fn exp2<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let x = x.max(-126.0).min(127.0);
    let integer = x.round_ties_even();
    let (remainder, mut series) = ((x - integer) * std::f32::consts::LN_2, S::f32s::splat(simd, 1.0));
    for term in (1..=6).rev() {
        series = (series * (1.0 / term as f32)).mul_add(remainder, 1.0);
    }
    // Adding 2^23 puts the biased exponent in the low bits.
    series * S::f32s::from_bits((integer + (127.0 + 8_388_608.0)).to_bits() << 23)
}

/// Return the sine and cosine of `x` in [-π/2, π/2], from their Taylor series.
#[inline(always)]
pub fn sin_cos<S: Simd>(simd: S, x: S::f32s) -> (S::f32s, S::f32s) {
    const SIN: [f32; 5] = [1.0 / 362_880.0, -1.0 / 5040.0, 1.0 / 120.0, -1.0 / 6.0, 1.0];
    const COS: [f32; 5] = [1.0 / 40_320.0, -1.0 / 720.0, 1.0 / 24.0, -0.5, 1.0];
    let square = x * x;
    let mut sin = S::f32s::splat(simd, -1.0 / 39_916_800.0);
    let mut cos = S::f32s::splat(simd, -1.0 / 3_628_800.0);
    for term in 0..5 {
        sin = sin.mul_add(square, SIN[term]);
        cos = cos.mul_add(square, COS[term]);
    }
    (sin * x, cos)
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;
    use crate::runtime::simd::get_level;

    fn compute_max_log2_1p_error<T: Real>() -> f64 {
        let errors = (-3000..3000).map(|step| {
            let x: f64 = T::from_f64(10f64.powf(f64::from(step) / 100.0)).into();
            let actual: f64 =
                dispatch!(get_level(), simd => log2_1p::<T, _>(simd, splat::<T, _>(simd, x))[0].into());
            (actual / (x.ln_1p() * LOG2_E) - 1.0).abs()
        });
        errors.fold(0.0, f64::max)
    }

    #[test]
    fn log2_1p_matches_the_standard_library() {
        assert!(compute_max_log2_1p_error::<f32>() < 4e-7);
        assert!(compute_max_log2_1p_error::<f64>() < 1e-15);
    }

    #[test]
    fn approximations_are_within_their_error_bounds() {
        for x in (-1000..1000).map(|step| step as f32 / 10.0) {
            let log =
                dispatch!(get_level(), simd => approximate_log2_1p(simd, f32x8::splat(simd, x.exp2()))[0]);
            let power = dispatch!(get_level(), simd => approximate_exp2(simd, f32x8::splat(simd, x))[0]);
            let exact = (f64::from(x.exp2()).ln_1p() * LOG2_E) as f32;
            assert!((log - exact).abs() < (0.003 * exact).min(2e-4) && (power / x.exp2() - 1.0).abs() < 0.07);
        }
    }

    #[test]
    fn sin_cos_matches_the_standard_library() {
        for x in (-157..=157).map(|step| step as f32 / 100.0) {
            let (sin, cos) = dispatch!(get_level(), simd => {
                let (sin, cos) = sin_cos(simd, splat::<f32, _>(simd, x.into()));
                (sin[0], cos[0])
            });
            assert!((sin - x.sin()).abs() < 1e-6 && (cos - x.cos()).abs() < 1e-6);
        }
    }
}
