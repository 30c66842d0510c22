//! Interference and SINR at each link's receiver (eq. 3).

use fearless_simd::prelude::*;
use smallvec::SmallVec;

use super::gain_matrix::GainMatrix;
use super::topology::LinkTopology;
use crate::runtime::simd::{MAX_LANES, Real, Vector, load, splat};

/// The terms of eq. 3 for a vector of links.
pub struct SinrTerms<T: Real, S: Simd> {
    pub direct_gain: Vector<T, S>,
    /// From transmitters other than the link's own, without noise.
    pub intercell_w: Vector<T, S>,
    /// From all other links, without noise.
    pub interference_w: Vector<T, S>,
    pub sinr: Vector<T, S>,
}

/// Computes eq. 3, and owns the scratch buffers for it.
pub struct SinrKernel<T: Real, S: Simd> {
    intercell_w: SmallVec<Vector<T, S>, 4>,
    /// The outputs of `LinkTopology::sum_powers`. Empty for a square matrix.
    total_w: Vec<T>,
    intracell_w: Vec<T>,
}

impl<T: Real, S: Simd> SinrKernel<T, S> {
    #[inline(always)]
    pub fn new(simd: S, link_count: usize, topology: Option<&LinkTopology<T>>) -> Self {
        // `collect` is not inlined, which would slow a slot of a small network by several percent.
        let vector_count = link_count.div_ceil(Vector::<T, S>::LEN);
        let mut intercell_w = SmallVec::with_capacity(vector_count);
        for _ in 0..vector_count {
            intercell_w.push(splat::<T, S>(simd, 0.0));
        }
        let allocate = |len: usize| topology.map_or(Vec::new(), |_| vec![T::ZERO; len + MAX_LANES]);
        Self {
            intercell_w,
            total_w: allocate(topology.map_or(0, LinkTopology::station_count)),
            intracell_w: allocate(link_count),
        }
    }

    /// Call `consume(offset, terms)` for the vector of links at each offset, given `power_w[link]` and
    /// `noise_w[link]`. Return false if a gain is negative or not finite, or if a result overflows.
    #[inline(always)]
    pub fn compute_sinr(
        &mut self,
        gains: GainMatrix<T, S>,
        power_w: &[T],
        noise_w: &[T],
        mut consume: impl FnMut(usize, SinrTerms<T, S>),
    ) -> bool {
        let (simd, mut total_w) = (gains.simd, power_w);
        if let Some(topology) = gains.topology {
            topology.sum_powers(power_w, &mut self.total_w, &mut self.intracell_w);
            total_w = &self.total_w;
        }
        let mut is_valid = gains.compute_interference(total_w, &mut self.intercell_w).simd_ge(T::ZERO);
        for (v, &intercell_w) in self.intercell_w.iter().enumerate() {
            let (direct_gain, offset) = (gains.load_direct_gains(v), v * Vector::<T, S>::LEN);
            let interference_w = match gains.topology {
                Some(_) => direct_gain.mul_add(load(simd, &self.intracell_w, offset, T::ZERO), intercell_w),
                None => intercell_w,
            };
            let signal_w = direct_gain * load(simd, power_w, offset, T::ZERO);
            let sinr = signal_w / (interference_w + load(simd, noise_w, offset, T::ONE));
            is_valid &= direct_gain.simd_ge(T::ZERO) & (interference_w + sinr).simd_le(T::MAX);
            consume(offset, SinrTerms { direct_gain, intercell_w, interference_w, sinr });
        }
        is_valid.all_true()
    }
}

/// The interference at a vector of receivers, as a sum from which any term can be removed accurately.
///
/// Subtracting the strongest term from a total would cancel, so that term is kept apart. Any other term is
/// at most half of the total.
#[derive(Clone, Copy)]
pub struct InterferenceSum<T: Real, S: Simd> {
    pub strongest_w: Vector<T, S>,
    /// All other terms, including any noise.
    pub residual_w: Vector<T, S>,
}

impl<T: Real, S: Simd> InterferenceSum<T, S> {
    #[inline(always)]
    pub fn from_noise(simd: S, noise_w: Vector<T, S>) -> Self {
        Self { strongest_w: splat::<T, S>(simd, 0.0), residual_w: noise_w }
    }

    #[inline(always)]
    pub fn add_term(&mut self, term_w: Vector<T, S>) {
        self.residual_w += self.strongest_w.min(term_w);
        self.strongest_w = self.strongest_w.max(term_w);
    }

    #[inline(always)]
    pub fn total_w(&self) -> Vector<T, S> {
        self.strongest_w + self.residual_w
    }

    /// Return the total without one of its terms.
    #[inline(always)]
    pub fn exclude_term(&self, term_w: Vector<T, S>) -> Vector<T, S> {
        self.residual_w + (self.strongest_w - term_w)
    }

    /// Return the total without two of its terms. It is approximate where they are nearly all of the total.
    #[inline(always)]
    pub fn exclude_terms(&self, first_w: Vector<T, S>, second_w: Vector<T, S>) -> Vector<T, S> {
        let remainder_w =
            (self.residual_w - first_w.min(second_w)) + (self.strongest_w - first_w.max(second_w));
        remainder_w.max(self.residual_w * T::from_f64(1e-6))
    }
}
