//! One band's power gains, read a SIMD vector of links at a time.

use fearless_simd::prelude::*;

use super::topology::LinkTopology;
use crate::runtime::simd::{MAX_LANES, Real, Vector, gather, load, splat};

/// Return a vector of ones, with a zero in the lane of `link`.
#[inline(always)]
pub fn create_lane_mask<T: Real, S: Simd>(simd: S, link: usize) -> Vector<T, S> {
    let lanes = Vector::<T, S>::LEN;
    Vector::<T, S>::from_slice(simd, &T::ZERO_LANE_WINDOW[MAX_LANES - link % lanes..][..lanes])
}

/// Linear power gains `[transmitter, receiver]`, stored densely.
///
/// Vector `v` holds the links from `v × LANES`. Lanes past the last link hold other gains or zeros, and
/// callers ignore them.
#[derive(Clone, Copy)]
pub struct GainMatrix<'a, T, S> {
    pub simd: S,
    /// It may extend past the matrix.
    values: &'a [T],
    pub link_count: usize,
    /// None selects the faster kernels for a square matrix, in which link `i` has transmitter `i`.
    pub topology: Option<&'a LinkTopology<T>>,
}

impl<'a, T: Real, S: Simd> GainMatrix<'a, T, S> {
    const LANES: usize = Vector::<T, S>::LEN;

    #[inline(always)]
    pub fn new(simd: S, values: &'a [T], link_count: usize, topology: Option<&'a LinkTopology<T>>) -> Self {
        Self { simd, values, link_count, topology }
    }

    /// Return the matrix of the same links with other `values`.
    #[inline(always)]
    pub fn with_values(self, values: &'a [T]) -> Self {
        Self { values, ..self }
    }

    #[inline(always)]
    pub fn as_slice(&self) -> &'a [T] {
        &self.values[..self.transmitter_count() * self.link_count]
    }

    #[inline(always)]
    pub fn transmitter_count(&self) -> usize {
        self.topology.map_or(self.link_count, LinkTopology::station_count)
    }

    #[inline(always)]
    pub fn vector_count(&self) -> usize {
        self.link_count.div_ceil(Self::LANES)
    }

    #[inline(always)]
    pub fn get_transmitter(&self, link: usize) -> usize {
        self.topology.map_or(link, |topology| topology.get_transmitter(link))
    }

    /// Return the gain from `transmitter` to the receiver of `link`.
    #[inline(always)]
    pub fn get_gain(&self, transmitter: usize, link: usize) -> T {
        let receiver = self.topology.map_or(link, |topology| topology.get_receiver(link));
        self.values[transmitter * self.link_count + receiver]
    }

    /// Fill `out[transmitter, k]` with the gains to the receiver of `links[k]`.
    #[inline(always)]
    pub fn copy_columns(&self, links: &[usize], out: &mut [T]) {
        for (transmitter, row) in self.as_slice().chunks(self.link_count).enumerate() {
            out[transmitter * links.len()..]
                .iter_mut()
                .zip(links)
                .for_each(|(gain, &link)| *gain = row[link]);
        }
    }

    /// Load the gains from `transmitter` to the links of vector `v`.
    #[inline(always)]
    pub fn load_row(&self, transmitter: usize, v: usize) -> Vector<T, S> {
        load(self.simd, self.values, transmitter * self.link_count + v * Self::LANES, T::ZERO)
    }

    /// As `load_row`, with zeros for the links of `transmitter` itself.
    #[inline(always)]
    pub fn load_cross_gains(&self, transmitter: usize, v: usize) -> Vector<T, S> {
        let gains = self.load_row(transmitter, v);
        match self.topology {
            Some(topology) => {
                let transmitters = load(self.simd, topology.transmitter_lanes(), v * Self::LANES, T::ZERO);
                self.mask_own_links(gains, transmitters, transmitter)
            }
            None if transmitter / Self::LANES == v => {
                gains * create_lane_mask::<T, S>(self.simd, transmitter)
            }
            None => gains,
        }
    }

    /// Zero the lanes of `gains` in which `transmitters` equals `own`.
    #[inline(always)]
    fn mask_own_links(&self, gains: Vector<T, S>, transmitters: Vector<T, S>, own: usize) -> Vector<T, S> {
        transmitters.simd_eq(T::from_f64(f64::from(own as i32))).select(splat::<T, S>(self.simd, 0.0), gains)
    }

    /// Load the gain of each link of vector `v` from its own transmitter, with zeros past the last link.
    #[inline(always)]
    pub fn load_direct_gains(&self, v: usize) -> Vector<T, S> {
        let (first, count) = (v * Self::LANES, self.link_count);
        if let Some(topology) = self.topology {
            return Vector::<T, S>::from_fn(
                self.simd,
                #[inline(always)]
                |lane| match first + lane {
                    link if link < count => self.get_gain(topology.get_transmitter(link), link),
                    _ => T::ZERO,
                },
            );
        }
        let diagonal = &self.values[first * (count + 1)..count * count];
        Vector::<T, S>::from_fn(
            self.simd,
            #[inline(always)]
            |lane| diagonal.get(lane * (count + 1)).copied().unwrap_or(T::ZERO),
        )
    }

    /// Fill `out[v]` with each link's interference from the other transmitters, given `power_w[transmitter]`.
    /// Return the minimum of zero and the cross gains, in each lane.
    ///
    /// The interferers are summed, because the total minus the signal would cancel at a high SNR.
    #[inline(always)]
    pub fn compute_interference(&self, power_w: &[T], out: &mut [Vector<T, S>]) -> Vector<T, S> {
        let zero = splat::<T, S>(self.simd, 0.0);
        let mut min_gain = zero;
        // Summing in blocks of rows also bounds the rounding error at thousands of links.
        for (block, powers) in power_w[..self.transmitter_count()].chunks(MAX_LANES).enumerate() {
            for (v, total) in out.iter_mut().enumerate() {
                let (sum, block_min) = self.sum_block(block, powers, v);
                *total = if block == 0 { sum } else { *total + sum };
                min_gain = min_gain.min(block_min);
            }
        }
        min_gain
    }

    /// `sum_products` of the cross gains from one block of transmitters to the links of vector `v`.
    #[inline(always)]
    fn sum_block(&self, block: usize, powers: &[T], v: usize) -> (Vector<T, S>, Vector<T, S>) {
        let (first, link) = (block * MAX_LANES, v * Self::LANES);
        let span = (powers.len() - 1) * self.link_count + Self::LANES;
        let Some(rows) = self.values.get(first * self.link_count + link..).and_then(|tail| tail.get(..span))
        else {
            return self.sum_products(
                powers,
                #[inline(always)]
                |row| self.load_cross_gains(first + row, v),
            );
        };
        match self.topology {
            Some(topology) => {
                let transmitters = load(self.simd, topology.transmitter_lanes(), link, T::ZERO);
                let own_rows = transmitters - T::from_f64(f64::from(first as i32));
                self.sum_rows(
                    rows,
                    powers,
                    #[inline(always)]
                    |row, gains| self.mask_own_links(gains, own_rows, row),
                )
            }
            None if link / MAX_LANES == block => self.sum_rows(
                rows,
                powers,
                #[inline(always)]
                |row, gains| {
                    let mask = &T::ZERO_LANE_WINDOW[link % MAX_LANES + MAX_LANES - row % MAX_LANES..];
                    gains * Vector::<T, S>::from_slice(self.simd, &mask[..Self::LANES])
                },
            ),
            None => self.sum_rows(
                rows,
                powers,
                #[inline(always)]
                |_, gains| gains,
            ),
        }
    }

    /// `sum_products` of the first vector of each of `rows`, after `mask` has zeroed its direct gains.
    #[inline(always)]
    fn sum_rows(
        &self,
        rows: &[T],
        powers: &[T],
        mask: impl Fn(usize, Vector<T, S>) -> Vector<T, S>,
    ) -> (Vector<T, S>, Vector<T, S>) {
        assert!(rows.len() >= (powers.len() - 1) * self.link_count + Self::LANES);
        self.sum_products(
            powers,
            #[inline(always)]
            |row| {
                let start = row * self.link_count;
                // SAFETY: `sum_products` keeps `row` below `powers.len()`, which the assertion covers.
                let gains = unsafe { rows.get_unchecked(start..start + Self::LANES) };
                mask(row, Vector::<T, S>::from_slice(self.simd, gains))
            },
        )
    }

    /// Return the sum of `load_gains(row) × powers[row]`, and the minimum of zero and those gains.
    #[inline(always)]
    fn sum_products(
        &self,
        powers: &[T],
        load_gains: impl Fn(usize) -> Vector<T, S>,
    ) -> (Vector<T, S>, Vector<T, S>) {
        // Two alternating accumulators hide the latency of the multiply-add.
        let [mut next, mut last, mut min_gain] = [splat::<T, S>(self.simd, 0.0); 3];
        // A constant length lets the loop unroll.
        if let Some(full_block) = powers.first_chunk::<MAX_LANES>() {
            for (row, &power) in full_block.iter().enumerate() {
                let gains = load_gains(row);
                (next, last, min_gain) = (last, gains.mul_add(power, next), min_gain.min(gains));
            }
        } else {
            for (row, &power) in powers.iter().enumerate() {
                let gains = load_gains(row);
                (next, last, min_gain) = (last, gains.mul_add(power, next), min_gain.min(gains));
            }
        }
        (next + last, min_gain)
    }
}

impl<S: Simd> GainMatrix<'_, f32, S> {
    /// Load the gains from `transmitter` to one vector of `links`. Index `link_count` is valid as padding
    /// if the values extend past the matrix.
    #[inline(always)]
    pub fn gather_gains(&self, transmitter: usize, links: &[u32]) -> S::f32s {
        gather(self.simd, &self.values[transmitter * self.link_count..], links)
    }
}
