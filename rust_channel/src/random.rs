//! Counter-based random numbers: ChaCha8 with one block in each SIMD lane.
//!
//! A value depends only on its key and its counter, and never on the thread count or the batch size.

use std::f32::consts::{LN_2, PI, SQRT_2};
use std::str::FromStr;

use fearless_simd::{dispatch, prelude::*};

use crate::error::{Error, Result, parse_choice};
use crate::runtime::maths::{log2, sin_cos};
use crate::runtime::simd::{MAX_LANES, get_level};

/// The number of complex normal samples in one tile: 16 blocks of 16 words, at two words per sample.
pub const TILE_LEN: usize = 8 * MAX_LANES;

/// What the samples are used for. One seed gives independent streams for different purposes.
///
/// The discriminant is part of the key: changing it changes every seeded result.
#[derive(Clone, Copy)]
pub enum Purpose {
    User = 0,
    Deployment = 1,
    Train = 2,
    Validation = 3,
    Test = 4,
}

impl FromStr for Purpose {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let choices = [
            ("user", Self::User),
            ("deployment", Self::Deployment),
            ("train", Self::Train),
            ("validation", Self::Validation),
            ("test", Self::Test),
        ];
        parse_choice("purpose", name, &choices)
    }
}

/// The quantity that is sampled. The discriminant is part of the key, so a new subject takes an unused one.
#[derive(Clone, Copy)]
pub enum Subject {
    Positions = 0,
    Shadowing = 1,
    GaussMarkovFading = 2,
    StartPoints = 3,
    Arrivals = 4,
    MeasurementErrors = 5,
    Search = 6,
    ClarkeFading = 7,
    IndoorAndLosStates = 8,
    Velocities = 9,
    ShadowingUpdates = 10,
}

/// Identifies one drop, and so determines all its random numbers.
#[derive(Clone, Copy)]
pub struct DropId {
    pub seed: u64,
    pub purpose: Purpose,
    pub index: u64,
}

impl DropId {
    pub fn advance_by(self, drop_count: usize) -> Self {
        Self { index: self.index + drop_count as u64, ..self }
    }

    pub fn create_uniform_sampler(self, subject: Subject) -> impl FnMut() -> f64 {
        RandomKey::new(self.seed, self.purpose, subject).create_uniform_sampler(self.index)
    }

    /// Return `count` N(0, 1) samples. For a fixed `count`, each `step` gives independent samples.
    pub fn sample_normals(self, subject: Subject, step: u64, count: usize) -> Vec<f32> {
        let key = RandomKey::new(self.seed, self.purpose, subject);
        let mut samples = vec![0.0; count];
        for (tile, chunk) in
            (step * count.div_ceil(2 * TILE_LEN) as u64..).zip(samples.chunks_mut(2 * TILE_LEN))
        {
            chunk.copy_from_slice(&key.generate_normal_tile(self.index, tile)[..chunk.len()]);
        }
        samples
    }
}

/// The first half of a ChaCha key. The second half is zero.
#[derive(Clone, Copy)]
pub struct RandomKey([u32; 4]);

#[inline(always)]
fn apply_quarter_round<S: Simd>(state: &mut [S::u32s; 16], [a, b, c, d]: [usize; 4]) {
    for (sum, addend, rotated, shift) in [(a, b, d, 16u32), (c, d, b, 12), (a, b, d, 8), (c, d, b, 7)] {
        state[sum] += state[addend];
        let word = state[rotated] ^ state[sum];
        state[rotated] = (word << shift) | (word >> (32 - shift));
    }
}

impl RandomKey {
    pub fn new(seed: u64, purpose: Purpose, subject: Subject) -> Self {
        Self([seed as u32, (seed >> 32) as u32, purpose as u32, subject as u32])
    }

    /// Return consecutive blocks of `stream`, one per lane. `first_block` is a multiple of the lane count.
    #[inline(always)]
    pub fn generate_blocks<S: Simd>(self, simd: S, stream: u64, first_block: u64) -> [S::u32s; 16] {
        const LANE_INDICES: [u32; MAX_LANES] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
        let [k0, k1, k2, k3] = self.0;
        #[rustfmt::skip]
        let words = [
            0x6170_7865, 0x3320_646e, 0x7962_2d32, 0x6b20_6574,
            k0, k1, k2, k3,
            0, 0, 0, 0,
            first_block as u32, (first_block >> 32) as u32, stream as u32, (stream >> 32) as u32,
        ];
        let mut initial_state = [S::u32s::splat(simd, 0); 16];
        for (vector, word) in initial_state.iter_mut().zip(words) {
            *vector = S::u32s::splat(simd, word);
        }
        initial_state[12] += S::u32s::from_slice(simd, &LANE_INDICES[..S::u32s::LEN]);
        let mut state = initial_state;
        for _ in 0..4 {
            apply_quarter_round::<S>(&mut state, [0, 4, 8, 12]);
            apply_quarter_round::<S>(&mut state, [1, 5, 9, 13]);
            apply_quarter_round::<S>(&mut state, [2, 6, 10, 14]);
            apply_quarter_round::<S>(&mut state, [3, 7, 11, 15]);
            apply_quarter_round::<S>(&mut state, [0, 5, 10, 15]);
            apply_quarter_round::<S>(&mut state, [1, 6, 11, 12]);
            apply_quarter_round::<S>(&mut state, [2, 7, 8, 13]);
            apply_quarter_round::<S>(&mut state, [3, 4, 9, 14]);
        }
        for (word, initial_word) in state.iter_mut().zip(initial_state) {
            *word += initial_word;
        }
        state
    }

    /// Generate one tile of CN(0, 1) samples, and call `consume(offset, re, im)` on each vector of them.
    #[inline(always)]
    pub fn generate_complex_normals<S: Simd>(
        self,
        simd: S,
        stream: u64,
        tile: u64,
        mut consume: impl FnMut(usize, S::f32s, S::f32s),
    ) {
        for lane in (0..MAX_LANES).step_by(S::u32s::LEN) {
            let words = self.generate_blocks(simd, stream, tile * MAX_LANES as u64 + lane as u64);
            // Box–Muller, in two passes so that the dependency chains of consecutive pairs overlap.
            let mut radii = [S::f32s::splat(simd, 0.0); 8];
            for (pair, radius) in radii.iter_mut().enumerate() {
                let integer: S::f32s = (words[2 * pair] >> 1).cast_signed().to_float();
                let uniform = integer.mul_add(0.5f32.powi(31), 0.5f32.powi(32)).min(1f32.next_down());
                *radius = (log2::<f32, S>(simd, uniform) * -LN_2).sqrt();
            }
            for (pair, &radius) in radii.iter().enumerate() {
                // The angle covers a half-plane, and its lowest bit sets the sign of the real part.
                let angle_bits = words[2 * pair + 1];
                let angle: S::f32s = angle_bits.cast_signed().to_float();
                let (sin, cos) = sin_cos(simd, angle * (PI * 0.5f32.powi(32)));
                let signed_radius = S::f32s::from_bits(radius.to_bits() ^ (angle_bits << 31));
                consume(pair * MAX_LANES + lane, signed_radius * cos, radius * sin);
            }
        }
    }

    /// Return one tile of real N(0, 1) samples.
    pub fn generate_normal_tile(self, stream: u64, tile: u64) -> [f32; 2 * TILE_LEN] {
        let mut samples = [0.0; 2 * TILE_LEN];
        dispatch!(get_level(), simd => self.fill_normal_tile(simd, stream, tile, &mut samples));
        samples
    }

    #[inline(always)]
    fn fill_normal_tile<S: Simd>(self, simd: S, stream: u64, tile: u64, samples: &mut [f32; 2 * TILE_LEN]) {
        self.generate_complex_normals(
            simd,
            stream,
            tile,
            #[inline(always)]
            |offset, re, im| {
                (re * SQRT_2).store_slice(&mut samples[offset..][..S::f32s::LEN]);
                (im * SQRT_2).store_slice(&mut samples[TILE_LEN + offset..][..S::f32s::LEN]);
            },
        );
    }

    /// Fill `words[word, block]` with one tile of `stream`.
    #[inline(always)]
    fn fill_word_tile<S: Simd>(self, simd: S, stream: u64, tile: u64, words: &mut [u32; 2 * TILE_LEN]) {
        for lane in (0..MAX_LANES).step_by(S::u32s::LEN) {
            let blocks = self.generate_blocks(simd, stream, tile * MAX_LANES as u64 + lane as u64);
            for (word, vector) in blocks.iter().enumerate() {
                vector.store_slice(&mut words[word * MAX_LANES + lane..][..S::u32s::LEN]);
            }
        }
    }

    /// Return a function that yields the successive uniform samples of `stream`, in (0, 1).
    pub fn create_uniform_sampler(self, stream: u64) -> impl FnMut() -> f64 {
        let (mut words, mut sample_count) = ([0; 2 * TILE_LEN], 0);
        move || {
            let (tile, offset) = (sample_count / words.len(), sample_count % words.len());
            if offset == 0 {
                dispatch!(get_level(), simd => self.fill_word_tile(simd, stream, tile as u64, &mut words));
            }
            sample_count += 1;
            (f64::from(words[offset]) + 0.5) * 0.5f64.powi(32)
        }
    }
}

#[cfg(test)]
mod tests {
    use rand_chacha::ChaCha8Rng;
    use rand_chacha::rand_core::{Rng, SeedableRng};

    use super::Subject::*;
    use super::*;

    #[test]
    fn every_purpose_and_subject_selects_its_chacha8_stream() {
        let subjects = [Positions, Shadowing, GaussMarkovFading, StartPoints, Arrivals, MeasurementErrors];
        let more_subjects = [Search, ClarkeFading, IndoorAndLosStates, Velocities, ShadowingUpdates];
        for (purpose_id, purpose) in (0..).zip(["user", "deployment", "train", "validation", "test"]) {
            for (subject_id, subject) in (0..).zip(subjects.into_iter().chain(more_subjects)) {
                let mut seed = [0; 32];
                (seed[0], seed[8], seed[12]) = (7, purpose_id, subject_id);
                let mut reference = ChaCha8Rng::from_seed(seed);
                reference.set_stream(5 << 33);
                let key = RandomKey::new(7, purpose.parse().unwrap(), subject);
                let mut sample_uniform = key.create_uniform_sampler(5 << 33);
                for _tile in 0..4 {
                    let blocks = [(); 16].map(|()| [(); 16].map(|()| reference.next_u32()));
                    for word in (0..16).flat_map(|index| blocks.map(|block| block[index])) {
                        assert_eq!(sample_uniform(), (f64::from(word) + 0.5) / 2f64.powi(32));
                    }
                }
            }
        }
    }
}
