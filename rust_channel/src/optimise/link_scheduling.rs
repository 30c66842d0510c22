//! Link schedulers, which set each stream to zero or to full power.

use fearless_simd::prelude::*;

use super::fp::{StoppingCriteria, solve_fp};
use super::problem::{Problem, argsort_descending};
use super::solver::Solver;
use crate::error::Result;
use crate::link::batch::NetworkBatch;
use crate::link::{Access, Shannon};
use crate::runtime::simd::{Real, Vector, load, splat};
use crate::runtime::threads::InterruptChecker;

const FPLINQ_CRITERIA: StoppingCriteria = StoppingCriteria { max_iter: 100, tolerance: 0.0 };
/// FPLinQ activates the streams to which FP gives more than this fraction of full power.
const FPLINQ_THRESHOLD: f64 = 0.25;
/// ITLinQ's M (25 dB) and η: an interference-to-noise ratio (INR) may reach M SNR^η.
const ITLINQ_MARGIN: f64 = 316.227_766_016_837_9;
const ITLINQ_EXPONENT: f64 = 0.7;

#[derive(Clone, Copy)]
pub enum LinkScheduler {
    /// Shen and Yu: round the powers of FP.
    FpLinq,
    /// Naderializadeh and Avestimehr: admit a stream whose interference can be treated as noise.
    ItLinq,
    /// Admit a stream that increases the utility.
    Greedy(Shannon<f64>),
}

impl LinkScheduler {
    /// Fill `out[network, band, user]` with powers in watts.
    pub fn schedule_links<T: Real>(
        self,
        batch: &NetworkBatch<T, f64>,
        access: Access,
        out: &mut [T],
    ) -> Result<()> {
        match self {
            Self::FpLinq => solve_fp(batch, access, FPLINQ_CRITERIA, out)?,
            _ => out.fill(T::ZERO),
        }
        self.solve_batch(batch, access, 10, out)
    }
}

impl<T: Real> Solver<T> for LinkScheduler {
    #[inline(always)]
    fn solve<S: Simd>(&self, problem: &Problem<T, S>, interrupt: &mut InterruptChecker) -> Result<Vec<T>> {
        let (constraints, user_count) = (problem.constraints, problem.user_count());
        let full_power = constraints.compute_band_limit(T::ONE);
        let shannon = match *self {
            Self::FpLinq => {
                let threshold = full_power * T::from_f64(FPLINQ_THRESHOLD);
                let round_power = |&power| if power > threshold { full_power } else { T::ZERO };
                return Ok(problem.initial_powers.iter().map(round_power).collect());
            }
            Self::ItLinq => Shannon::UNCAPPED,
            Self::Greedy(shannon) => shannon.cast(),
        };
        // The SNR breaks ties among streams at the SINR cap.
        let snr: Vec<f64> = problem.direct.iter().map(|&gain| (gain * full_power).into()).collect();
        let utilities = problem.compute_isolated_utilities(full_power, shannon);
        let mut order = argsort_descending(&snr);
        order.retain(|&stream| snr[stream] > 0.0);
        order.sort_by(|&a, &b| utilities[b].total_cmp(&utilities[a]));

        let (mut powers, mut is_occupied) = (vec![T::ZERO; snr.len()], vec![false; snr.len()]);
        let mut schedules: Vec<_> = (0..problem.band_count()).map(|_| BandSchedule::new(problem)).collect();
        for (position, stream) in order.into_iter().enumerate() {
            if position % 1024 == 1023 {
                interrupt.check()?;
            }
            let (band, user) = (stream / user_count, stream % user_count);
            let station = problem.serving[user];
            let group = constraints.get_exclusive_group(band, station, user, problem.station_count());
            if group.is_some_and(|group| is_occupied[group]) {
                continue;
            }
            let candidate = Stream { index: stream, station };
            let is_admitted = match *self {
                Self::Greedy(shannon) => schedules[band].admit_by_utility(candidate, full_power, shannon),
                _ => schedules[band].admit_by_inr(candidate, full_power),
            };
            if is_admitted {
                powers[stream] = full_power;
                group.into_iter().for_each(|group| is_occupied[group] = true);
            }
        }
        Ok(powers)
    }
}

#[derive(Clone, Copy)]
struct Stream {
    index: usize,
    station: usize,
}

/// Return the INR at the receiver of `to` when `station` sends `power`.
#[inline(always)]
fn compute_inr<T: Real, S: Simd>(problem: &Problem<T, S>, station: usize, to: Stream, power: T) -> T {
    let lane_count = Vector::<T, S>::LEN;
    match station == to.station {
        true => problem.direct[to.index] * power,
        false => problem.get_cross_gains(to.index)[station / lane_count][station % lane_count] * power,
    }
}

/// The admitted streams of one band. ITLinQ uses only `streams`.
struct BandSchedule<'a, T: Real, S: Simd> {
    problem: &'a Problem<T, S>,
    station_powers: Vec<T>,
    /// These have one entry for each admitted stream. `interference` includes the noise.
    streams: Vec<Stream>,
    signal: Vec<T>,
    interference: Vec<T>,
    weights: Vec<T>,
    /// The INR that the latest candidate would cause.
    added_inr: Vec<T>,
}

impl<'a, T: Real, S: Simd> BandSchedule<'a, T, S> {
    fn new(problem: &'a Problem<T, S>) -> Self {
        let station_powers = vec![T::ZERO; problem.band_stride()];
        let (streams, signal, interference, weights, added_inr) = Default::default();
        Self { problem, station_powers, streams, signal, interference, weights, added_inr }
    }

    /// Admit `candidate` if every INR that it receives or causes is within ITLinQ's limit. Return whether
    /// it was admitted. All streams send `power`.
    #[inline(always)]
    fn admit_by_inr(&mut self, candidate: Stream, power: T) -> bool {
        let snr: f64 = (self.problem.direct[candidate.index] * power).into();
        let max_inr = T::from_f64(ITLINQ_MARGIN * snr.powf(ITLINQ_EXPONENT));
        let is_admitted = self.streams.iter().all(|&other| {
            compute_inr(self.problem, other.station, candidate, power) <= max_inr
                && compute_inr(self.problem, candidate.station, other, power) <= max_inr
        });
        if is_admitted {
            self.streams.push(candidate);
        }
        is_admitted
    }

    /// Admit `candidate` if it increases the utility. Return whether it was admitted. All streams send `power`.
    #[inline(always)]
    fn admit_by_utility(&mut self, candidate: Stream, power: T, shannon: Shannon<f64>) -> bool {
        let (problem, Stream { index, station }) = (self.problem, candidate);
        let (signal, weight) = (problem.direct[index] * power, problem.weights[index % problem.user_count()]);
        let intra_cell = problem.direct[index] * self.station_powers[station];
        let interference = problem.compute_interference(index, &self.station_powers) + intra_cell;
        self.added_inr.clear();
        self.added_inr.extend(self.streams.iter().map(|&other| compute_inr(problem, station, other, power)));
        let rate = shannon.compute_scalar_rate((signal / interference).into());
        let is_admitted = weight.into() * rate > self.compute_utility_loss(shannon.cast());
        if is_admitted {
            self.interference.iter_mut().zip(&self.added_inr).for_each(|(total, &inr)| *total += inr);
            self.station_powers[station] += power;
            self.streams.push(candidate);
            self.signal.push(signal);
            self.interference.push(interference);
            self.weights.push(weight);
        }
        is_admitted
    }

    /// Return the utility that the admitted streams would lose to `added_inr`.
    #[inline(always)]
    fn compute_utility_loss(&self, shannon: Shannon<T>) -> f64 {
        let simd = self.problem.simd;
        let mut sum = splat::<T, S>(simd, 0.0);
        for offset in (0..self.streams.len()).step_by(Vector::<T, S>::LEN) {
            let signal = load(simd, &self.signal, offset, T::ZERO);
            let before = load(simd, &self.interference, offset, T::ONE);
            let after = before + load(simd, &self.added_inr, offset, T::ZERO);
            let loss =
                shannon.compute_rate(simd, signal / before) - shannon.compute_rate(simd, signal / after);
            sum = loss.mul_add(load(simd, &self.weights, offset, T::ZERO), sum);
        }
        sum.reduce_sum().into()
    }
}
