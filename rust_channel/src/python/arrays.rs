//! Conversion between NumPy arrays and the core's input and output buffers.

use std::borrow::Borrow;

use numpy::prelude::*;
use numpy::{Element, PyArrayDyn, PyUntypedArray};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyFloat, PyTuple};
use smallvec::SmallVec;

use crate::error::Result;
use crate::runtime::array::{StridedArray, format_shape};
use crate::runtime::memory::check_available_memory;
use crate::runtime::simd::Real;
use crate::{ensure, invalid_argument};

pub type Object<'py> = Bound<'py, PyAny>;
pub type NumpyArray<'py, T> = Bound<'py, PyArrayDyn<T>>;

/// Return `numpy.asarray(object)`, or an error that names the parameter if its dtype is not real.
pub fn convert_to_numeric_array<'py>(
    name: &str,
    object: &Object<'py>,
) -> PyResult<Bound<'py, PyUntypedArray>> {
    static ASARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let array = match object.cast::<PyUntypedArray>() {
        Ok(array) => array.clone(),
        Err(_) => match ASARRAY.import(object.py(), "numpy", "asarray")?.call1((object,)) {
            Ok(array) => array.cast_into()?,
            Err(error) => Err(invalid_argument!("{name} must be an array of numbers: {error}"))?,
        },
    };
    let dtype = array.dtype();
    ensure!(dtype.kind() != b'c', "{name} must be real; for complex amplitudes h, pass abs(h)**2");
    ensure!(b"fiub".contains(&dtype.kind()), "{name} must be real numbers; got dtype {dtype}");
    Ok(array)
}

/// Convert the argument that determines the result's dtype. Return the array and whether it is float32.
pub fn convert_primary_array<'py>(name: &str, object: &Object<'py>) -> PyResult<(Object<'py>, bool)> {
    let array = convert_to_numeric_array(name, object)?;
    let dtype = array.dtype();
    Ok((array.into_any(), dtype.kind() == b'f' && dtype.itemsize() == 4))
}

/// A named argument with elements of type `T`. It is copied only if its dtype or alignment differs.
pub enum InputArray<'py, T: Element> {
    Scalar(&'static str, [T; 1]),
    Array(&'static str, NumpyArray<'py, T>),
}

impl<'py, T: Real + Element> InputArray<'py, T> {
    pub fn new(name: &'static str, object: &Object<'py>) -> PyResult<Self> {
        if let Ok(number) = object.cast::<PyFloat>() {
            return Ok(Self::Scalar(name, [T::from_f64(number.value())]));
        }
        if let Ok(array) = object.cast::<PyArrayDyn<T>>()
            && array.data().is_aligned()
            && array.strides().iter().all(|stride| stride % size_of::<T>() as isize == 0)
        {
            return Ok(Self::Array(name, array.clone()));
        }
        let (py, array) = (object.py(), convert_to_numeric_array(name, object)?);
        check_available_memory(array.len() as f64 * size_of::<T>() as f64, name)?;
        let converted = array.call_method1(pyo3::intern!(py, "astype"), (T::get_dtype(py),))?;
        Ok(Self::Array(name, converted.cast_into()?))
    }

    pub fn from_optional(name: &'static str, object: Option<&Object<'py>>, default: f64) -> PyResult<Self> {
        object.map_or(Ok(Self::Scalar(name, [T::from_f64(default)])), |object| Self::new(name, object))
    }

    pub fn view(&self) -> StridedArray<'_, T> {
        let (name, array) = match self {
            Self::Scalar(name, data) => {
                return StridedArray { name, shape: &[], strides: SmallVec::new(), data, origin: 0 };
            }
            Self::Array(name, array) => (name, array),
        };
        let shape = array.shape();
        let mut strides = SmallVec::new();
        array.strides().iter().for_each(|bytes| strides.push(bytes / size_of::<T>() as isize));
        if shape.contains(&0) {
            strides.fill(0);
            return StridedArray { name, shape, strides, data: &[], origin: 0 };
        }
        let (mut min_offset, mut max_offset) = (0, 0);
        for (&len, stride) in shape.iter().zip(&strides) {
            let extent = (len as isize - 1) * stride;
            (min_offset, max_offset) = (min_offset + extent.min(0), max_offset + extent.max(0));
        }
        let len = (max_offset - min_offset + 1) as usize;
        // SAFETY: the range runs from the array's lowest element to its highest, so it lies in one aligned
        // buffer, which `self` keeps alive. As in NumPy, the caller must not write to it concurrently.
        let data = unsafe { std::slice::from_raw_parts(array.data().offset(min_offset), len) };
        StridedArray { name, shape, strides, data, origin: min_offset.unsigned_abs() }
    }

    /// Broadcast a scalar or a vector to `len` values.
    pub fn broadcast_to_len(&self, len: usize) -> Result<Vec<T>> {
        self.view().broadcast_to_vec(&[len])
    }
}

/// Return `count` positive power limits, rounded down so that float32 powers never exceed `p_max_w`.
pub fn convert_power_limits(p_max_w: &Object, count: usize) -> PyResult<Vec<f32>> {
    let limits = InputArray::<f64>::new("p_max_w", p_max_w)?;
    limits.view().validate_positive()?;
    let round_down = |limit| f32::round_down(limit).max(f32::MIN_POSITIVE);
    Ok(limits.broadcast_to_len(count)?.into_iter().map(round_down).collect())
}

/// A C-contiguous array for the core to fill.
pub struct OutputArray<'py, T: Element>(pub NumpyArray<'py, T>);

impl<'py, T: Real + Element> OutputArray<'py, T> {
    /// Allocate an uninitialised array whose shape is the concatenation of `shapes`.
    pub fn new(py: Python<'py>, shapes: &[&[usize]]) -> PyResult<Self> {
        static EMPTY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let mut shape = SmallVec::<usize, 6>::new();
        shapes.iter().copied().flatten().for_each(|&len| shape.push(len));
        let size_bytes = shape.iter().fold(size_of::<T>() as f64, |bytes, &len| bytes * len.max(1) as f64);
        if size_bytes < 1e5 && shape.len() <= 32 {
            // SAFETY: uninitialised floats can be dropped, and the core writes every element.
            return Ok(Self(unsafe { PyArrayDyn::new(py, &shape[..], false) }));
        }
        // `PyArrayDyn::new` panics if the allocation fails, whereas `numpy.empty` raises MemoryError.
        check_available_memory(size_bytes, &format!("a result of shape {}", format_shape(&shape)))?;
        let array =
            EMPTY.import(py, "numpy", "empty")?.call1((PyTuple::new(py, shape)?, T::get_dtype(py)))?;
        Ok(Self(array.cast_into()?))
    }

    /// Use the caller's `out` argument, after checking its dtype, shape and layout.
    pub fn from_argument(out: &Object<'py>, shape: &[usize]) -> PyResult<Self> {
        let is_usable = |array: &&NumpyArray<T>| {
            array.shape() == shape
                && array.is_c_contiguous()
                && array.data().is_aligned()
                && array.try_readwrite().is_ok()
        };
        let array = out.cast().ok().filter(is_usable).ok_or_else(|| {
            let (dtype, shape) = (T::NAME, format_shape(shape));
            invalid_argument!("out must be a writeable, C-contiguous {dtype} array of shape {shape}")
        })?;
        Ok(Self(array.clone()))
    }

    /// Create an array from `values` in row-major order.
    pub fn from_values(
        py: Python<'py>,
        shapes: &[&[usize]],
        values: impl Iterator<Item: Borrow<T>>,
    ) -> PyResult<NumpyArray<'py, T>> {
        let mut out = Self::new(py, shapes)?;
        out.as_mut_slice().iter_mut().zip(values).for_each(|(out, value)| *out = *value.borrow());
        Ok(out.0)
    }

    /// Create an array from the concatenation of `slices`.
    pub fn from_slices<'a>(
        py: Python<'py>,
        shapes: &[&[usize]],
        slices: impl Iterator<Item = &'a [T]>,
    ) -> PyResult<NumpyArray<'py, T>> {
        let mut out = Self::new(py, shapes)?;
        let mut unfilled = out.as_mut_slice();
        for slice in slices {
            unfilled.split_off_mut(..slice.len()).expect("the shape holds all slices").copy_from_slice(slice);
        }
        Ok(out.0)
    }

    pub fn as_mut_slice(&mut self) -> &mut [T] {
        // SAFETY: the array is new or was passed as `out`, and the slice borrows `self` mutably.
        unsafe { self.0.as_slice_mut() }.unwrap_or_default()
    }
}
