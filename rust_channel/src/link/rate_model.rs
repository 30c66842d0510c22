//! The map from a link's SINR to its spectral efficiency in bit/s/Hz (eq. 4).

use fearless_simd::prelude::*;

use crate::ensure;
use crate::error::Result;
use crate::runtime::maths::{log2, log2_1p};
use crate::runtime::simd::{Real, Vector};
use crate::units::convert_db_to_linear_exact;

/// Shannon's rate, log2(1 + min(SINR, `sinr_cap`)).
///
/// An optimiser whose derivation needs this form takes a `Shannon`, as a surrogate for the `RateModel`.
#[derive(Clone, Copy)]
pub struct Shannon<T> {
    /// Linear. `T::MAX` means no cap.
    pub sinr_cap: T,
}

impl<T: Real> Shannon<T> {
    pub const UNCAPPED: Self = Self { sinr_cap: T::MAX };

    pub fn from_cap_db(sinr_cap_db: Option<f64>) -> Result<Self> {
        let Some(db) = sinr_cap_db else { return Ok(Self::UNCAPPED) };
        ensure!((-300.0..=300.0).contains(&db), "sinr_cap_db must be from -300 to 300, or None; got {db}");
        Ok(Self { sinr_cap: T::from_f64(convert_db_to_linear_exact(db)) })
    }

    /// Convert to another float type, with the cap limited to its range.
    pub fn cast<U: Real>(self) -> Shannon<U> {
        Shannon { sinr_cap: U::from_f64(self.sinr_cap.into().min(U::MAX.into())) }
    }

    #[inline(always)]
    pub fn is_capped(self) -> bool {
        self.sinr_cap < T::MAX
    }

    #[inline(always)]
    pub fn compute_rate<S: Simd>(self, simd: S, sinr: Vector<T, S>) -> Vector<T, S> {
        log2_1p::<T, S>(simd, sinr.min(self.sinr_cap))
    }

    #[inline(always)]
    pub fn compute_scalar_rate(self, sinr: f64) -> f64 {
        sinr.min(self.sinr_cap.into()).ln_1p() * std::f64::consts::LOG2_E
    }
}

/// The rate model of a network.
#[derive(Clone, Copy)]
pub enum RateModel<T> {
    Shannon(Shannon<T>),
}

impl<T: Real> RateModel<T> {
    pub fn from_cap_db(sinr_cap_db: Option<f64>) -> Result<Self> {
        Shannon::from_cap_db(sinr_cap_db).map(Self::Shannon)
    }

    /// The linear SINR above which the rate stops growing, if there is one.
    #[inline(always)]
    pub fn sinr_cap(self) -> Option<T> {
        let Self::Shannon(shannon) = self;
        shannon.is_capped().then_some(shannon.sinr_cap)
    }

    /// Return the mean rate at a linear `sinr`. Decisions and counterfactual rewards use this one.
    #[inline(always)]
    pub fn compute_expected_rate<S: Simd>(self, simd: S, sinr: Vector<T, S>) -> Vector<T, S> {
        let Self::Shannon(shannon) = self;
        shannon.compute_rate(simd, sinr)
    }

    /// Return the rate that a transmission at a true, linear `sinr` delivers. Only the simulator uses it.
    #[inline(always)]
    pub fn compute_delivered_rate<S: Simd>(self, simd: S, sinr: Vector<T, S>) -> Vector<T, S> {
        self.compute_expected_rate(simd, sinr)
    }

    /// Return the expected rate at `sinr` minus that at `lower_sinr`, with a single logarithm.
    #[inline(always)]
    pub fn compute_rate_loss<S: Simd>(
        self,
        simd: S,
        sinr: Vector<T, S>,
        lower_sinr: Vector<T, S>,
    ) -> Vector<T, S> {
        let Self::Shannon(Shannon { sinr_cap }) = self;
        log2::<T, S>(simd, (sinr.min(sinr_cap) + T::ONE) / (lower_sinr.min(sinr_cap) + T::ONE))
    }

    /// Return d rate / d ln(SINR) in nats, ignoring the cap. `interference` includes the noise.
    #[inline(always)]
    pub fn compute_rate_slope<S: Simd>(
        self,
        signal: Vector<T, S>,
        interference: Vector<T, S>,
    ) -> Vector<T, S> {
        signal / (signal + interference)
    }
}
