//! Fading on square gains `[tx, rx]` in which several links are transmitted by one station.

use super::generator::{FadingGenerator, GainShape};
use crate::ensure;
use crate::error::Result;
use crate::runtime::array::StridedArray;
use crate::runtime::memory::allocate_filled;

/// The number of output gains per chunk, which bounds the scratch buffer.
const GAINS_PER_CHUNK: usize = 1 << 22;

/// Links that have their own large-scale gains, but share their station's fading to each receiver.
pub struct SharedPaths {
    link_shape: GainShape,
    /// `[link]`
    stations: Vec<usize>,
    /// `[drop, tx, rx]`
    pub large_scale: Vec<f32>,
}

impl SharedPaths {
    pub fn new(stations: Vec<usize>, link_shape: GainShape) -> Result<Self> {
        let GainShape { drop_count, station_count: tx_count, user_count: link_count, .. } = link_shape;
        ensure!(tx_count == link_count, "station requires a square large_scale, [..., tx, rx]");
        ensure!(
            stations.len() == link_count && stations.iter().all(|&station| station < link_count),
            "station must hold one index below {link_count} for each of the {link_count} links"
        );
        let large_scale = allocate_filled(0.0, &[drop_count, link_count, link_count], "the fading state")?;
        Ok(Self { link_shape, stations, large_scale })
    }

    /// The shape of the underlying fading, which has one row for each station.
    pub fn station_shape(&self) -> GainShape {
        GainShape { station_count: self.stations.iter().max().map_or(0, |last| last + 1), ..self.link_shape }
    }

    /// Set the large-scale gains of the drops from `first_drop`.
    pub fn set_large_scale(&mut self, first_drop: usize, large_scale: &StridedArray<f32>) -> Result<()> {
        self.link_shape.copy_drops(first_drop, large_scale, |drop, gains| {
            self.large_scale[drop * gains.len()..][..gains.len()].copy_from_slice(gains);
            Ok(())
        })
    }

    /// Fill `out[slot, drop, band, tx, rx]` from `generator`, which has `station_shape` and gains of 1.
    pub fn generate_slots(&self, generator: &mut FadingGenerator, out: &mut [f32]) -> Result<()> {
        let GainShape { drop_count, band_count, station_count, user_count: n } = generator.shape;
        for chunk in
            out.chunks_mut(GAINS_PER_CHUNK.next_multiple_of((drop_count * band_count * n * n).max(1)))
        {
            let mut fading = allocate_filled(0.0, &[chunk.len() / n * station_count], "the fading")?;
            generator.generate_slots(&mut fading)?;
            let large_scale =
                self.large_scale.chunks(n * n).flat_map(|drop| std::iter::repeat_n(drop, band_count));
            let matrices = chunk.chunks_mut(n * n).zip(fading.chunks(station_count * n));
            for ((gains, fading), large_scale) in matrices.zip(large_scale.cycle()) {
                for ((row, means), &station) in
                    gains.chunks_mut(n).zip(large_scale.chunks(n)).zip(&self.stations)
                {
                    for ((gain, mean), fading) in row.iter_mut().zip(means).zip(&fading[station * n..]) {
                        *gain = mean * fading;
                    }
                }
            }
        }
        Ok(())
    }
}
