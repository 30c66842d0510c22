//! The closed-form FP iteration on a square problem, which equals single-antenna WMMSE.
//!
//! With signal S, interference plus noise I, and gains `a` normalised by p_max and the noise:
//!
//! ```text
//! price[j]      = w[j] S[j] / (I[j] (S[j] + I[j]))
//! amplitude[i] ← min(1, amplitude[i] (w[i] a[i,i] / I[i]) / Σ_j a[i,j] price[j])
//! ```
//!
//! This is the update of FP with its auxiliary variables substituted. It squares no gain, so float32 does
//! not overflow.

use fearless_simd::prelude::*;

use super::kernels::{Kernel, Sweep};
use crate::error::Result;
use crate::link::Shannon;
use crate::runtime::simd::{Real, Vector, splat};
use crate::runtime::threads::InterruptChecker;

#[derive(Clone, Copy)]
pub struct StoppingCriteria {
    pub max_iter: usize,
    /// Stop when an iteration adds less than this to the utility, in bit/s/Hz with a mean weight of 1.
    /// Zero disables the test.
    pub tolerance: f64,
}

impl StoppingCriteria {
    /// The criteria that the literature uses.
    pub const DEFAULT: Self = Self { max_iter: 100, tolerance: 1e-3 };
}

/// Return the lower bound on amplitudes, which lets a silenced link recover as in exact arithmetic.
#[inline(always)]
pub fn get_min_amplitude<T: Real>() -> T {
    T::from_f64(if T::BITS == 32 { 1e-30 } else { 1e-280 })
}

/// Return the amplitude below which the power is zero, which avoids slow denormal products.
#[inline(always)]
pub fn get_silence_threshold<T: Real>() -> T {
    T::from_f64(if T::BITS == 32 { 1e-11 } else { 1e-100 })
}

#[inline(always)]
pub fn compute_power<T: Real, S: Simd>(simd: S, amplitude: Vector<T, S>) -> Vector<T, S> {
    let is_active = amplitude.simd_ge(get_silence_threshold::<T>());
    let amplitude = is_active.select(amplitude, splat::<T, S>(simd, 0.0));
    amplitude * amplitude
}

/// The state of the iteration. Its `Kernel` defines what the lanes of the vectors hold.
pub struct Iteration<T: Real, S: Simd> {
    pub simd: S,
    pub direct: Vec<Vector<T, S>>,
    pub weights: Vec<Vector<T, S>>,
    /// The factor that makes the mean of the positive weights 1.
    pub weight_scale: Vector<T, S>,
    /// Square roots of the normalised powers: the start point before `run`, and the result after it.
    pub amplitude: Vec<Vector<T, S>>,
    pub power: Vec<Vector<T, S>>,
    interference: Vec<Vector<T, S>>,
    price: Vec<Vector<T, S>>,
    /// `w[i] a[i,i] / I[i]`.
    numerator: Vec<Vector<T, S>>,
}

impl<T: Real, S: Simd> Iteration<T, S> {
    #[inline(always)]
    pub fn new(simd: S, vector_count: usize) -> Self {
        let zeros = vec![splat::<T, S>(simd, 0.0); vector_count];
        let [direct, weights, amplitude, power, interference, price, numerator] = std::array::repeat(zeros);
        let weight_scale = splat::<T, S>(simd, 1.0);
        Self { simd, direct, weights, weight_scale, amplitude, power, interference, price, numerator }
    }

    /// Return each problem's utility at the powers that `run` reached.
    #[inline(always)]
    pub fn compute_utility(&self, kernel: &impl Kernel<T, S>, shannon: Shannon<T>) -> Vector<T, S> {
        let mut sum = splat::<T, S>(self.simd, 0.0);
        for index in 0..self.power.len() {
            let sinr = self.direct[index] * self.power[index] / self.interference[index];
            sum = kernel.accumulate_rates(sum, shannon.compute_rate(self.simd, sinr), self.weights[index]);
        }
        kernel.reduce_sums(sum) * self.weight_scale
    }

    /// Iterate from `amplitude`. Each problem stops independently of those in the other lanes.
    #[inline(always)]
    pub fn run(
        &mut self,
        kernel: &impl Kernel<T, S>,
        criteria: StoppingCriteria,
        interrupt: &mut InterruptChecker,
    ) -> Result<()> {
        let (simd, len, zero) = (self.simd, self.power.len(), splat::<T, S>(self.simd, 0.0));
        // Sweep 0 updates no amplitude. It computes the powers and the interference of the start point.
        let (mut is_running, mut previous_utility) = (zero.simd_gt(zero), zero);
        for sweep in 0..=criteria.max_iter {
            let (direct, price) = (&self.direct[..len], &self.price[..len]);
            let (power, interference) = (&mut self.power[..len], &mut self.interference[..len]);
            let (numerator, amplitude) = (&self.numerator[..len], &mut self.amplitude[..len]);
            kernel.run_sweep(
                Sweep { number: sweep, price, power, interference },
                #[inline(always)]
                |i, cross_cost| {
                    let cost = direct[i].mul_add(price[i], cross_cost).max(T::MIN_POSITIVE);
                    let updated = (amplitude[i] * (numerator[i] / cost)).min(T::ONE);
                    amplitude[i] = is_running.select(updated, amplitude[i]).max(get_min_amplitude::<T>());
                    compute_power::<T, S>(simd, amplitude[i])
                },
            )?;

            let mut sum = zero;
            let inputs = self.direct.iter().zip(&self.power).zip(self.interference.iter().zip(&self.weights));
            let outputs = self.price.iter_mut().zip(&mut self.numerator);
            for (((&direct, &power), (&interference, &weight)), (price, numerator)) in inputs.zip(outputs) {
                let inverse = splat::<T, S>(simd, 1.0) / interference;
                let (sinr, scaled_weight) = (direct * power * inverse, weight * inverse);
                *price = scaled_weight * (sinr / (sinr + T::ONE));
                *numerator = scaled_weight * direct;
                if criteria.tolerance > 0.0 {
                    sum =
                        kernel.accumulate_rates(sum, Shannon::<T>::UNCAPPED.compute_rate(simd, sinr), weight);
                }
            }
            let utility = kernel.reduce_sums(sum) * self.weight_scale;
            if sweep == 0 {
                is_running = !is_running;
            } else if criteria.tolerance > 0.0 {
                is_running &= (utility - previous_utility).simd_ge(T::from_f64(criteria.tolerance));
            }
            previous_utility = utility;
            if is_running.all_false() {
                break;
            }
            if len > 64 || sweep % 1024 == 1023 {
                interrupt.check()?;
            }
        }
        Ok(())
    }
}
