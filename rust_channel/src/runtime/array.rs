//! Strided array arguments whose leading axes broadcast as in NumPy.

use smallvec::SmallVec;

use super::memory::allocate_filled;
use super::simd::{MAX_LANES, Real};
use crate::error::{Error, Result};
use crate::{MAX_LINKS, ensure, invalid_argument};

pub type Shape = SmallVec<usize, 4>;

/// A borrowed array in any memory layout.
pub struct StridedArray<'a, T> {
    /// The parameter's name, for error messages.
    pub name: &'static str,
    pub shape: &'a [usize],
    /// In elements, not bytes.
    pub strides: SmallVec<isize, 4>,
    /// The memory range that contains every element.
    pub data: &'a [T],
    /// The offset of element `[0, 0, ...]` in `data`.
    pub origin: usize,
}

/// Format a shape as Python prints a tuple.
pub fn format_shape(shape: &[usize]) -> String {
    let axes: Vec<_> = shape.iter().map(usize::to_string).collect();
    format!("({}{})", axes.join(", "), if shape.len() == 1 { "," } else { "" })
}

impl<'a, T: Real> StridedArray<'a, T> {
    pub fn from_contiguous(name: &'static str, shape: &'a [usize], data: &'a [T]) -> Self {
        let stride = |axis: usize| shape[axis + 1..].iter().product::<usize>() as isize;
        Self { name, shape, strides: (0..shape.len()).map(stride).collect(), data, origin: 0 }
    }

    /// Check that the shape is `[..., n, n]`, and return the link count `n`.
    pub fn validate_square(&self) -> Result<usize> {
        let name = self.name;
        match *self.shape {
            [.., tx_count, rx_count] if tx_count == rx_count && tx_count > 0 => {
                ensure!(tx_count <= MAX_LINKS, "{name} has {tx_count} links; the limit is {MAX_LINKS}");
                Ok(tx_count)
            }
            _ => Err(invalid_argument!(
                "{name} must be [..., n, n] with n at least 1, indexed [..., tx, rx]; got shape {}",
                format_shape(self.shape)
            )),
        }
    }

    /// The shape without its last `item_rank` axes.
    pub fn leading_shape(&self, item_rank: usize) -> &'a [usize] {
        &self.shape[..self.shape.len().saturating_sub(item_rank)]
    }

    /// Broadcast `batch` in place with the shape without its last `item_rank` axes.
    pub fn broadcast_into(&self, batch: &mut Shape, item_rank: usize) -> Result<()> {
        let leading = self.leading_shape(item_rank);
        ensure!(
            leading.iter().rev().zip(batch.iter().rev()).all(|(&a, &b)| a == b || a == 1 || b == 1),
            "{} has shape {}, whose leading axes do not broadcast with {}",
            self.name,
            format_shape(self.shape),
            format_shape(batch)
        );
        while batch.len() < leading.len() {
            batch.insert(0, 1);
        }
        for (batch_len, &len) in batch.iter_mut().rev().zip(leading.iter().rev()) {
            *batch_len = if *batch_len == 1 { len } else { *batch_len };
        }
        Ok(())
    }

    /// View the array as one item of `item_shape` (one or two axes) for each element of `batch`.
    pub fn broadcast_items(&self, batch: &[usize], item_shape: &[usize]) -> Result<StridedItems<'a, T>> {
        let mismatch = || {
            let (expected, actual) = (format_shape(&[batch, item_shape].concat()), format_shape(self.shape));
            invalid_argument!("{} must broadcast to shape {expected}; got shape {actual}", self.name)
        };
        let rank = batch.len() + item_shape.len();
        let new_axis_count = rank.checked_sub(self.shape.len()).ok_or_else(mismatch)?;
        let broadcast_axis = |axis: usize, len: usize| match axis.checked_sub(new_axis_count) {
            Some(axis) if self.shape[axis] == len => Ok(StridedAxis { len, stride: self.strides[axis] }),
            Some(axis) if self.shape[axis] != 1 => Err(mismatch()),
            _ => Ok(StridedAxis { len, stride: 0 }),
        };
        // Merge adjacent batch axes where the strides allow it, so that indexing needs fewer divisions.
        let mut batch_axes = SmallVec::<StridedAxis, 3>::new();
        for (index, &len) in batch.iter().enumerate() {
            let axis = broadcast_axis(index, len)?;
            match batch_axes.last_mut() {
                Some(last) if last.steps_by(axis.stride * len as isize) => {
                    *last = StridedAxis { len: last.len * len, ..axis }
                }
                _ if len == 1 => {}
                _ => batch_axes.push(axis),
            }
        }
        let columns = broadcast_axis(rank - 1, item_shape[item_shape.len() - 1])?;
        let rows = match *item_shape {
            [row_count, _] => broadcast_axis(rank - 2, row_count)?,
            _ => StridedAxis { len: 1, stride: 0 },
        };
        Ok(StridedItems {
            data: self.data,
            origin: self.origin as isize,
            is_item_contiguous: columns.steps_by(1) && rows.steps_by(columns.len as isize),
            is_packed: matches!(batch_axes[..], [axis] if axis.stride == (rows.len * columns.len) as isize),
            batch_axes,
            rows,
            columns,
        })
    }

    /// Copy the elements, broadcast to `shape`, in row-major order.
    pub fn broadcast_to_vec(&self, shape: &[usize]) -> Result<Vec<T>> {
        let (batch, item_shape) = shape.split_at(shape.len().saturating_sub(2));
        let items = self.broadcast_items(batch, item_shape)?;
        let mut values = allocate_filled(T::ZERO, shape, self.name)?;
        let mut reader = items.reader();
        for (index, item) in values.chunks_mut(item_shape.iter().product::<usize>().max(1)).enumerate() {
            item.copy_from_slice(reader.get(index));
        }
        Ok(values)
    }

    /// Return an error with the value and index of the first element that fails `is_valid`.
    pub fn validate_elements(&self, is_valid: impl Fn(T) -> bool, requirement: &str) -> Result<()> {
        let len: usize = self.shape.iter().product();
        // Fast path: scan the whole memory range without branches, unless it is mostly gaps.
        if self.data.len() <= 4 * len && self.data.iter().fold(true, |all, &value| all & is_valid(value)) {
            return Ok(());
        }
        let mut indices = vec![0; self.shape.len()];
        for _ in 0..len {
            let offset = indices.iter().zip(&self.strides).map(|(&index, stride)| index as isize * stride);
            let value = self.data[self.origin.wrapping_add_signed(offset.sum())];
            let location = || if indices.is_empty() { String::new() } else { format!(" at {indices:?}") };
            ensure!(is_valid(value), "{} must be {requirement}; got {value:?}{}", self.name, location());
            for (index, &axis_len) in indices.iter_mut().zip(self.shape).rev() {
                *index = (*index + 1) % axis_len;
                if *index > 0 {
                    break;
                }
            }
        }
        Ok(())
    }

    fn validate_minimum(&self, min: T, requirement: &str) -> Result<()> {
        self.validate_elements(|value| (value >= min) & (value <= T::MAX), requirement)
    }

    pub fn validate_finite(&self) -> Result<()> {
        self.validate_minimum(-T::MAX, "finite")
    }

    pub fn validate_non_negative(&self) -> Result<()> {
        self.validate_minimum(T::ZERO, "finite and not negative")
    }

    pub fn validate_positive(&self) -> Result<()> {
        let requirement =
            if T::BITS == 32 { "finite and positive in float32" } else { "finite and positive" };
        self.validate_minimum(T::MIN_POSITIVE, requirement)
    }

    /// Explain why a kernel rejected these gains. For speed, kernels only detect that a value is invalid.
    #[cold]
    pub fn diagnose_invalid_value(&self) -> Error {
        self.validate_non_negative().err().unwrap_or_else(|| {
            let (name, dtype) = (self.name, T::NAME);
            invalid_argument!("{name} * power / noise_w is too large for {dtype}; check their units")
        })
    }
}

#[derive(Clone, Copy)]
struct StridedAxis {
    len: usize,
    stride: isize,
}

impl StridedAxis {
    /// Whether consecutive elements, if there are any, are `stride` apart.
    fn steps_by(self, stride: isize) -> bool {
        self.len == 1 || self.stride == stride
    }
}

/// A sequence of vectors or matrices, indexed by the flattened batch axes.
pub struct StridedItems<'a, T> {
    data: &'a [T],
    origin: isize,
    batch_axes: SmallVec<StridedAxis, 3>,
    rows: StridedAxis,
    columns: StridedAxis,
    is_item_contiguous: bool,
    /// Whether the items are adjacent in memory, and `data` contains nothing else.
    is_packed: bool,
}

impl<T: Real> StridedItems<'_, T> {
    /// Whether `ItemReader::get_padded` returns an item followed by all later items.
    pub fn is_contiguous(&self) -> bool {
        self.is_item_contiguous && self.is_packed
    }

    pub fn reader(&self) -> ItemReader<'_, T> {
        ItemReader { items: self, buffer: Vec::new(), buffered_offset: None }
    }

    #[inline(always)]
    fn compute_offset(&self, mut index: usize) -> isize {
        let Some((outermost, inner_axes)) = self.batch_axes.split_first() else { return self.origin };
        let mut offset = self.origin;
        for axis in inner_axes.iter().rev() {
            offset += (index % axis.len) as isize * axis.stride;
            index /= axis.len;
        }
        offset + index as isize * outermost.stride
    }

    fn copy_item(&self, offset: isize, buffer: &mut Vec<T>) {
        // Copying in blocks of columns keeps the source and destination of a transpose in cache.
        const BLOCK_WIDTH: usize = 32;
        let (rows, StridedAxis { len: column_count, stride }) = (self.rows, self.columns);
        if buffer.is_empty() {
            *buffer = vec![T::ONE; rows.len * column_count + MAX_LANES];
        }
        if (rows.len, stride) == (1, 0) {
            return buffer[..column_count].fill(self.data[offset as usize]);
        }
        let width = if stride == 1 { column_count } else { BLOCK_WIDTH };
        for first_column in (0..column_count).step_by(width) {
            for (row, values) in buffer.chunks_exact_mut(column_count).take(rows.len).enumerate() {
                let start = offset + row as isize * rows.stride + first_column as isize * stride;
                let values = &mut values[first_column..column_count.min(first_column + width)];
                if stride == 1 {
                    values.copy_from_slice(&self.data[start as usize..][..values.len()]);
                } else {
                    let last = start + (values.len() - 1) as isize * stride;
                    assert!((start as usize).max(last as usize) < self.data.len());
                    for (column, value) in values.iter_mut().enumerate() {
                        // SAFETY: the index lies between `start` and `last`, which the assertion covers.
                        *value =
                            unsafe { *self.data.get_unchecked((start + column as isize * stride) as usize) };
                    }
                }
            }
        }
    }
}

/// Gives one thread the items as contiguous slices. Only non-contiguous items are copied.
pub struct ItemReader<'a, T> {
    items: &'a StridedItems<'a, T>,
    buffer: Vec<T>,
    buffered_offset: Option<isize>,
}

impl<T: Real> ItemReader<'_, T> {
    #[inline(always)]
    pub fn get(&mut self, index: usize) -> &[T] {
        let len = self.items.rows.len * self.items.columns.len;
        &self.get_padded(index)[..len]
    }

    /// Return the item followed by valid padding values where that costs nothing, for full-vector loads.
    #[inline(always)]
    pub fn get_padded(&mut self, index: usize) -> &[T] {
        let items = self.items;
        let offset = items.compute_offset(index);
        if items.is_item_contiguous {
            let tail = &items.data[offset as usize..];
            return if items.is_packed { tail } else { &tail[..items.rows.len * items.columns.len] };
        }
        if self.buffered_offset != Some(offset) {
            items.copy_item(offset, &mut self.buffer);
            self.buffered_offset = Some(offset);
        }
        &self.buffer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn broadcast_to_vec_repeats_axes_and_follows_strides() {
        let data = [1.0, 2.0, 3.0, 4.0];
        let column = StridedArray::from_contiguous("x", &[2, 1, 1], &data[..2]);
        assert_eq!(column.broadcast_to_vec(&[2, 2, 1, 2]).unwrap(), [1.0, 1.0, 2.0, 2.0, 1.0, 1.0, 2.0, 2.0]);
        let strides = [-1, 2].into_iter().collect();
        let rotated = StridedArray { name: "x", shape: &[2, 2], strides, data: &data, origin: 1 };
        assert_eq!(rotated.broadcast_to_vec(&[2, 2]).unwrap(), [2.0, 4.0, 1.0, 3.0]);
    }

    #[test]
    fn error_names_the_index_of_the_invalid_value() {
        let gains = StridedArray::from_contiguous("gains", &[2, 2], &[1.0, 2.0, -3.0, 4.0]);
        let message = gains.diagnose_invalid_value().to_string();
        assert_eq!(message, "gains must be finite and not negative; got -3.0 at [1, 0]");
    }
}
