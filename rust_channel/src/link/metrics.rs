//! SINR, rates and rewards (eq. 3, 4, 5, 16) of a batch of networks with given powers.

use fearless_simd::{dispatch, prelude::*};

use super::batch::NetworkBatch;
use super::counterfactual::{BandState, CounterfactualEvaluator, Deviation};
use super::gain_matrix::GainMatrix;
use super::rate_model::RateModel;
use super::sinr::SinrKernel;
use super::topology::LinkTopology;
use crate::error::Result;
use crate::runtime::array::StridedItems;
use crate::runtime::simd::{Real, get_level, load, splat, store};
use crate::runtime::threads::fill_in_parallel;

#[derive(Clone, Copy, PartialEq)]
pub enum Metric {
    /// Linear, `[band, link]`.
    Sinr,
    /// In bit/s/Hz, `[band, link]`.
    ExpectedRate,
    /// In bit/s/Hz summed over the bands, `[link]`.
    DeliveredRate,
    /// The team reward, a scalar.
    Reward,
}

impl Metric {
    fn count_values<T>(self, batch: &NetworkBatch<T>) -> usize {
        match self {
            Self::Sinr | Self::ExpectedRate => batch.band_count * batch.user_count,
            Self::DeliveredRate => batch.user_count,
            Self::Reward => 1,
        }
    }
}

/// Fill `out[network, ...]` with the `metric` of each network.
pub fn compute_metric<T: Real>(
    batch: &NetworkBatch<T>,
    metric: Metric,
    rate_model: RateModel<T>,
    out: &mut [T],
) -> Result<()> {
    let gain_count = batch.band_count * batch.station_count * batch.user_count;
    let network_ns = 27.0 + 0.06 * (gain_count * size_of::<T>()) as f64;
    fill_in_parallel(out, metric.count_values(batch), network_ns, 1, |first, out, _| {
        // Each case is compiled separately, so that square gains pay nothing for a topology or for bands.
        macro_rules! fill_metric {
            ($($flag:literal),*) => {
                dispatch!(get_level(), simd => fill_metric::<T, _, $($flag),*>(simd, batch, metric, rate_model, first, out))
            };
        }
        let is_valid = match (&batch.serving, batch.band_count) {
            (None, 1) => fill_metric!(false, false),
            (None, _) => fill_metric!(false, true),
            _ => fill_metric!(true, true),
        };
        if is_valid { Ok(()) } else { Err(batch.gain_array.diagnose_invalid_value()) }
    })
}

/// Fill `out` for the networks from index `first`. Return false if a gain is invalid.
#[inline(always)]
fn fill_metric<T: Real, S: Simd, const HAS_TOPOLOGY: bool, const HAS_BANDS: bool>(
    simd: S,
    batch: &NetworkBatch<T>,
    metric: Metric,
    rate_model: RateModel<T>,
    first: usize,
    out: &mut [T],
) -> bool {
    let (link_count, width) = (batch.user_count, metric.count_values(batch));
    let band_count = if HAS_BANDS { batch.band_count } else { 1 };
    let (mut gains, mut power_w) = (batch.gains.reader(), batch.power.reader());
    let (mut noise_w, mut weights) = (batch.noise.reader(), batch.weights.reader());
    let mut serving = batch.serving.as_ref().map(StridedItems::reader);
    let mut topology = HAS_TOPOLOGY.then(|| LinkTopology::new(batch.station_count, link_count));
    let mut kernel = SinrKernel::new(simd, link_count, topology.as_ref());
    let mut is_valid = true;
    for row in 0..out.len() / width {
        let (network, mut sum) = (first + row, splat::<T, S>(simd, 0.0));
        if let (true, Some(topology), Some(serving)) = (HAS_TOPOLOGY, &mut topology, &mut serving) {
            topology.set_serving(serving.get(network));
        }
        for band in 0..band_count {
            let (item, start) = (network * band_count + band, row * width + band * link_count);
            let topology = topology.as_ref().filter(|_| HAS_TOPOLOGY);
            // The last vector may spill into the next results, which then overwrite it.
            is_valid &= kernel.compute_sinr(
                GainMatrix::new(simd, gains.get_padded(item), link_count, topology),
                power_w.get_padded(item),
                noise_w.get_padded(network),
                #[inline(always)]
                |offset, terms| match metric {
                    Metric::Sinr => store::<T, S>(terms.sinr, out, start + offset),
                    Metric::ExpectedRate => {
                        store::<T, S>(rate_model.compute_expected_rate(simd, terms.sinr), out, start + offset)
                    }
                    Metric::DeliveredRate => {
                        let mut rate = rate_model.compute_delivered_rate(simd, terms.sinr);
                        if band > 0 {
                            rate += load(simd, out, row * width + offset, T::ZERO);
                        }
                        store::<T, S>(rate, out, row * width + offset)
                    }
                    Metric::Reward => {
                        let weight = load(simd, weights.get(network), offset, T::ZERO);
                        sum += rate_model.compute_expected_rate(simd, terms.sinr) * weight
                    }
                },
            );
        }
        if metric == Metric::Reward {
            out[row] = sum.reduce_sum() / T::from_f64(link_count as f64);
        }
    }
    is_valid
}

/// Fill `out[network, band, link, k]` with the band's term of the team reward (eq. 16) when `link` transmits
/// `candidates_w[network, band, link, k]` and the other links keep the batch's powers.
pub fn compute_counterfactual_rewards<T: Real>(
    batch: &NetworkBatch<T>,
    candidates_w: &StridedItems<T>,
    candidate_count: usize,
    rate_model: RateModel<T>,
    out: &mut [T],
) -> Result<()> {
    let (link_count, width) = (batch.user_count, batch.user_count * candidate_count);
    let band_ns = 0.6 * (link_count * link_count * (candidate_count + 1)) as f64;
    fill_in_parallel(out, width, band_ns, 1, |first, out, interrupt| {
        dispatch!(get_level(), simd => {
            let (mut gains, mut power_w) = (batch.gains.reader(), batch.power.reader());
            let (mut noise_w, mut weights) = (batch.noise.reader(), batch.weights.reader());
            let mut serving = batch.serving.as_ref().map(StridedItems::reader);
            let mut topology = serving.as_ref().map(|_| LinkTopology::new(batch.station_count, link_count));
            let mut kernel = SinrKernel::new(simd, link_count, topology.as_ref());
            let (mut evaluator, mut candidates_w) = (CounterfactualEvaluator::new(), candidates_w.reader());
            for (item, out) in (first..).zip(out.chunks_exact_mut(width)) {
                let network = item / batch.band_count;
                if let (Some(topology), Some(serving)) = (&mut topology, &mut serving) {
                    topology.set_serving(serving.get(network));
                }
                let band = BandState {
                    gains: GainMatrix::new(simd, gains.get_padded(item), link_count, topology.as_ref()),
                    power_w: power_w.get(item),
                    noise_w: noise_w.get(network),
                    weights: weights.get(network),
                    rate_model,
                };
                if !kernel.compute_sinr(band.gains, band.power_w, band.noise_w, |_, _| {}) {
                    return Err(batch.gain_array.diagnose_invalid_value());
                }
                evaluator.load_band(&band)?;
                let rows = candidates_w.get(item).chunks_exact(candidate_count);
                for (link, (row, rewards)) in rows.zip(out.chunks_exact_mut(candidate_count)).enumerate() {
                    if link % 64 == 63 {
                        interrupt.check()?;
                    }
                    evaluator.compute_sum_rates(&band, Deviation::unilateral(link), row, rewards);
                }
                let scale = T::from_f64(1.0 / link_count as f64);
                out.iter_mut().for_each(|sum| *sum *= scale);
            }
            Ok(())
        })
    })
}
