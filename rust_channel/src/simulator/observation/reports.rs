//! Users' reports, and the interference that each station predicts from them for its own users.
//!
//! Once per slot, a user reports its predicted gains from its own station and its strongest neighbours, and
//! the total interference from all other stations. From that and the neighbours' planned powers, its station
//! predicts its interference. So a turn costs O(users × neighbours).

use fearless_simd::prelude::*;

use super::prediction::{ROW_COUNT, predict_gains};
use super::top_k::select_top_k;
use crate::error::Result;
use crate::link::sinr::InterferenceSum;
use crate::link::{GainMatrix, LinkTopology};
use crate::runtime::memory::allocate_filled;
use crate::runtime::simd::{MAX_LANES, gather, iter_set_bits, load, splat, store};
use crate::simulator::config::{SimulatorConfig, TAP_COUNT};
use crate::simulator::state::{NetworkState, POWER_ROW};

/// One slot's reports. Rows of users have the length `stride`, so that vectors load and store whole.
#[derive(Default)]
pub struct Reports {
    pub stride: usize,
    rank_count: usize,
    /// Station `s` receives the reports of `reporters[offsets[s]..offsets[s + 1]]`.
    offsets: Vec<usize>,
    reporters: Vec<u32>,
    /// `[rank, user]`: the stations that a user reports to, padded with `station_count`, which has no power.
    neighbours: Vec<u32>,
    neighbour_counts: Vec<u32>,
    /// `[user]`: it reports to the stations whose mean gain exceeds this. Infinite if it has no data.
    thresholds: Vec<f32>,
    top_gains: Vec<f32>,
    /// `[station, user]`: the mean gains summed over the bands. Empty with one band.
    wideband_gains: Vec<f32>,
    coefficients: Vec<f32>,
    /// `[band, station, user]`
    pub predicted_gains: Vec<f32>,
    /// `[band, rank, user]`: the predicted gains from `neighbours`.
    neighbour_gains: Vec<f32>,
    /// The next five are `[band, user]`. The far interference is that of all stations but the neighbours.
    pub direct_gains: Vec<f32>,
    pub mean_direct_gains: Vec<f32>,
    pub mean_interference_w: Vec<f32>,
    far_strongest_w: Vec<f32>,
    far_residual_w: Vec<f32>,
    /// `[station]`: its largest power on one band, and the sum of its other powers.
    station_largest_w: Vec<f32>,
    station_residual_w: Vec<f32>,
    /// `[user]`: the same, over the other users of its cell.
    intracell_largest_w: Vec<f32>,
    intracell_residual_w: Vec<f32>,
}

impl Reports {
    pub fn new(config: &SimulatorConfig) -> Result<Self> {
        let SimulatorConfig { user_count, station_count, band_count, .. } = *config;
        let stride = user_count.next_multiple_of(MAX_LANES);
        let rank_count = config.observation.neighbour_count.min(station_count - 1);
        let allocate = |shape: &[usize]| allocate_filled(0.0, shape, "the reports");
        Ok(Self {
            neighbours: allocate_filled(0, &[rank_count, stride], "the reports")?,
            neighbour_counts: vec![0; user_count],
            thresholds: allocate(&[stride])?,
            top_gains: allocate(&[rank_count + 1, stride])?,
            wideband_gains: allocate(&[if band_count > 1 { config.path_count() } else { 0 }])?,
            coefficients: allocate(&[ROW_COUNT, user_count])?,
            predicted_gains: allocate(&[band_count * config.path_count() + MAX_LANES])?,
            neighbour_gains: allocate(&[band_count, rank_count, stride])?,
            direct_gains: allocate(&[band_count, stride])?,
            mean_direct_gains: allocate(&[band_count, stride])?,
            mean_interference_w: allocate(&[band_count, stride])?,
            far_strongest_w: allocate(&[band_count, stride])?,
            far_residual_w: allocate(&[band_count, stride])?,
            station_largest_w: allocate(&[station_count + 1])?,
            station_residual_w: allocate(&[station_count + 1])?,
            intracell_largest_w: allocate(&[stride])?,
            intracell_residual_w: allocate(&[stride])?,
            stride,
            rank_count,
            ..Self::default()
        })
    }

    /// Return the users of other stations who report to `station`.
    #[inline(always)]
    pub fn get_reporters(&self, station: usize) -> &[u32] {
        &self.reporters[self.offsets[station]..self.offsets[station + 1]]
    }

    /// Return the RMS prediction error of `user`, relative to the mean gain.
    #[inline(always)]
    pub fn get_uncertainty(&self, user: usize) -> f32 {
        self.coefficients[TAP_COUNT * self.neighbour_counts.len() + user]
    }

    /// Compute this slot's report of every user that has data.
    #[inline(always)]
    pub fn collect_reports<S: Simd>(&mut self, simd: S, state: &NetworkState) {
        let (config, topology) = (state.config, &*state.topology);
        predict_gains(simd, state, &mut self.coefficients, &mut self.predicted_gains);
        let mut wideband = std::mem::take(&mut self.wideband_gains);
        if config.band_count > 1 {
            wideband.fill(0.0);
            for means in state.mean_gains.chunks_exact(config.path_count()) {
                wideband.iter_mut().zip(means).for_each(|(sum, mean)| *sum += mean);
            }
        }
        let values = if config.band_count > 1 { &wideband } else { &*state.mean_gains };
        let ranking_gains = GainMatrix::new(simd, values, config.user_count, Some(topology));
        self.select_neighbours(state, ranking_gains);
        for band in 0..config.band_count {
            let last_power_w = state.get_known_row(band, POWER_ROW);
            topology.sum_powers(last_power_w, &mut self.station_largest_w, &mut self.intracell_residual_w);
            self.report_band(state, ranking_gains, band);
        }
        self.wideband_gains = wideband;
    }

    #[inline(always)]
    fn select_neighbours<S: Simd>(&mut self, state: &NetworkState, gains: GainMatrix<f32, S>) {
        let (simd, lanes, k, station_count) =
            (gains.simd, S::f32s::LEN, self.rank_count + 1, gains.transmitter_count());
        self.thresholds.fill(0.0);
        if k < station_count {
            let top = &mut self.top_gains[..gains.vector_count() * k * lanes];
            select_top_k(
                simd,
                station_count,
                k,
                #[inline(always)]
                |station, v| gains.load_cross_gains(station, v),
                top,
            );
            for (thresholds, ranks) in self.thresholds.chunks_mut(lanes).zip(top.chunks(k * lanes)) {
                thresholds.copy_from_slice(&ranks[(k - 1) * lanes..]);
            }
        }
        for (user, threshold) in self.thresholds.iter_mut().enumerate() {
            if user >= gains.link_count || state.get_weight(user) == 0.0 {
                *threshold = f32::INFINITY;
            }
        }
        self.neighbours.fill(station_count as u32);
        self.neighbour_counts.fill(0);
        self.reporters.clear();
        self.offsets.clear();
        self.offsets.push(0);
        for station in 0..station_count {
            for v in 0..gains.vector_count() {
                let thresholds = load(simd, &self.thresholds, v * lanes, 0.0);
                for lane in iter_set_bits(gains.load_cross_gains(station, v).simd_gt(thresholds).to_bitmask())
                {
                    let user = v * lanes + lane;
                    self.reporters.push(user as u32);
                    self.neighbours[self.neighbour_counts[user] as usize * self.stride + user] =
                        station as u32;
                    self.neighbour_counts[user] += 1;
                }
            }
            self.offsets.push(self.reporters.len());
        }
    }

    /// Compute the reports of `band`. `station_largest_w` and `intracell_residual_w` must hold the total
    /// and intracell powers of the measured slot.
    #[inline(always)]
    fn report_band<S: Simd>(&mut self, state: &NetworkState, ranking_gains: GainMatrix<f32, S>, band: usize) {
        let (config, simd, lanes) = (state.config, ranking_gains.simd, S::f32s::LEN);
        let means = ranking_gains.with_values(&state.mean_gains[band * config.path_count()..]);
        let predicted = ranking_gains.with_values(&self.predicted_gains[band * config.path_count()..]);
        let (totals_w, zero) = (&self.station_largest_w[..config.station_count], splat::<f32, S>(simd, 0.0));
        if config.constraints.is_scheduled() {
            self.intracell_residual_w.fill(0.0);
        }
        for v in 0..means.vector_count() {
            let (mean_direct, threshold) =
                (means.load_direct_gains(v), load(simd, &self.thresholds, v * lanes, 0.0));
            let mut mean_interference_w =
                mean_direct * load(simd, &self.intracell_residual_w, v * lanes, 0.0);
            let mut far = InterferenceSum::<f32, S>::from_noise(simd, zero);
            for (station, &total_w) in totals_w.iter().enumerate().filter(|(_, total_w)| **total_w > 0.0) {
                mean_interference_w =
                    means.load_cross_gains(station, v).mul_add(total_w, mean_interference_w);
                let is_neighbour = ranking_gains.load_row(station, v).simd_gt(threshold);
                far.add_term(is_neighbour.select(zero, predicted.load_cross_gains(station, v)) * total_w);
            }
            let offset = band * self.stride + v * lanes;
            store::<f32, S>(predicted.load_direct_gains(v), &mut self.direct_gains, offset);
            store::<f32, S>(mean_direct, &mut self.mean_direct_gains, offset);
            store::<f32, S>(mean_interference_w, &mut self.mean_interference_w, offset);
            store::<f32, S>(far.strongest_w, &mut self.far_strongest_w, offset);
            store::<f32, S>(far.residual_w, &mut self.far_residual_w, offset);
        }
        let rows = self.neighbour_gains[band * self.rank_count * self.stride..].chunks_exact_mut(self.stride);
        for (gains, stations) in rows.zip(self.neighbours.chunks_exact(self.stride)) {
            for (user, (gain, &station)) in gains.iter_mut().zip(stations).enumerate() {
                let station = station as usize;
                *gain = if station < config.station_count { predicted.get_gain(station, user) } else { 0.0 };
            }
        }
    }

    /// Split each station's planned `power_w[user]` into its largest and the sum of the others. If
    /// `has_intracell`, do the same for the other users of each user's cell.
    #[inline(always)]
    pub fn summarise_powers(&mut self, topology: &LinkTopology<f32>, power_w: &[f32], has_intracell: bool) {
        for station in 0..topology.station_count() {
            let (mut first, mut second, mut residual) = (0f32, 0f32, 0.0);
            for user in topology.iter_users(station) {
                let smaller = first.min(power_w[user]);
                residual += second.min(smaller);
                (first, second) = (first.max(power_w[user]), second.max(smaller));
            }
            (self.station_largest_w[station], self.station_residual_w[station]) = (first, second + residual);
            for user in topology.iter_users(station).filter(|_| has_intracell) {
                self.intracell_largest_w[user] = if power_w[user] == first { second } else { first };
                self.intracell_residual_w[user] = residual + (second - power_w[user]).max(0.0);
            }
        }
    }

    /// Return the interference on `band`, without noise, at the vector of users at `offset`, under the powers
    /// that were last summarised.
    #[inline(always)]
    pub fn compute_interference<S: Simd>(
        &self,
        simd: S,
        band: usize,
        offset: usize,
        has_intracell: bool,
    ) -> InterferenceSum<f32, S> {
        let mut sum = InterferenceSum::<f32, S> {
            strongest_w: load(simd, &self.far_strongest_w, band * self.stride + offset, 0.0),
            residual_w: load(simd, &self.far_residual_w, band * self.stride + offset, 0.0),
        };
        let neighbour_gains = &self.neighbour_gains[band * self.rank_count * self.stride..];
        for rank in 0..self.rank_count {
            let stations = &self.neighbours[rank * self.stride + offset..][..S::f32s::LEN];
            let gains = load(simd, neighbour_gains, rank * self.stride + offset, 0.0);
            sum.add_term(gains * gather(simd, &self.station_largest_w, stations));
            if has_intracell {
                sum.residual_w =
                    gains.mul_add(gather(simd, &self.station_residual_w, stations), sum.residual_w);
            }
        }
        if has_intracell {
            let gains = load(simd, &self.direct_gains, band * self.stride + offset, 0.0);
            sum.add_term(gains * load(simd, &self.intracell_largest_w, offset, 0.0));
            sum.residual_w =
                gains.mul_add(load(simd, &self.intracell_residual_w, offset, 0.0), sum.residual_w);
        }
        sum
    }
}
