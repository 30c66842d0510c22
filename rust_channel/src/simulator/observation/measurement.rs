//! Users' measurements (eq. 14). Measurement error and quantisation enter here alone.

use fearless_simd::prelude::*;

use super::top_k::select_top_k;
use crate::actor::inputs::ActorInput;
use crate::error::Result;
use crate::link::sinr::{SinrKernel, SinrTerms};
use crate::link::{GainMatrix, create_lane_mask};
use crate::random::{Subject, TILE_LEN};
use crate::runtime::memory::allocate_filled;
use crate::runtime::simd::{MAX_LANES, load, splat, store};
use crate::simulator::config::{GainHistoryMode, SimulatorConfig};
use crate::simulator::state::{
    DIRECT_GAIN_ROW, INTERCELL_ROW, INTERFERENCE_ROW, NetworkState, POWER_ROW, RANKED_ROW,
};
use crate::units::{convert_vector_from_db, convert_vector_to_db};

/// Write the gain and the interference of the vector of users at `offset` into `measurement[row, user]`.
#[inline(always)]
pub fn record_sinr_terms<S: Simd>(
    config: &SimulatorConfig,
    offset: usize,
    terms: &SinrTerms<f32, S>,
    measurement: &mut [f32],
) {
    let SinrTerms { direct_gain, intercell_w, interference_w, .. } = *terms;
    // A scheduled station serves one user at a time, so its power for another user is not interference.
    let interference_w = if config.constraints.is_scheduled() { intercell_w } else { interference_w };
    let rows =
        [(DIRECT_GAIN_ROW, direct_gain), (INTERCELL_ROW, intercell_w), (INTERFERENCE_ROW, interference_w)];
    for (row, values) in rows {
        // A single vector is faster to store whole. The later rows overwrite what it spills.
        let end =
            if config.user_count < S::f32s::LEN { measurement.len() } else { (row + 1) * config.user_count };
        store::<f32, S>(values, &mut measurement[row * config.user_count..end], offset);
    }
}

/// Records measurements, and owns the scratch buffers for it.
pub struct MeasurementRecorder {
    noisy_gains: Vec<f32>,
    active_links: Vec<usize>,
    top_w: Vec<f32>,
}

impl MeasurementRecorder {
    pub fn new(config: &SimulatorConfig) -> Result<Self> {
        let stride = config.user_count.next_multiple_of(MAX_LANES);
        let noisy_len = if config.measurement.is_exact() { 0 } else { config.path_count() };
        Ok(Self {
            noisy_gains: allocate_filled(0.0, &[noisy_len], "the measurements")?,
            active_links: Vec::new(),
            top_w: vec![0.0; stride * config.observation.interferer_count],
        })
    }

    /// Record the measurement of `band` from `true_gains[station, user]` and `power_w[user]`.
    ///
    /// If measurements are exact, the caller has called `record_sinr_terms` while computing the rates.
    #[inline(always)]
    pub fn record_band<S: Simd>(
        &mut self,
        simd: S,
        state: &mut NetworkState,
        band: usize,
        true_gains: &[f32],
        power_w: &[f32],
        kernel: &mut SinrKernel<f32, S>,
    ) {
        let (config, index, user_count) =
            (state.config, state.clock.measurement_count, state.config.user_count);
        let mut gains = GainMatrix::new(simd, true_gains, user_count, state.topology.as_non_square());
        let range = state.locate_measurement(index, band);
        if !config.measurement.is_exact() {
            self.noisy_gains.copy_from_slice(gains.as_slice());
            add_measurement_error(simd, state, band, &mut self.noisy_gains);
            gains = gains.with_values(&self.noisy_gains);
            let measurement = &mut state.measurements[range.clone()];
            kernel.compute_sinr(
                gains,
                power_w,
                &config.noise_w,
                #[inline(always)]
                |offset, terms| record_sinr_terms(config, offset, &terms, measurement),
            );
        }
        if config.measurement.history_mode != GainHistoryMode::Disabled {
            let start = state.locate_gains(index).start + band * config.path_count();
            state.gain_history[start..][..config.path_count()].copy_from_slice(gains.as_slice());
        }
        let (rank_count, lanes) = (config.observation.interferer_count, S::f32s::LEN);
        let (measurement, top_w) =
            (&mut state.measurements[range], &mut self.top_w[..gains.vector_count() * rank_count * lanes]);
        measurement[POWER_ROW * user_count..][..user_count].copy_from_slice(&power_w[..user_count]);
        rank_interferers(config, gains, power_w, &mut self.active_links, top_w);
        for rank in 0..rank_count {
            // The last vector may spill into the next rank, which then overwrites it.
            let row = &mut measurement[(RANKED_ROW + rank) * user_count..];
            for v in 0..gains.vector_count() {
                store::<f32, S>(load(simd, top_w, (v * rank_count + rank) * lanes, 0.0), row, v * lanes);
            }
        }
    }
}

/// Multiply one band's `gains` by a log-normal error, and quantise them in dB. Zeros stay zero.
#[inline(always)]
fn add_measurement_error<S: Simd>(simd: S, state: &NetworkState, band: usize, gains: &mut [f32]) {
    let (config, key) = (
        &state.config.measurement,
        state.config.random.derive_key(state.network, Subject::MeasurementErrors),
    );
    let (zero, first_tile) = (splat::<f32, S>(simd, 0.0), band * gains.len().div_ceil(2 * TILE_LEN));
    for (tile, gains) in (first_tile as u64..).zip(gains.chunks_mut(2 * TILE_LEN)) {
        let has_error = config.error_db > 0.0;
        let normals = if has_error { key.generate_normal_tile(state.clock.slot, tile) } else { [0.0; _] };
        for offset in (0..gains.len()).step_by(S::f32s::LEN) {
            let gain = load(simd, gains, offset, 0.0);
            let mut db =
                load(simd, &normals, offset, 0.0).mul_add(config.error_db, convert_vector_to_db(simd, gain));
            if config.step_db > 0.0 {
                db = (db / config.step_db).round_ties_even() * config.step_db;
            }
            store::<f32, S>(gain.simd_gt(zero).select(convert_vector_from_db(simd, db), zero), gains, offset);
        }
    }
}

/// Fill `top_w[v, rank, lane]` with the watts of each user's strongest interfering links.
#[inline(always)]
fn rank_interferers<S: Simd>(
    config: &SimulatorConfig,
    gains: GainMatrix<f32, S>,
    power_w: &[f32],
    active_links: &mut Vec<usize>,
    top_w: &mut [f32],
) {
    let (simd, rank_count) = (gains.simd, config.observation.interferer_count);
    if gains.topology.is_none() {
        return select_top_k(
            simd,
            config.user_count,
            rank_count,
            #[inline(always)]
            |link, v| gains.load_cross_gains(link, v) * power_w[link],
            top_w,
        );
    }
    active_links.clear();
    active_links.extend((0..config.user_count).filter(|&link| power_w[link] > 0.0));
    select_top_k(
        simd,
        active_links.len(),
        rank_count,
        #[inline(always)]
        |row, v| {
            let (link, transmitter) = (active_links[row], gains.get_transmitter(active_links[row]));
            if config.constraints.is_scheduled() {
                gains.load_cross_gains(transmitter, v) * power_w[link]
            } else if link / S::f32s::LEN == v {
                gains.load_row(transmitter, v) * create_lane_mask::<f32, S>(simd, link) * power_w[link]
            } else {
                gains.load_row(transmitter, v) * power_w[link]
            }
        },
        top_w,
    );
}

/// Write the inputs that need no reports into the observations, and zero the other inputs.
#[inline(always)]
pub fn write_local_inputs(state: &mut NetworkState) {
    let (config, is_known) = (state.config, state.known_count() > 0);
    let (user_count, width) = (config.user_count, config.input_count());
    let observations = std::mem::take(&mut state.observations);
    if config.observation.has_reports || !is_known {
        observations.fill(0.0);
    }
    for band in (0..config.band_count).filter(|_| is_known) {
        let rows = &mut observations[band * user_count * width..][..user_count * width];
        let measurement = state.get_known_measurement(band);
        let get_row = |row: usize| &measurement[row * user_count..][..user_count];
        for (column, input) in config.observation.inputs.iter().enumerate() {
            let values = match *input {
                ActorInput::Power if config.constraints.is_scheduled() => {
                    let power_w = get_row(POWER_ROW);
                    for station in 0..config.station_count {
                        let total_w = state.topology.iter_users(station).map(|user| power_w[user]).sum();
                        state
                            .topology
                            .iter_users(station)
                            .for_each(|user| rows[user * width + column] = total_w);
                    }
                    continue;
                }
                ActorInput::Limit => {
                    for user in 0..user_count {
                        rows[user * width + column] = state.get_limit_w(user);
                    }
                    continue;
                }
                ActorInput::Reported(_) => continue,
                ActorInput::Power => get_row(POWER_ROW),
                ActorInput::Direct => get_row(DIRECT_GAIN_ROW),
                ActorInput::Interference => get_row(INTERFERENCE_ROW),
                ActorInput::Interferer(rank) => get_row(RANKED_ROW + rank),
                ActorInput::Weight => &*state.weights,
                ActorInput::Noise => &config.noise_w,
            };
            for (user, &value) in values[..user_count].iter().enumerate() {
                rows[user * width + column] = value;
            }
        }
    }
    state.observations = observations;
}
