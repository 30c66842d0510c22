//! Reads the networks of a batch as square gain matrices `[tx, rx]`.

use fearless_simd::prelude::*;

use crate::MAX_LINKS;
use crate::error::Result;
use crate::link::Access;
use crate::link::batch::NetworkBatch;
use crate::runtime::array::ItemReader;
use crate::runtime::simd::{MAX_LANES, Real, Vector, load, store};

/// Return whether `batch` is solved as square matrices, with one row for each link.
///
/// That needs one band and a budget for each link. The users of a cell repeat their station's row, so it
/// is faster only while cells have few users.
pub fn is_square<T>(batch: &NetworkBatch<T, f64>, access: Access) -> bool {
    let has_few_users = batch.user_count <= (4 * batch.station_count).clamp(32, MAX_LINKS);
    batch.serving.is_none() || (batch.band_count == 1 && access != Access::Scheduled && has_few_users)
}

/// One network at a time, normalised so that p_max, the noise and the largest weight are 1.
pub struct SquareProblem<'a, T> {
    batch: &'a NetworkBatch<'a, T, f64>,
    /// For the gains, the noise and the weights.
    readers: [ItemReader<'a, T>; 3],
    limit_reader: ItemReader<'a, f64>,
    serving_reader: Option<ItemReader<'a, T>>,
    network: usize,
    serving: Vec<usize>,
    inverse_noise: Vec<T>,
    /// Zero for a link of weight 0.
    pub p_max_w: Vec<T>,
    pub weights: Vec<T>,
    /// The factor that makes the mean of the positive weights 1.
    pub weight_scale: T,
}

impl<'a, T: Real> SquareProblem<'a, T> {
    pub fn new(batch: &'a NetworkBatch<'a, T, f64>) -> Self {
        Self {
            readers: [batch.gains.reader(), batch.noise.reader(), batch.weights.reader()],
            limit_reader: batch.power.reader(),
            serving_reader: batch.serving.as_ref().map(|serving| serving.reader()),
            network: 0,
            serving: (0..batch.user_count).collect(),
            inverse_noise: vec![T::ZERO; batch.user_count.next_multiple_of(MAX_LANES)],
            p_max_w: vec![T::ZERO; batch.user_count],
            weights: vec![T::ZERO; batch.user_count],
            weight_scale: T::ONE,
            batch,
        }
    }

    /// Read everything but the gains of `network`.
    #[inline(always)]
    pub fn select_network(&mut self, network: usize) {
        self.network = network;
        let [_, noise, weights] = &mut self.readers;
        let (weights, limits) = (weights.get(network), self.limit_reader.get(network));
        let largest = weights.iter().fold(T::MIN_POSITIVE, |a, &b| if b > a { b } else { a });
        let (mut sum, mut count) = (T::ZERO, T::ZERO);
        for (scaled, &weight) in self.weights.iter_mut().zip(weights) {
            *scaled = weight / largest;
            (sum, count) = (sum + *scaled, count + T::from(weight > T::ZERO));
        }
        self.weight_scale = if sum > T::ZERO { count / sum } else { T::ONE };
        if let Some(reader) = &mut self.serving_reader {
            for (station, &value) in self.serving.iter_mut().zip(reader.get(network)) {
                *station = value.into() as usize;
            }
        }
        for (inverse, &noise) in self.inverse_noise.iter_mut().zip(noise.get(network)) {
            *inverse = T::ONE / noise;
        }
        for ((p_max_w, &station), &weight) in self.p_max_w.iter_mut().zip(&self.serving).zip(weights) {
            *p_max_w = if weight > T::ZERO { T::round_down(limits[station]) } else { T::ZERO };
        }
    }

    /// Write the cross gains from `tx` to the start of `out`, and return the direct gain. Zeros pad the last
    /// vector as far as `out` reaches.
    #[inline(always)]
    pub fn read_row<S: Simd>(&mut self, simd: S, tx: usize, out: &mut [T]) -> Result<T> {
        let (link_count, p_max_w) = (self.batch.user_count, self.p_max_w[tx]);
        let (gains, mut is_valid) = (self.readers[0].get_padded(self.network), true);
        for offset in (0..link_count).step_by(Vector::<T, S>::LEN) {
            let gain = load(simd, gains, self.serving[tx] * link_count + offset, T::ZERO);
            let snr = gain * p_max_w * load(simd, &self.inverse_noise, offset, T::ZERO);
            is_valid &= (gain.simd_ge(T::ZERO) & snr.simd_le(T::MAX * T::from_f64(1e-8))).all_true();
            store::<T, S>(snr, out, offset);
        }
        let direct = std::mem::replace(&mut out[tx], T::ZERO);
        if is_valid { Ok(direct) } else { Err(self.batch.gain_array.diagnose_invalid_value()) }
    }
}
