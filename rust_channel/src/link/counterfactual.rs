//! Counterfactual credit: a band's weighted sum rate if one link alone had chosen another power.

use fearless_simd::prelude::*;

use super::gain_matrix::{GainMatrix, create_lane_mask};
use super::rate_model::RateModel;
use super::sinr::InterferenceSum;
use crate::error::Result;
use crate::runtime::memory::allocate_filled;
use crate::runtime::simd::{MAX_LANES, Real, Vector, load, splat};

/// One band of one network, with the powers that were chosen. Slices are `[link]`.
#[derive(Clone, Copy)]
pub struct BandState<'a, T, S> {
    pub gains: GainMatrix<'a, T, S>,
    pub power_w: &'a [T],
    pub noise_w: &'a [T],
    pub weights: &'a [T],
    pub rate_model: RateModel<T>,
}

impl<T: Real, S: Simd> BandState<'_, T, S> {
    /// Return the watts of link `source` that reach the receiver of `link`.
    #[inline(always)]
    fn get_received_power(&self, source: usize, link: usize) -> T {
        self.gains.get_gain(self.gains.get_transmitter(source), link) * self.power_w[source]
    }
}

/// A change to the chosen powers, in which `link` transmits a candidate power.
#[derive(Clone, Copy)]
pub struct Deviation {
    pub link: usize,
    /// The link whose transmission the candidate replaces: `link`, or another of the same transmitter.
    pub replaced_link: usize,
    /// A further link that stops transmitting.
    pub silenced_link: Option<usize>,
}

impl Deviation {
    #[inline(always)]
    pub fn unilateral(link: usize) -> Self {
        Self { link, replaced_link: link, silenced_link: None }
    }
}

/// A vector of active links.
#[derive(Clone, Copy)]
struct ActiveVector<T: Real, S: Simd> {
    signal_w: Vector<T, S>,
    weight: Vector<T, S>,
    interference: InterferenceSum<T, S>,
}

/// Evaluates deviations in O(active links) each. Only the active links, those with positive power, can lose
/// rate by a deviation, and under scheduled access they are few.
pub struct CounterfactualEvaluator<T: Real, S: Simd> {
    active_links: Vec<usize>,
    vectors: Vec<ActiveVector<T, S>>,
    /// `[transmitter, active link]`. Unused if all links are active.
    columns: Vec<T>,
    sums: Vec<Vector<T, S>>,
}

impl<T: Real, S: Simd> CounterfactualEvaluator<T, S> {
    pub(crate) fn new() -> Self {
        Self { active_links: Vec::new(), vectors: Vec::new(), columns: Vec::new(), sums: Vec::new() }
    }

    /// Return the gains to the `count` active links.
    #[inline(always)]
    fn get_active_gains<'a>(
        gains: GainMatrix<'a, T, S>,
        columns: &'a [T],
        count: usize,
    ) -> GainMatrix<'a, T, S> {
        if count == gains.link_count { gains } else { GainMatrix::new(gains.simd, columns, count, None) }
    }

    /// Cache the signal and interference of the active links of `band`, which the other methods then take.
    #[inline(always)]
    pub fn load_band(&mut self, band: &BandState<T, S>) -> Result<()> {
        let BandState { gains, power_w, .. } = *band;
        let (simd, link_count, lanes) = (gains.simd, gains.link_count, Vector::<T, S>::LEN);
        self.active_links.clear();
        self.active_links.extend((0..link_count).filter(|&link| power_w[link] > T::ZERO));
        let active_count = self.active_links.len();
        if active_count < link_count {
            let len = gains.transmitter_count() * active_count + MAX_LANES;
            if self.columns.len() < len {
                self.columns = allocate_filled(T::ZERO, &[len], "the counterfactual rewards")?;
            }
            gains.copy_columns(&self.active_links, &mut self.columns);
        }
        self.vectors.clear();
        for (v, links) in self.active_links.chunks(lanes).enumerate() {
            let zero = splat::<T, S>(simd, 0.0);
            let (mut signal_w, mut weight, mut noise_w) = (zero, zero, zero + T::ONE);
            if active_count == link_count {
                signal_w =
                    gains.load_direct_gains(v) * load(simd, &power_w[..link_count], v * lanes, T::ZERO);
                weight = load(simd, &band.weights[..link_count], v * lanes, T::ZERO);
                noise_w = load(simd, &band.noise_w[..link_count], v * lanes, T::ONE);
            } else {
                for (lane, &link) in links.iter().enumerate() {
                    signal_w[lane] = band.get_received_power(link, link);
                    (weight[lane], noise_w[lane]) = (band.weights[link], band.noise_w[link]);
                }
            }
            let interference = InterferenceSum::from_noise(simd, noise_w);
            self.vectors.push(ActiveVector { signal_w, weight, interference });
        }
        let active_gains = Self::get_active_gains(gains, &self.columns, active_count);
        for (index, &link) in self.active_links.iter().enumerate() {
            for (v, active) in self.vectors.iter_mut().enumerate() {
                let mut received_w = active_gains.load_row(gains.get_transmitter(link), v) * power_w[link];
                if index / lanes == v {
                    received_w *= create_lane_mask::<T, S>(simd, index);
                }
                active.interference.add_term(received_w);
            }
        }
        Ok(())
    }

    /// Return the other active link whose power is strongest at the receiver of `link`.
    #[inline(always)]
    pub fn find_strongest_interferer(&self, band: &BandState<T, S>, link: usize) -> Option<usize> {
        let get_power = |source: &usize| band.get_received_power(*source, link).into();
        let interferers = self.active_links.iter().copied().filter(|&source| source != link);
        interferers.max_by(|a, b| f64::total_cmp(&get_power(a), &get_power(b)))
    }

    /// Fill `out[k]` with the band's weighted sum of expected rates under `deviation` to `candidates_w[k]`.
    #[inline(always)]
    pub fn compute_sum_rates(
        &mut self,
        band: &BandState<T, S>,
        deviation: Deviation,
        candidates_w: &[T],
        out: &mut [T],
    ) {
        let BandState { gains, power_w, rate_model, .. } = *band;
        let Deviation { link, replaced_link, silenced_link } = deviation;
        let (simd, lanes, transmitter) = (gains.simd, Vector::<T, S>::LEN, gains.get_transmitter(link));
        let active_gains = Self::get_active_gains(gains, &self.columns, self.active_links.len());
        let all_active = self.active_links.len() == gains.link_count;
        let find_index =
            |link| if all_active { Some(link) } else { self.active_links.binary_search(&link).ok() };
        let (replaced_index, silenced_index) =
            (find_index(replaced_link), silenced_link.and_then(find_index));
        self.sums.clear();
        self.sums.resize(candidates_w.len(), splat::<T, S>(simd, 0.0));
        for (v, active) in self.vectors.iter().enumerate() {
            let (mut gain, mut weight) = (active_gains.load_row(transmitter, v), active.weight);
            if let Some(index) = replaced_index.filter(|index| index / lanes == v) {
                let mask = create_lane_mask::<T, S>(simd, index);
                (gain, weight) = (gain * mask, weight * mask);
            }
            let mut residual_w = active.interference.exclude_term(gain * power_w[replaced_link]);
            if let (Some(silenced), Some(index)) = (silenced_link, silenced_index) {
                let silenced_w =
                    active_gains.load_row(gains.get_transmitter(silenced), v) * power_w[silenced];
                residual_w = active.interference.exclude_terms(gain * power_w[replaced_link], silenced_w);
                if index / lanes == v {
                    weight *= create_lane_mask::<T, S>(simd, index);
                }
            }
            for (sum, &candidate) in self.sums.iter_mut().zip(candidates_w) {
                let sinr = active.signal_w / gain.mul_add(candidate, residual_w);
                *sum = rate_model.compute_expected_rate(simd, sinr).mul_add(weight, *sum);
            }
        }

        if candidates_w == [T::ZERO] {
            // The baseline of a difference reward: the link has no rate of its own to compute.
            out[0] = self.sums[0].reduce_sum();
            return;
        }
        let interference_plus_noise_w = match replaced_index {
            Some(index) if link == replaced_link && silenced_index.is_none() => {
                self.vectors[index / lanes].interference.total_w()[index % lanes]
            }
            _ => (self.active_links.iter())
                .filter(|&&source| source != replaced_link && Some(source) != silenced_link)
                .fold(band.noise_w[link], |sum, &source| sum + band.get_received_power(source, link)),
        };
        let sinr_per_watt = gains.get_gain(transmitter, link) / interference_plus_noise_w;
        for (v, (out, sums)) in out.chunks_mut(lanes).zip(self.sums.chunks(lanes)).enumerate() {
            let sinr = load(simd, candidates_w, v * lanes, T::ZERO) * sinr_per_watt;
            let own_rates = rate_model.compute_expected_rate(simd, sinr) * band.weights[link];
            for (lane, (out, other_rates)) in out.iter_mut().zip(sums).enumerate() {
                *out = own_rates[lane] + other_rates.reduce_sum();
            }
        }
    }
}
