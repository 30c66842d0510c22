//! One slot of one network: transmit, serve the queues, update the weights, and measure.

use fearless_simd::{dispatch, prelude::*};

use super::config::SimulatorConfig;
use super::observation::features::{BandLink, FeatureBuilder};
use super::observation::measurement::{MeasurementRecorder, record_sinr_terms};
use super::observation::prediction;
use super::scheduler::PlannedPowers;
use super::state::NetworkState;
use super::turn_groups::update_turn_groups;
use crate::actor::inference::{ActorBuffers, Decision};
use crate::error::Result;
use crate::link::GainMatrix;
use crate::link::sinr::SinrKernel;
use crate::random::Subject;
use crate::runtime::array::ItemReader;
use crate::runtime::simd::{MAX_LANES, get_level, load, store};

/// One thread's working memory. No value in it is carried from one slot to the next.
pub struct ScratchBuffers {
    pub plan: PlannedPowers,
    /// `[user]`: the served spectral efficiency, summed over the bands. Padded to whole vectors.
    pub se: Vec<f32>,
    pub features: FeatureBuilder,
    /// The links of the current turn, the choice in which each competes, and the actor's decision for each.
    pub links: Vec<BandLink>,
    pub choices: Vec<usize>,
    pub decisions: Vec<Decision>,
    /// `[choice]`: the index in `links` of its top score.
    pub winners: Vec<usize>,
    pub activations: Box<ActorBuffers>,
    recorder: MeasurementRecorder,
}

impl ScratchBuffers {
    pub fn new(config: &SimulatorConfig) -> Result<Self> {
        let has_reports = config.observation.has_reports;
        Ok(Self {
            plan: PlannedPowers::new(config),
            se: vec![0.0; config.user_count.next_multiple_of(MAX_LANES)],
            features: if has_reports { FeatureBuilder::new(config)? } else { FeatureBuilder::default() },
            links: Vec::new(),
            choices: Vec::new(),
            decisions: Vec::new(),
            winners: vec![0; config.band_count * (config.station_count + config.user_count)],
            activations: Box::default(),
            recorder: MeasurementRecorder::new(config)?,
        })
    }
}

/// One network, with the scratch buffers to simulate its coming slot.
pub struct Slot<'a> {
    pub state: NetworkState<'a>,
    pub scratch: &'a mut ScratchBuffers,
}

impl Slot<'_> {
    /// The planned watts `[band, user]`.
    pub fn planned_power_w(&mut self) -> &mut [f32] {
        &mut self.scratch.plan.power_w[..self.state.config.power_count()]
    }

    /// Plan the baseline scheduler's powers, with `limits_w[network, station]` on each band.
    pub fn plan_baseline(&mut self, limits_w: &[f32]) {
        let start = self.state.network * self.state.config.station_count;
        self.scratch.plan.plan_baseline(&self.state, &limits_w[start..]);
    }

    /// Fill `out[band, station, user]` with the gains that users predict for the coming slot.
    pub fn predict_gains(&self, out: &mut [f32]) {
        let mut coefficients = vec![0.0; prediction::ROW_COUNT * self.state.config.user_count];
        dispatch!(get_level(), simd => prediction::predict_gains(simd, &self.state, &mut coefficients, out))
    }

    /// With zero delay, measure the coming slot under the last slot's powers, in place of any earlier
    /// measurement of it. Arguments and result are those of `transmit`.
    pub fn measure_ahead(&mut self, gains: &mut ItemReader<f32>, item: usize) -> bool {
        if self.state.config.measurement.delay_slots > 0 {
            return true;
        }
        self.state.clock.measurement_count -= u64::from(std::mem::take(&mut self.state.clock.is_measured));

        if self.state.clock.measurement_count == 0 {
            self.scratch.plan.plan_full_power(&self.state, 1.0);
        } else {
            self.scratch.plan.power_w[..self.state.config.power_count()]
                .copy_from_slice(self.state.last_power_w);
        }
        self.state.clock.is_measured = dispatch!(get_level(), simd => self.receive(simd, gains, item, true));
        self.state.clock.is_measured
    }

    /// Transmit the planned powers, and advance to the next slot. The gains of band `b` are item
    /// `item × band_count + b` of `gains`. Return false if a gain is invalid.
    pub fn transmit(&mut self, gains: &mut ItemReader<f32>, item: usize) -> bool {
        let config = self.state.config;
        let power_w = &mut self.scratch.plan.power_w[..config.power_count()];
        self.state.silence_idle_users(power_w);
        self.state.last_power_w.copy_from_slice(power_w);
        if !dispatch!(get_level(), simd => self.receive(simd, gains, item, config.measurement.delay_slots > 0))
        {
            return false;
        }
        self.serve_users();
        let clock = &mut *self.state.clock;
        (clock.slot, clock.is_measured, clock.is_observed) = (clock.slot + 1, false, false);
        true
    }

    /// Limit the rates to the queues, update the weights and the queues, and add the new arrivals.
    fn serve_users(&mut self) {
        let (config, state) = (self.state.config, &mut self.state);
        let se = &mut self.scratch.se[..config.user_count];
        se.iter_mut().zip(&*state.queues).for_each(|(se, &queue)| *se = se.min(queue));
        if config.weight_rule.is_weighted() {
            for (user, &se) in se.iter().enumerate() {
                if state.get_weight(user) > 0.0 {
                    state.weights[user] = config.weight_rule.update_weight(user, state.weights[user], se);
                }
            }
        }
        if let Some(traffic) = config.traffic {
            state.queues.iter_mut().zip(&*se).for_each(|(queue, se)| *queue -= se);
            let key = config.random.derive_key(state.network, Subject::Arrivals);
            traffic.add_arrivals(key, state.clock.slot, state.queues, state.file_counts);
        }
    }

    /// Compute each user's delivered rate under the planned powers and, if `measure`, record a measurement.
    #[inline(always)]
    fn receive<S: Simd>(&mut self, simd: S, gains: &mut ItemReader<f32>, item: usize, measure: bool) -> bool {
        let (config, state) = (self.state.config, &mut self.state);
        let ScratchBuffers { plan, se, recorder, .. } = self.scratch;
        let (user_count, is_exact) = (config.user_count, config.measurement.is_exact());

        let mut kernel = SinrKernel::new(simd, user_count, state.topology.as_non_square());
        for band in 0..config.band_count {
            let power_w = &plan.power_w[band * user_count..];
            let values = gains.get_padded(item * config.band_count + band);
            let gains = GainMatrix::new(simd, values, user_count, state.topology.as_non_square());
            let range = state.locate_measurement(state.clock.measurement_count, band);
            let measurement = &mut state.measurements[range];
            let is_valid = kernel.compute_sinr(
                gains,
                power_w,
                &config.noise_w,
                #[inline(always)]
                |offset, terms| {
                    let rate = config.rate_model.compute_delivered_rate(simd, terms.sinr);
                    store::<f32, S>(
                        if band == 0 { rate } else { load(simd, se, offset, 0.0) + rate },
                        se,
                        offset,
                    );
                    if measure && is_exact {
                        record_sinr_terms(config, offset, &terms, measurement);
                    }
                },
            );
            if !is_valid {
                return false;
            }
            if measure {
                recorder.record_band(simd, state, band, values, power_w, &mut kernel);
            }
        }
        if measure {
            state.clock.measurement_count += 1;
            state.clock.is_observed = false;
            if state.known_count() > 0 && config.measurement.has_prediction() {
                prediction::update_statistics(simd, state);
                update_turn_groups(simd, state);
            }
        }
        true
    }
}
