//! Linear prediction of the coming slot's gains, by each user from its own measurements.
//!
//! A user keeps a running mean `m` of every gain, and predicts `m + Σ_k c[k] (g[k] − m)` from the last
//! `TAP_COUNT` known gains `g[k]`. The coefficients `c` are the least-squares fit to its recent gains. All its
//! paths have the same Doppler frequency, so their samples are pooled.

use fearless_simd::prelude::*;

use crate::runtime::simd::{load, splat, store};
use crate::simulator::config::{GainHistoryMode, TAP_COUNT};
use crate::simulator::state::{MOMENT_COUNT, NetworkState};

/// The rows of `coefficients[row, user]`: one for each tap, and then the relative RMS prediction error.
pub const ROW_COUNT: usize = TAP_COUNT + 1;
/// The step size of the running means. Until 1 / `MEAN_STEP` slots are known, they are arithmetic means.
const MEAN_STEP: f32 = 0.02;
const FORGETTING_FACTOR: f32 = 0.99;
/// The number of paths that are added to the moments in each slot, in rotation.
const SAMPLED_PATH_COUNT: usize = 16;
/// The prior on the first coefficient, with the weight of one sample.
const PRIOR_COEFFICIENT: f32 = 0.5;
/// The lower bound on a prediction, as a fraction of the mean.
const MIN_PREDICTION_RATIO: f32 = 0.01;

/// Return the index of a moment in the packed lower triangle. Term `TAP_COUNT` is the target.
const fn pack_index(row: usize, column: usize) -> usize {
    row * (row + 1) / 2 + column
}

/// Add the gains that have just become known to the running means and the moments.
#[inline(always)]
pub fn update_statistics<S: Simd>(simd: S, state: &mut NetworkState) {
    let (config, known_count) = (state.config, state.known_count());
    let (delay, user_count) = (config.measurement.delay_slots, config.user_count);
    let latest = &state.gain_history[state.locate_known_gains(0)];
    if delay == 0 {
        // The coming slot's own gains are known, so averaging would only add error.
        return state.mean_gains.copy_from_slice(latest);
    }
    let step = MEAN_STEP.max(1.0 / known_count as f32);
    for (mean, &gain) in state.mean_gains.iter_mut().zip(latest) {
        *mean += step * (gain - *mean);
    }
    let is_learned = config.measurement.history_mode == GainHistoryMode::LearnedPrediction;
    if !is_learned || known_count < (delay + TAP_COUNT) as u64 {
        return;
    }
    let ages: [_; TAP_COUNT + 1] =
        std::array::from_fn(|term| if term == TAP_COUNT { 0 } else { delay + term });
    let terms = ages.map(|age| state.locate_known_gains(age)).map(|range| &state.gain_history[range]);
    let (path_count, zero) = (config.band_count * config.station_count, splat::<f32, S>(simd, 0.0));
    let first = (known_count * SAMPLED_PATH_COUNT as u64 % path_count as u64) as usize;
    for offset in (0..user_count).step_by(S::f32s::LEN) {
        let mut sums = [zero; MOMENT_COUNT];
        for path in (first..path_count).chain(0..first).take(SAMPLED_PATH_COUNT) {
            let mean = load(simd, state.mean_gains, path * user_count + offset, 0.0);
            let is_nonzero = mean.simd_gt(f32::MIN_POSITIVE).select(zero + 1.0, zero);
            let (scale, mut deviations) = (is_nonzero / mean.max(f32::MIN_POSITIVE), [zero; TAP_COUNT + 1]);
            for (deviation, gains) in deviations.iter_mut().zip(terms) {
                *deviation = (load(simd, gains, path * user_count + offset, 0.0) - mean) * scale;
            }
            for row in 0..=TAP_COUNT {
                for column in 0..=row {
                    let sum = &mut sums[pack_index(row, column)];
                    *sum = deviations[row].mul_add(deviations[column], *sum);
                }
            }
            sums[MOMENT_COUNT - 1] += is_nonzero;
        }
        for (moments, sum) in state.moments.chunks_exact_mut(user_count).zip(sums) {
            store::<f32, S>(
                load(simd, moments, offset, 0.0).mul_add(FORGETTING_FACTOR, sum),
                moments,
                offset,
            );
        }
    }
}

/// Solve the ridge regression of the vector of users at `offset`, and return its `ROW_COUNT` rows.
#[inline(always)]
fn solve_regression<S: Simd>(simd: S, state: &NetworkState, offset: usize) -> [S::f32s; ROW_COUNT] {
    let zero = splat::<f32, S>(simd, 0.0);
    let mut sums = [zero; MOMENT_COUNT];
    for (sum, moments) in sums.iter_mut().zip(state.moments.chunks_exact(state.config.user_count)) {
        *sum = load(simd, moments, offset, 0.0);
    }
    for term in 0..=TAP_COUNT {
        sums[pack_index(term, term)] += 1.0;
    }
    sums[pack_index(TAP_COUNT, 0)] += PRIOR_COEFFICIENT;
    // Gaussian elimination leaves the residual sum of squares in the last diagonal entry.
    for pivot in 0..TAP_COUNT {
        let inverse_pivot = (zero + 1.0) / sums[pack_index(pivot, pivot)].max(0.5);
        for row in (pivot + 1..=TAP_COUNT).rev() {
            let factor = sums[pack_index(row, pivot)] * inverse_pivot;
            for column in pivot + 1..=row {
                sums[pack_index(row, column)] -= factor * sums[pack_index(column, pivot)];
            }
            sums[pack_index(row, pivot)] = factor;
        }
    }
    let mut rows = [zero; ROW_COUNT];
    for tap in (0..TAP_COUNT).rev() {
        rows[tap] = sums[pack_index(TAP_COUNT, tap)];
        for later in tap + 1..TAP_COUNT {
            rows[tap] -= sums[pack_index(later, tap)] * rows[later];
        }
    }
    rows[TAP_COUNT] =
        (sums[pack_index(TAP_COUNT, TAP_COUNT)].max(0.0) / (sums[MOMENT_COUNT - 1] + 1.0)).sqrt();
    rows
}

#[inline(always)]
fn fit_coefficients<S: Simd>(simd: S, state: &NetworkState, coefficients: &mut [f32]) {
    let (user_count, delay) = (state.config.user_count, state.config.measurement.delay_slots);
    let correlation = match state.config.measurement.history_mode {
        GainHistoryMode::FixedPrediction(rho) => rho.powi(2 * delay as i32),
        _ if delay == 0 => 1.0,
        _ => {
            for offset in (0..user_count).step_by(S::f32s::LEN) {
                let solution = solve_regression(simd, state, offset);
                for (row, values) in coefficients.chunks_exact_mut(user_count).zip(solution) {
                    store::<f32, S>(values, row, offset);
                }
            }
            return;
        }
    };
    coefficients.fill(0.0);
    coefficients[..user_count].fill(correlation);
    coefficients[TAP_COUNT * user_count..].fill((1.0 - correlation * correlation).sqrt());
}

/// Fill `coefficients[row, user]` with each user's fit, and `out[band, station, user]` with its predictions.
#[inline(always)]
pub fn predict_gains<S: Simd>(simd: S, state: &NetworkState, coefficients: &mut [f32], out: &mut [f32]) {
    let (user_count, config) = (state.config.user_count, &state.config.measurement);
    fit_coefficients(simd, state, coefficients);
    if config.delay_slots == 0 {
        return out[..state.mean_gains.len()].copy_from_slice(state.mean_gains);
    }
    let is_learned = config.history_mode == GainHistoryMode::LearnedPrediction;
    let min_ratio = if is_learned { MIN_PREDICTION_RATIO } else { 0.0 };
    let taps: [&[f32]; TAP_COUNT] = std::array::from_fn(|tap| {
        &state.gain_history[state.locate_known_gains(if is_learned { tap } else { 0 })]
    });
    for start in (0..state.mean_gains.len()).step_by(user_count) {
        // The last vector may spill into the next row, which then overwrites it.
        for offset in (0..user_count).step_by(S::f32s::LEN) {
            let mean = load(simd, state.mean_gains, start + offset, 0.0);
            let mut predicted = mean;
            for (tap, gains) in taps.iter().enumerate() {
                let coefficient = load(simd, coefficients, tap * user_count + offset, 0.0);
                predicted = (load(simd, gains, start + offset, 0.0) - mean).mul_add(coefficient, predicted);
            }
            store::<f32, S>(predicted.max(mean * min_ratio), out, start + offset);
        }
    }
}
