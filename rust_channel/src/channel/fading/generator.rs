//! Small-scale fading applied to large-scale gains (eq. 1), for a batch of drops.

use std::sync::atomic::AtomicBool;

use fearless_simd::{dispatch, prelude::*};
use ndarray::{ArrayViewMut2, Axis};

use super::clarke;
use super::gauss_markov::{ComplexTile, GaussMarkov, compute_jakes_rho};
use super::tiles::{PathRange, PathValues, Tile, TileCounter};
use crate::error::Result;
use crate::random::{DropId, RandomKey, Subject, TILE_LEN};
use crate::runtime::array::{StridedArray, format_shape};
use crate::runtime::memory::allocate_filled;
use crate::runtime::simd::get_level;
use crate::runtime::threads::{InterruptChecker, run_tasks_uninterrupted};
use crate::{MAX_STATIONS, MAX_USERS, ensure, invalid_argument};

const TILES_PER_TASK: usize = 16;
/// The number of gains that are generated between two checks for an interrupt.
const GAINS_PER_CHUNK: usize = 1 << 24;
/// Bounds the scratch buffer of Clarke's model.
const MAX_SLOTS_PER_CHUNK: usize = 4096;
/// A larger gain could overflow float32 when it is multiplied by the fading.
const MAX_LARGE_SCALE_GAIN: f32 = 1e35;

#[derive(Clone, Copy, PartialEq)]
pub enum FadingModel {
    GaussMarkov,
    Clarke,
    None,
}

/// How fast all paths fade, until `FadingGenerator::set_doppler` sets it per user.
#[derive(Clone, Copy)]
pub enum FadingRate {
    Rho(f64),
    Doppler { doppler_hz: f64, slot_s: f64 },
}

enum FadingProcess {
    GaussMarkov(GaussMarkov),
    /// Holds the normalised Doppler frequency f_d T_s.
    Clarke(PathValues),
    None,
}

impl FadingProcess {
    fn new(model: FadingModel, rate: FadingRate, range: PathRange) -> Result<Self> {
        Ok(match (model, rate) {
            (FadingModel::None, _) => Self::None,
            (FadingModel::GaussMarkov, FadingRate::Rho(rho)) => {
                ensure!((-1.0..=1.0).contains(&rho), "rho must be from -1 to 1; got {rho}");
                Self::GaussMarkov(GaussMarkov::new(range, rho))
            }
            (FadingModel::GaussMarkov, FadingRate::Doppler { doppler_hz, slot_s }) => {
                Self::GaussMarkov(GaussMarkov::new(range, compute_jakes_rho(doppler_hz, slot_s)))
            }
            (FadingModel::Clarke, FadingRate::Doppler { doppler_hz, slot_s }) => {
                Self::Clarke(PathValues::from_constant(range, (doppler_hz * slot_s) as f32))
            }
            (FadingModel::Clarke, FadingRate::Rho(_)) => {
                Err(invalid_argument!("model clarke requires doppler_hz and slot_s instead of rho"))?
            }
        })
    }

    fn gain_cost_ns(&self) -> f64 {
        match self {
            Self::GaussMarkov(_) => 1.5,
            Self::Clarke(_) => 20.0,
            Self::None => 0.3,
        }
    }
}

/// The shape of the gains `[drop, band, station, user]`.
#[derive(Clone, Copy)]
pub struct GainShape {
    pub drop_count: usize,
    pub band_count: usize,
    pub station_count: usize,
    pub user_count: usize,
}

impl GainShape {
    /// Return the shape of `large_scale[..., station, user]` on one band. The leading axes index the drops.
    pub fn from_large_scale(large_scale: &StridedArray<f32>) -> Result<Self> {
        match *large_scale.shape {
            [ref leading @ .., station_count @ 1..=MAX_STATIONS, user_count @ 1..=MAX_USERS] => {
                Ok(Self { drop_count: leading.iter().product(), band_count: 1, station_count, user_count })
            }
            _ => Err(invalid_argument!(
                "large_scale must be [..., station, user], with 1 to {MAX_STATIONS} stations and 1 to \
                 {MAX_USERS} users; got shape {}",
                format_shape(large_scale.shape)
            )),
        }
    }

    fn paths_per_drop(self) -> usize {
        self.band_count * self.station_count * self.user_count
    }

    /// Validate `large_scale` as the drops from `first_drop`, and call `write(drop, gains)` on each of them.
    pub fn copy_drops(
        self,
        first_drop: usize,
        large_scale: &StridedArray<f32>,
        mut write: impl FnMut(usize, &[f32]) -> Result<()>,
    ) -> Result<()> {
        let (drop_count, item_shape) = (self.drop_count, [self.station_count, self.user_count]);
        let new_drop_count = Self::from_large_scale(large_scale)?.drop_count;
        ensure!(
            large_scale.shape.ends_with(&item_shape) && first_drop + new_drop_count <= drop_count,
            "large_scale must fit {drop_count} drops of {item_shape:?}; got shape {} at first_drop={first_drop}",
            format_shape(large_scale.shape)
        );
        let items = large_scale.broadcast_items(large_scale.leading_shape(2), &item_shape)?;
        let mut reader = items.reader();
        let is_valid = |gain: f32| (0.0..=MAX_LARGE_SCALE_GAIN).contains(&gain);
        for index in 0..new_drop_count {
            let gains = reader.get(index);
            if !gains.iter().fold(true, |all, &gain| all & is_valid(gain)) {
                let requirement = format!("finite linear gains from 0 to {MAX_LARGE_SCALE_GAIN:e}");
                large_scale.validate_elements(is_valid, &requirement)?;
            }
            write(first_drop + index, gains)?;
        }
        Ok(())
    }
}

/// Independent fading on every path. The path index and the slot determine the random numbers.
pub struct FadingGenerator {
    pub shape: GainShape,
    /// The index of the next slot.
    pub slot: u64,
    key: RandomKey,
    range: PathRange,
    large_scale: PathValues,
    process: FadingProcess,
    /// The coefficients `h` of the Gauss–Markov process. The other models have no state.
    coefficients: Vec<ComplexTile>,
}

impl FadingGenerator {
    /// Create the fading of the drops from `first_drop`, with large-scale gains of 1.
    pub fn new(shape: GainShape, model: FadingModel, rate: FadingRate, first_drop: DropId) -> Result<Self> {
        let (DropId { seed, purpose, index }, path_count) = (first_drop, shape.paths_per_drop() as u64);
        ensure!(
            (index + shape.drop_count as u64).checked_mul(2 * path_count).is_some(),
            "first_drop is too large for drops of {path_count} gains; got {index}"
        );
        let range = PathRange { start: index * path_count, len: shape.drop_count * shape.paths_per_drop() };
        let (subject, tile_count) = match model {
            FadingModel::GaussMarkov => (Subject::GaussMarkovFading, range.tile_count()),
            FadingModel::Clarke | FadingModel::None => (Subject::ClarkeFading, 0),
        };
        Ok(Self {
            shape,
            slot: 0,
            key: RandomKey::new(seed, purpose, subject),
            range,
            large_scale: PathValues::from_constant(range, 1.0),
            process: FadingProcess::new(model, rate, range)?,
            coefficients: allocate_filled([Tile([0.0; TILE_LEN]); 2], &[tile_count], "the fading state")?,
        })
    }

    /// Set the large-scale gains of the drops from `first_drop`. The small-scale fading is unaffected.
    pub fn set_large_scale(&mut self, first_drop: usize, large_scale: &StridedArray<f32>) -> Result<()> {
        self.shape.copy_drops(first_drop, large_scale, |drop, gains| {
            self.large_scale.write_repeated(drop * self.shape.paths_per_drop(), gains, self.shape.band_count)
        })
    }

    /// Iterate over the large-scale gains, `[drop, station, user]`.
    pub fn iter_large_scale(&self) -> impl Iterator<Item = f32> {
        let band_len = self.shape.station_count * self.shape.user_count;
        let drop_starts = (0..self.range.len).step_by(self.shape.paths_per_drop());
        drop_starts.flat_map(move |start| start..start + band_len).map(|path| self.large_scale.get(path))
    }

    /// Set `doppler_hz[drop, user]` for the drops from `first_drop`.
    pub fn set_doppler(&mut self, first_drop: usize, doppler_hz: &[f64], slot_s: f64) -> Result<()> {
        let row_count = self.shape.band_count * self.shape.station_count;
        for (drop, row_hz) in (first_drop..).zip(doppler_hz.chunks(self.shape.user_count)) {
            let first_path = drop * self.shape.paths_per_drop();
            match &mut self.process {
                FadingProcess::GaussMarkov(process) => {
                    process.set_doppler(first_path, row_hz, slot_s, row_count)?
                }
                FadingProcess::Clarke(normalised_doppler) => {
                    let row: Vec<_> = row_hz.iter().map(|hz| (hz * slot_s) as f32).collect();
                    normalised_doppler.write_repeated(first_path, &row, row_count)?
                }
                FadingProcess::None => {}
            }
        }
        Ok(())
    }

    /// Fill `out[slot, drop, band, station, user]`. An interrupt leaves the state at a slot boundary.
    pub fn generate_slots(&mut self, out: &mut [f32]) -> Result<()> {
        let slot_len = self.range.len.max(1);
        let chunk_len = GAINS_PER_CHUNK.div_ceil(slot_len).min(MAX_SLOTS_PER_CHUNK) * slot_len;
        let stop = AtomicBool::new(false);
        let mut interrupt = InterruptChecker::new(&stop);
        for (index, chunk) in out.chunks_mut(chunk_len).enumerate() {
            if index > 0 {
                interrupt.check()?;
            }
            self.generate_chunk(chunk)?;
        }
        Ok(())
    }

    /// Fill whole slots, in parallel over the tiles.
    fn generate_chunk(&mut self, out: &mut [f32]) -> Result<()> {
        let (range, slot_count) = (self.range, out.len() / self.range.len);
        let total_ns = self.process.gain_cost_ns() * out.len() as f64;
        let mut coefficients = std::mem::take(&mut self.coefficients);
        let mut coefficient_chunks = coefficients.chunks_mut(TILES_PER_TASK);
        let mut unassigned = ArrayViewMut2::from_shape((slot_count, range.len), out).ok();
        let tasks = (0..range.tile_count()).step_by(TILES_PER_TASK).map(move |first_tile| {
            let start_offset = if first_tile == 0 { range.start_offset() } else { 0 };
            let columns = unassigned.take().expect("out holds whole slots");
            let path_count = columns.ncols().min(TILES_PER_TASK * TILE_LEN - start_offset);
            let (gains, remaining) = columns.split_at(Axis(1), path_count);
            unassigned = Some(remaining);
            let coefficients = coefficient_chunks.next().unwrap_or_default();
            FadingTask { first_tile, start_offset, coefficients, gains }
        });
        let result = run_tasks_uninterrupted(tasks, total_ns, |task| {
            dispatch!(get_level(), simd => self.run_task(simd, task));
            Ok(())
        });
        self.coefficients = coefficients;
        self.slot += slot_count as u64;
        result
    }

    #[inline(always)]
    fn run_task<S: Simd>(&self, simd: S, mut task: FadingTask) {
        let (slot_count, path_count) = task.gains.dim();
        let tiles = task.first_tile..task.first_tile + (task.start_offset + path_count).div_ceil(TILE_LEN);
        let large_scale = |index: usize| self.large_scale.get_tile(index);
        let counter = |row: usize, index: usize| {
            let tile = self.range.start / TILE_LEN as u64 + index as u64;
            TileCounter { key: self.key, slot: self.slot + row as u64, tile }
        };
        match &self.process {
            FadingProcess::GaussMarkov(process) => {
                let mut gains = [0.0; TILE_LEN];
                for row in 0..slot_count {
                    for index in tiles.clone() {
                        let h = &mut task.coefficients[index - tiles.start];
                        process.advance_tile(
                            simd,
                            counter(row, index),
                            index,
                            h,
                            large_scale(index),
                            &mut gains,
                        );
                        task.store_tile(row, index, &gains);
                    }
                }
            }
            FadingProcess::Clarke(normalised_doppler) => {
                let mut gains = vec![[0.0; TILE_LEN]; slot_count];
                for index in tiles {
                    let doppler = normalised_doppler.get_tile(index);
                    clarke::generate_tile(simd, counter(0, index), doppler, large_scale(index), &mut gains);
                    gains.iter().enumerate().for_each(|(row, gains)| task.store_tile(row, index, gains));
                }
            }
            FadingProcess::None => {
                for row in 0..slot_count {
                    tiles.clone().for_each(|index| task.store_tile(row, index, large_scale(index)));
                }
            }
        }
    }

    pub fn state_len(&self) -> usize {
        self.coefficients.len() * 2 * TILE_LEN
    }

    /// Iterate over the small-scale state. Checkpoints store it, so its order is fixed.
    pub fn iter_state(&self) -> impl Iterator<Item = &f32> {
        self.coefficients.iter().flatten().flat_map(|tile| &tile.0)
    }

    pub fn iter_state_mut(&mut self) -> impl Iterator<Item = &mut f32> {
        self.coefficients.iter_mut().flatten().flat_map(|tile| &mut tile.0)
    }
}

/// Consecutive tiles and their output `gains[slot, path]`, which starts at `start_offset` in the first tile.
struct FadingTask<'a> {
    first_tile: usize,
    start_offset: usize,
    coefficients: &'a mut [ComplexTile],
    gains: ArrayViewMut2<'a, f32>,
}

impl FadingTask<'_> {
    /// Copy the paths of the tile at `index` that belong to the batch into `row` of the output.
    #[inline(always)]
    fn store_tile(&mut self, row: usize, index: usize, tile: &[f32; TILE_LEN]) {
        let row = self.gains.row_mut(row).into_slice().expect("rows are contiguous");
        let tile_start = (index - self.first_tile) * TILE_LEN;
        let source = &tile[self.start_offset.saturating_sub(tile_start)..];
        let destination = &mut row[tile_start.saturating_sub(self.start_offset)..];
        match (source.first_chunk::<TILE_LEN>(), destination.first_chunk_mut()) {
            (Some(source), Some(destination)) => *destination = *source,
            _ => destination.iter_mut().zip(source).for_each(|(out, gain)| *out = *gain),
        }
    }
}
