//! Rates and rewards of given powers.

use pyo3::prelude::*;

use super::arrays::{InputArray, Object};
use super::call::{KernelCall, ResultAxes, dispatch_float_type};
use crate::ensure;
use crate::link::RateModel;
use crate::link::metrics::{Metric, compute_counterfactual_rewards, compute_metric};

fn evaluate_metric<'py>(
    call: KernelCall<'_, 'py>,
    metric: Metric,
    sinr_cap_db: Option<f64>,
) -> PyResult<Object<'py>> {
    let axes = ResultAxes { per_link: metric != Metric::Reward, ..ResultAxes::POWERS };
    dispatch_float_type!(call, T => call.run::<T, T>(axes, 1, |batch, out| {
        compute_metric(batch, metric, RateModel::from_cap_db(sinr_cap_db)?, out)
    }))
}

/// Each link's SINR (eq. 3), linear: gains[..., tx, rx], power_w[..., link] -> [..., link].
///
/// With serving[..., user], the index of each user's station, gains are [..., band, station, user],
/// and power_w and the result are [..., band, user].
#[pyfunction]
#[pyo3(signature = (gains, power_w, noise_w, *, serving=None))]
pub fn sinr<'py>(
    gains: &Object<'py>,
    power_w: &Object<'py>,
    noise_w: &Object<'py>,
    serving: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    evaluate_metric(KernelCall::new(gains, power_w, noise_w, None, serving)?, Metric::Sinr, None)
}

/// Each link's log2(1 + SINR) (eq. 4) in bit/s/Hz, shaped as sinr's. The SINR is capped at sinr_cap_db.
#[pyfunction]
#[pyo3(signature = (gains, power_w, noise_w, *, sinr_cap_db=None, serving=None))]
pub fn spectral_efficiency<'py>(
    gains: &Object<'py>,
    power_w: &Object<'py>,
    noise_w: &Object<'py>,
    sinr_cap_db: Option<f64>,
    serving: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let call = KernelCall::new(gains, power_w, noise_w, None, serving)?;
    evaluate_metric(call, Metric::ExpectedRate, sinr_cap_db)
}

/// The team reward (eq. 16): the mean over links of weight times spectral efficiency, [...].
///
/// With serving, as in sinr, a link's spectral efficiency is summed over the bands.
#[pyfunction]
#[pyo3(signature = (gains, power_w, noise_w, weights=None, *, sinr_cap_db=None, serving=None))]
pub fn reward<'py>(
    gains: &Object<'py>,
    power_w: &Object<'py>,
    noise_w: &Object<'py>,
    weights: Option<&Object<'py>>,
    sinr_cap_db: Option<f64>,
    serving: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    evaluate_metric(KernelCall::new(gains, power_w, noise_w, weights, serving)?, Metric::Reward, sinr_cap_db)
}

/// The team reward when one link transmits candidates_w[..., link, k] and the others keep power_w.
///
/// Returns [..., link, k], in O(n) for each. With serving, as in sinr, candidates_w and the result
/// are [..., band, user, k], and the result is that band's term of the reward.
#[pyfunction]
#[pyo3(signature = (gains, power_w, candidates_w, noise_w, weights=None, *, sinr_cap_db=None, serving=None))]
pub fn counterfactual_rewards<'py>(
    gains: &Object<'py>,
    power_w: &Object<'py>,
    candidates_w: &Object<'py>,
    noise_w: &Object<'py>,
    weights: Option<&Object<'py>>,
    sinr_cap_db: Option<f64>,
    serving: Option<&Object<'py>>,
) -> PyResult<Object<'py>> {
    let call = KernelCall::new(gains, power_w, noise_w, weights, serving)?;
    dispatch_float_type!(call, T => {
        let candidates = InputArray::<T>::new("candidates_w", candidates_w)?;
        let candidates = candidates.view();
        candidates.validate_non_negative()?;
        let count = candidates.shape.last().copied().unwrap_or(1);
        let leading = candidates.leading_shape(if serving.is_some() { 3 } else { 2 });
        let axes = ResultAxes { leading, per_link: true, trailing: &[count] };
        call.run::<T, T>(axes, 8 * count, |batch, out| {
            ensure!(count > 0, "candidates_w must hold at least one power for each link");
            let mut leading = batch.shape.clone();
            leading.extend(batch.serving.iter().map(|_| batch.band_count));
            let candidates = candidates.broadcast_items(&leading, &[batch.user_count, count])?;
            compute_counterfactual_rewards(batch, &candidates, count, RateModel::from_cap_db(sinr_cap_db)?, out)
        })
    })
}
