//! Per-path values, stored in tiles that match those of the random number generator.

use crate::error::Result;
use crate::random::{RandomKey, TILE_LEN};
use crate::runtime::memory::allocate_filled;

#[derive(Clone, Copy)]
#[repr(align(64))]
pub struct Tile(pub [f32; TILE_LEN]);

/// Determines the random numbers of one tile of paths in one slot.
#[derive(Clone, Copy)]
pub struct TileCounter {
    pub key: RandomKey,
    pub slot: u64,
    /// The index among the tiles of all drops, not only those of the batch.
    pub tile: u64,
}

/// The paths of a batch, among those of all drops in the order `[drop, band, station, user]`.
#[derive(Clone, Copy)]
pub struct PathRange {
    pub start: u64,
    pub len: usize,
}

impl PathRange {
    /// The offset of the first path in its tile.
    pub fn start_offset(self) -> usize {
        (self.start % TILE_LEN as u64) as usize
    }

    pub fn tile_count(self) -> usize {
        (self.start_offset() + self.len).div_ceil(TILE_LEN)
    }
}

/// A value for each path of a range. Indices are relative to it. One tile is stored until the first write.
pub struct PathValues {
    range: PathRange,
    tiles: Vec<Tile>,
}

impl PathValues {
    pub fn from_constant(range: PathRange, value: f32) -> Self {
        Self { range, tiles: vec![Tile([value; TILE_LEN])] }
    }

    #[inline(always)]
    pub fn get_tile(&self, index: usize) -> &[f32; TILE_LEN] {
        &self.tiles[index.min(self.tiles.len() - 1)].0
    }

    pub fn get(&self, path: usize) -> f32 {
        let offset = self.range.start_offset() + path;
        self.get_tile(offset / TILE_LEN)[offset % TILE_LEN]
    }

    /// Write `repeat_count` consecutive copies of `values`, starting at `first_path`.
    pub fn write_repeated(&mut self, first_path: usize, values: &[f32], repeat_count: usize) -> Result<()> {
        if self.tiles.len() < self.range.tile_count() {
            self.tiles = allocate_filled(self.tiles[0], &[self.range.tile_count()], "the fading state")?;
        }
        let mut offset = self.range.start_offset() + first_path;
        for mut remaining in std::iter::repeat_n(values, repeat_count) {
            while !remaining.is_empty() {
                let destination = &mut self.tiles[offset / TILE_LEN].0[offset % TILE_LEN..];
                let len = destination.len().min(remaining.len());
                destination[..len].copy_from_slice(&remaining[..len]);
                (remaining, offset) = (&remaining[len..], offset + len);
            }
        }
        Ok(())
    }
}
