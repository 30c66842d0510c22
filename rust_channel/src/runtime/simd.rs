//! Run-time selection of the instruction set, and vector operations that are generic over the float type.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fearless_simd::{Level, SimdFloatElement, prelude::*};

use crate::error::{Result, parse_choice};

/// The widest vector of `T` in the instruction set `S`.
pub type Vector<T, S> = <T as SimdFloatElement>::Native<S>;

/// The lane count of the widest vector in any instruction set.
pub const MAX_LANES: usize = 16;

/// `f32` or `f64`.
pub trait Real: SimdFloatElement + Into<f64> + Send + Sync + 'static {
    /// The NumPy dtype.
    const NAME: &str;
    const ZERO: Self;
    const ONE: Self;
    const MAX: Self;
    const MIN_POSITIVE: Self;
    const MANTISSA_BITS: u32;
    const EXPONENT_BIAS: f64;
    /// Ones, with a zero at index `MAX_LANES`. A vector loaded at a suitable offset masks any one lane.
    const ZERO_LANE_WINDOW: &[Self; 3 * MAX_LANES];

    fn from_f64(value: f64) -> Self;

    /// Return the largest value not above `limit`, so that a rounded power still satisfies its limit.
    fn round_down(limit: f64) -> Self;
}

macro_rules! impl_real {
    ($float:ty, $name:literal) => {
        impl Real for $float {
            const NAME: &str = $name;
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const MAX: Self = <$float>::MAX;
            const MIN_POSITIVE: Self = <$float>::MIN_POSITIVE;
            const MANTISSA_BITS: u32 = <$float>::MANTISSA_DIGITS - 1;
            const EXPONENT_BIAS: f64 = (<$float>::MAX_EXP - 1) as f64;
            const ZERO_LANE_WINDOW: &[Self; 3 * MAX_LANES] = &{
                let mut window = [1.0; 3 * MAX_LANES];
                window[MAX_LANES] = 0.0;
                window
            };

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn round_down(limit: f64) -> Self {
                let nearest = limit as Self;
                if f64::from(nearest) > limit { nearest.next_down() } else { nearest }
            }
        }
    };
}
impl_real!(f32, "float32");
impl_real!(f64, "float64");

#[inline(always)]
pub fn splat<T: Real, S: Simd>(simd: S, value: f64) -> Vector<T, S> {
    Vector::<T, S>::splat(simd, T::from_f64(value))
}

/// Load the vector at `values[offset]`. Lanes beyond the end of `values` hold `padding`.
#[inline(always)]
pub fn load<T: Real, S: Simd>(simd: S, values: &[T], offset: usize, padding: T) -> Vector<T, S> {
    match values.get(offset..offset + Vector::<T, S>::LEN) {
        Some(lanes) => Vector::<T, S>::from_slice(simd, lanes),
        None => Vector::<T, S>::from_fn(
            simd,
            #[inline(always)]
            |lane| values.get(offset + lane).copied().unwrap_or(padding),
        ),
    }
}

/// Store `vector` at `values[offset]`. Lanes beyond the end of `values` are discarded.
#[inline(always)]
pub fn store<T: Real, S: Simd>(vector: Vector<T, S>, values: &mut [T], offset: usize) {
    match values.get_mut(offset..offset + Vector::<T, S>::LEN) {
        Some(lanes) => vector.store_slice(lanes),
        None => {
            for lane in 0..Vector::<T, S>::LEN {
                if let Some(value) = values.get_mut(offset + lane) {
                    *value = vector[lane];
                }
            }
        }
    }
}

/// Return the vector whose lane `i` is `values[indices[i]]`.
#[inline(always)]
pub fn gather<S: Simd>(simd: S, values: &[f32], indices: &[u32]) -> S::f32s {
    let indices = &indices[..S::f32s::LEN];
    S::f32s::from_fn(
        simd,
        #[inline(always)]
        |lane| values[indices[lane] as usize],
    )
}

/// Transpose the square matrix that consists of the first `Vector::LEN` vectors of `rows`.
#[inline(always)]
pub fn transpose<T: Real, S: Simd>(rows: &mut [Vector<T, S>; MAX_LANES]) {
    let half = Vector::<T, S>::LEN / 2;
    for _ in 0..Vector::<T, S>::LEN.ilog2() {
        let previous = *rows;
        for pair in 0..half {
            (rows[2 * pair], rows[2 * pair + 1]) = previous[pair].interleave(previous[pair + half]);
        }
    }
}

/// Return the vector whose lane `i` is the sum of the lanes of `rows[i]`.
#[inline(always)]
pub fn sum_rows<T: Real, S: Simd>(mut rows: [Vector<T, S>; MAX_LANES]) -> Vector<T, S> {
    for round in 1..=Vector::<T, S>::LEN.ilog2() {
        for pair in 0..Vector::<T, S>::LEN >> round {
            let (even, odd) = rows[2 * pair].deinterleave(rows[2 * pair + 1]);
            rows[pair] = even + odd;
        }
    }
    rows[0]
}

/// Iterate over the indices of the set bits, in ascending order.
#[inline(always)]
pub fn iter_set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    (0..bits.count_ones()).map(move |_| {
        let index = bits.trailing_zeros() as usize;
        bits &= bits - 1;
        index
    })
}

/// Return the minimum of two values that are not NaN. Unlike `f32::min`, it compiles to one instruction.
#[inline(always)]
pub fn select_min<T: Real>(a: T, b: T) -> T {
    if a < b { a } else { b }
}

/// Return the maximum of two values that are not NaN.
#[inline(always)]
pub fn select_max<T: Real>(a: T, b: T) -> T {
    if a > b { a } else { b }
}

/// The instruction sets that this machine supports, with their names, fastest first.
pub static LEVELS: LazyLock<Vec<(&str, Level)>> = LazyLock::new(|| {
    let best = Level::new();
    let mut levels = Vec::new();
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    {
        levels.extend(best.as_avx512().map(|token| ("avx512", Level::Avx512(token))));
        levels.extend(best.as_avx2().map(|token| ("avx2", Level::Avx2(token))));
        levels.extend(best.as_sse4_2().map(|token| ("sse4.2", Level::Sse4_2(token))));
        levels.extend(best.as_sse2().map(|token| ("sse2", Level::Sse2(token))));
    }
    #[cfg(target_arch = "aarch64")]
    levels.extend(best.as_neon().map(|token| ("neon", Level::Neon(token))));
    if levels.is_empty() {
        levels.push(("scalar", best));
    }
    levels
});
static LEVEL_INDEX: AtomicUsize = AtomicUsize::new(0);

/// Return the instruction set that kernels dispatch on.
#[inline]
pub fn get_level() -> Level {
    LEVELS[LEVEL_INDEX.load(Relaxed)].1
}

pub fn get_level_name() -> &'static str {
    LEVELS[LEVEL_INDEX.load(Relaxed)].0
}

pub fn set_level(name: &str) -> Result<()> {
    let choices: Vec<_> = LEVELS.iter().map(|(name, _)| *name).zip(0..).collect();
    LEVEL_INDEX.store(parse_choice("level on this machine", name, &choices)?, Relaxed);
    Ok(())
}
