//! Support for `pickle` and `copy`, which call a constructor again and then restore the mutable state.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use super::arrays::{InputArray, Object, convert_to_numeric_array};

/// A deep copy of a constructor's keyword arguments, so that later changes by the caller do not reach it.
pub struct SavedArguments(Py<PyDict>);

impl SavedArguments {
    pub fn new(keywords: Bound<PyDict>) -> PyResult<Self> {
        for (name, value) in &keywords {
            let copy = copy_argument(value.clone())?;
            if !copy.is(&value) {
                keywords.set_item(name, copy)?;
            }
        }
        Ok(Self(keywords.unbind()))
    }

    /// Return the result of `__getnewargs_ex__`: no positional arguments, and the keywords.
    pub fn to_new_arguments<'py>(&self, py: Python<'py>) -> ((), Bound<'py, PyDict>) {
        ((), self.0.bind(py).clone())
    }
}

/// Create `SavedArguments` from local variables, which must be named as the constructor's parameters are.
macro_rules! save_arguments {
    ($py:expr, $($name:ident),+) => {{
        let keywords = pyo3::types::PyDict::new($py);
        $(keywords.set_item(pyo3::intern!($py, stringify!($name)), &$name)?;)+
        $crate::python::pickling::SavedArguments::new(keywords)
    }};
}
pub(super) use save_arguments;

/// Copy sequences, and anything that NumPy reads as numbers. Every other valid argument is immutable.
fn copy_argument(value: Object) -> PyResult<Object> {
    let is_number = value.is_instance_of::<PyInt>() || value.is_instance_of::<PyFloat>();
    if is_number || value.is_none() || value.is_instance_of::<PyString>() {
        return Ok(value);
    }
    if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        let items: PyResult<Vec<_>> = value.try_iter()?.map(|item| copy_argument(item?)).collect();
        return Ok(PyList::new(value.py(), items?)?.into_any());
    }
    convert_to_numeric_array("argument", &value).map_or(Ok(value), |array| array.call_method0("copy"))
}

/// Overwrite `len` `values` with the array that the object's `memory` property returned.
pub fn restore_values<'a>(
    saved: &Object,
    len: usize,
    values: impl Iterator<Item = &'a mut f32>,
) -> PyResult<()> {
    let saved = InputArray::<f32>::new("memory", saved)?;
    saved.view().validate_finite()?;
    values.zip(saved.broadcast_to_len(len)?).for_each(|(value, saved)| *value = saved);
    Ok(())
}
