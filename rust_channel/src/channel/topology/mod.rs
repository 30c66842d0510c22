//! Station positions, cell areas, user placement and wraparound.

pub mod cell_layout;
pub mod geometry;
pub mod hex_grid;
