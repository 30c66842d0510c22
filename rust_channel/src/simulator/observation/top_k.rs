//! The k largest of many values, for a vector of users at a time.

use fearless_simd::prelude::*;

use crate::runtime::simd::{load, splat, store};

/// Rows that are inserted in one pass, so that each rank is loaded and stored once for all of them.
const BLOCK_ROWS: usize = 4;

/// Fill `top[v, rank, lane]` with the `k` largest of `load_row(row, v)`, in decreasing order, padded with zeros.
#[inline(always)]
pub fn select_top_k<S: Simd>(
    simd: S,
    row_count: usize,
    k: usize,
    load_row: impl Fn(usize, usize) -> S::f32s,
    top: &mut [f32],
) {
    if k == 0 {
        return;
    }
    let (zero, lanes) = (splat::<f32, S>(simd, 0.0), S::f32s::LEN);
    top.fill(0.0);
    // With many rows, most blocks change nothing, so the branch that skips them is predictable.
    let may_skip = row_count > 8 * k;
    for first in (0..row_count).step_by(BLOCK_ROWS) {
        for (v, ranks) in top.chunks_exact_mut(k * lanes).enumerate() {
            let (mut block, mut block_max) = ([zero; BLOCK_ROWS], zero);
            for (row, value) in (first..).zip(&mut block) {
                if row < row_count {
                    *value = load_row(row, v);
                    block_max = block_max.max(*value);
                }
            }
            if may_skip && block_max.simd_gt(load(simd, ranks, (k - 1) * lanes, 0.0)).all_false() {
                continue;
            }
            for rank in ranks.chunks_exact_mut(lanes) {
                let mut max = S::f32s::from_slice(simd, rank);
                for value in &mut block {
                    (max, *value) = (max.max(*value), max.min(*value));
                }
                store::<f32, S>(max, rank, 0);
            }
        }
    }
}
