//! The inputs that a link computes in its turn, from users' reports and the other links' planned powers.

use fearless_simd::prelude::*;

use super::interference_cost::{
    InterferenceCost, POWER_FRACTIONS, Transmission, UserReport, compute_interference_cost,
};
use super::reports::Reports;
use crate::actor::inference::LinkState;
use crate::actor::inputs::{ActorInput, REPORTED_INPUTS, ReportedInput};
use crate::actor::scaling::ReferenceLevels;
use crate::error::Result;
use crate::link::{Access, GainMatrix};
use crate::runtime::memory::allocate_filled;
use crate::runtime::simd::{load, store};
use crate::simulator::config::SimulatorConfig;
use crate::simulator::scheduler::PlannedPowers;
use crate::simulator::state::NetworkState;

/// In bit/s/Hz. It keeps the ratios of scheduling metrics finite.
const MIN_RATE: f32 = 1e-6;

/// A user's link on one band.
#[derive(Clone, Copy)]
pub struct BandLink {
    pub band: usize,
    pub user: usize,
}

impl BandLink {
    /// Return its observation, as an actor takes it.
    #[inline(always)]
    pub fn get_state<'a>(self, state: &'a NetworkState) -> LinkState<'a> {
        let (config, Self { band, user }) = (state.config, self);
        let levels = ReferenceLevels { limit_w: state.get_limit_w(user), noise_w: config.noise_w[user] };
        let state = &state.observations[(band * config.user_count + user) * config.input_count()..];
        LinkState { user, state, levels }
    }
}

/// Computes the reported inputs, and owns the scratch buffers for it.
#[derive(Default)]
pub struct FeatureBuilder {
    pub reports: Reports,
    /// Each reported input, with its column in the observation.
    columns: Vec<(usize, ReportedInput)>,
    /// `[user]`, padded to `reports.stride`.
    limits_w: Vec<f32>,
    weights: Vec<f32>,
    /// `[band, user]`, padded likewise: the predicted interference under the plan, without noise.
    strongest_w: Vec<f32>,
    residual_w: Vec<f32>,
    /// The predicted rates at each of `POWER_FRACTIONS`, and at full power without the strongest interferer.
    rates: [Vec<f32>; 3],
    cleared_rates: Vec<f32>,
    /// One for each user, and then `UserReport::PADDING`.
    user_reports: Vec<UserReport>,
    interfered_users: Vec<u32>,
}

impl FeatureBuilder {
    pub fn new(config: &SimulatorConfig) -> Result<Self> {
        let reports = Reports::new(config)?;
        let rows = allocate_filled(0.0, &[config.band_count, reports.stride], "the reports")?;
        let columns =
            config.observation.inputs.iter().enumerate().filter_map(|(column, input)| match *input {
                ActorInput::Reported(input) => Some((column, input)),
                _ => None,
            });
        Ok(Self {
            columns: columns.collect(),
            limits_w: vec![0.0; reports.stride],
            weights: vec![0.0; reports.stride],
            strongest_w: rows.clone(),
            residual_w: rows.clone(),
            cleared_rates: rows.clone(),
            rates: std::array::repeat(rows),
            user_reports: vec![UserReport::PADDING; config.user_count + 1],
            interfered_users: Vec::new(),
            reports,
        })
    }

    /// Collect the users' reports, limits and weights, which hold for all turns of the slot.
    #[inline(always)]
    pub fn begin_slot<S: Simd>(&mut self, simd: S, state: &NetworkState) {
        self.reports.collect_reports(simd, state);
        for user in 0..state.config.user_count {
            self.limits_w[user] = state.get_limit_w(user);
            self.weights[user] = state.get_weight(user);
        }
    }

    /// Write the reported inputs of `links` into the observations. `progress` is the fraction of turns done.
    #[inline(always)]
    pub fn write_inputs<S: Simd>(
        &mut self,
        simd: S,
        state: &mut NetworkState,
        links: &[BandLink],
        plan: &PlannedPowers,
        progress: f32,
    ) {
        let (config, user_count, width) = (state.config, state.config.user_count, state.config.input_count());
        let (topology, is_scheduled) = (&*state.topology, config.constraints.is_scheduled());
        for band in 0..config.band_count {
            self.predict_rates(simd, state, band, &plan.power_w[band * user_count..]);
        }
        for band_links in links.chunk_by(|a, b| a.band == b.band) {
            let band = band_links[0].band;
            let (planned_w, selected) =
                (&plan.power_w[band * user_count..], &plan.selected[band * user_count..]);
            self.update_user_reports(&config.noise_w, band, planned_w, selected);
            // The links of a scheduled station share one transmission, and so one cost.
            let get_station = |link: &BandLink| topology.get_station(link.user);
            for group in band_links.chunk_by(|a, b| is_scheduled && get_station(a) == get_station(b)) {
                let (user, station) = (group[0].user, get_station(&group[0]));
                let power_w = match is_scheduled {
                    true => topology.iter_users(station).map(|user| planned_w[user]).sum(),
                    false => planned_w[user],
                };
                self.list_interfered_users(state, user, selected);
                let padded_len = self.interfered_users.len().next_multiple_of(S::f32s::LEN);
                self.interfered_users.resize(padded_len, user_count as u32);
                let predicted = &self.reports.predicted_gains[band * config.path_count()..];
                let cost = compute_interference_cost(
                    GainMatrix::new(simd, predicted, user_count, Some(topology)),
                    config.rate_model,
                    Transmission { transmitter: station, power_w, limit_w: self.limits_w[user] },
                    &self.interfered_users,
                    &self.user_reports,
                );
                let best_metric =
                    group.iter().fold(0.0, |best: f32, &link| best.max(self.compute_metric(link)));
                for &link in group {
                    let mut values = self.compute_link_inputs(config, link, &cost);
                    let mut set = |input: ReportedInput, value: f32| values[input as usize] = value;
                    set(ReportedInput::PlannedPower, power_w);
                    set(ReportedInput::Selected, selected[link.user]);
                    set(ReportedInput::Progress, progress);
                    set(ReportedInput::ShareOfBestUser, self.compute_metric(link) / best_metric);
                    let row = &mut state.observations[(band * user_count + link.user) * width..][..width];
                    self.columns.iter().for_each(|&(column, input)| row[column] = values[input as usize]);
                }
            }
        }
    }

    /// Predict the interference and rates on `band` of the users with data, given the planned `power_w[user]`.
    #[inline(always)]
    fn predict_rates<S: Simd>(&mut self, simd: S, state: &NetworkState, band: usize, power_w: &[f32]) {
        let (config, model) = (state.config, state.config.rate_model);
        let has_intracell = !config.constraints.is_scheduled() && !state.topology.is_square();
        self.reports.summarise_powers(state.topology, power_w, has_intracell);
        for offset in (0..config.user_count).step_by(S::f32s::LEN) {
            if load(simd, &self.weights, offset, 0.0).simd_gt(0.0).all_false() {
                continue;
            }
            let index = band * self.reports.stride + offset;
            let interference = self.reports.compute_interference(simd, band, offset, has_intracell);
            store::<f32, S>(interference.strongest_w, &mut self.strongest_w, index);
            store::<f32, S>(interference.residual_w, &mut self.residual_w, index);
            let signal_w =
                load(simd, &self.reports.direct_gains, index, 0.0) * load(simd, &self.limits_w, offset, 0.0);
            let cleared_w = interference.residual_w + load(simd, &config.noise_w, offset, 1.0);
            let sinr = signal_w / (cleared_w + interference.strongest_w);
            for (rates, fraction) in self.rates.iter_mut().zip(POWER_FRACTIONS) {
                store::<f32, S>(model.compute_expected_rate(simd, sinr * fraction), rates, index);
            }
            let cleared_rate = model.compute_expected_rate(simd, signal_w / cleared_w);
            store::<f32, S>(cleared_rate, &mut self.cleared_rates, index);
        }
    }

    #[inline(always)]
    fn update_user_reports(&mut self, noise_w: &[f32], band: usize, power_w: &[f32], selected: &[f32]) {
        for user in (0..self.weights.len()).filter(|&user| self.weights[user] > 0.0) {
            let index = band * self.reports.stride + user;
            let (gain, weight) = (self.reports.direct_gains[index], self.weights[user]);
            let (strongest_w, residual_w) = (self.strongest_w[index], self.residual_w[index] + noise_w[user]);
            let (signal_w, full_signal_w) = (gain * power_w[user], gain * self.limits_w[user]);
            let entries = [strongest_w, residual_w, signal_w, full_signal_w, weight, weight * selected[user]];
            self.user_reports[user].0[..6].copy_from_slice(&entries);
        }
    }

    /// List the users who report to the station of `user` and, unless it is scheduled, its other users.
    #[inline(always)]
    fn list_interfered_users(&mut self, state: &NetworkState, user: usize, selected: &[f32]) {
        let (station, access) = (state.topology.get_station(user), state.config.constraints.access);
        let users = &mut self.interfered_users;
        users.clear();
        users.extend_from_slice(self.reports.get_reporters(station));
        if access != Access::Scheduled {
            let others = state.topology.iter_users(station).filter(|&other| other != user);
            users.extend(others.filter(|&other| self.weights[other] > 0.0).map(|other| other as u32));
        }
        if access != Access::Simultaneous {
            // Most terms of the cost need only the few selected users, so those go into the first vectors.
            let mut selected_count = 0;
            for index in 0..users.len() {
                if selected[users[index] as usize] > 0.0 {
                    users.swap(selected_count, index);
                    selected_count += 1;
                }
            }
            if access == Access::OneBand {
                users.truncate(selected_count);
            }
        }
    }

    /// Return the scheduling metric: weight × predicted rate at full power.
    #[inline(always)]
    fn compute_metric(&self, link: BandLink) -> f32 {
        self.weights[link.user] * (self.rates[0][link.band * self.reports.stride + link.user] + MIN_RATE)
    }

    /// Return the inputs that follow from the predictions for `link` and the `cost` of its transmission.
    #[inline(always)]
    fn compute_link_inputs(
        &self,
        config: &SimulatorConfig,
        link: BandLink,
        cost: &InterferenceCost,
    ) -> [f32; REPORTED_INPUTS.len()] {
        use ReportedInput::*;
        let (reports, BandLink { band, user }) = (&self.reports, link);
        let (index, limit_w, inverse_weight) =
            (band * reports.stride + user, self.limits_w[user], 1.0 / self.weights[user]);
        let signal_w = reports.direct_gains[index] * limit_w;
        let interference_w = self.strongest_w[index] + self.residual_w[index];
        let normalise = |loss: f32| loss.max(0.0) * inverse_weight;
        let bands =
            if config.constraints.access == Access::OneBand { 0..config.band_count } else { band..band + 1 };
        let best_metric =
            bands.fold(0.0, |best: f32, band| best.max(self.compute_metric(BandLink { band, user })));
        let mut values = [0.0; _];
        let mut set = |input: ReportedInput, value: f32| values[input as usize] = value;
        set(MeanSignal, reports.mean_direct_gains[index] * limit_w);
        set(MeanInterference, reports.mean_interference_w[index]);
        set(PredictedSignal, signal_w);
        set(PredictedInterference, interference_w);
        set(OwnRate, self.rates[0][index]);
        set(ClearedRate, self.cleared_rates[index]);
        set(Price, normalise(cost.price));
        set(PlannedLoss, normalise(cost.planned_loss));
        set(LargestLoss, normalise(cost.largest_loss));
        set(BlockedRate, normalise(cost.blocked_rate));
        set(LargestBlockedRate, normalise(cost.largest_blocked_rate));
        set(LargestRivalRate, normalise(cost.largest_rival_rate));
        let pairs =
            [(LossAtLimit, NetRate), (LossAtTenth, NetRateAtTenth), (LossAtHundredth, NetRateAtHundredth)];
        for (level, (loss, net_rate)) in pairs.into_iter().enumerate() {
            set(loss, normalise(cost.losses[level]));
            set(net_rate, self.rates[level][index] - normalise(cost.losses[level]));
        }
        set(StrongestInterference, self.strongest_w[index]);
        let sinr = signal_w / (interference_w + config.noise_w[user]);
        set(SinrOverCap, config.rate_model.sinr_cap().map_or(0.0, |cap| sinr / cap));
        set(Uncertainty, reports.get_uncertainty(user));
        set(ShareOfBestBand, self.compute_metric(link) / best_metric);
        values
    }
}
