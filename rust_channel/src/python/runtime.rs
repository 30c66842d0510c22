//! Process-wide settings: the thread count, the SIMD level and the memory check.

use pyo3::prelude::*;

use super::arguments::validate_integer;
use crate::runtime::{memory, simd, threads};

/// Return the maximum thread count of one call. The default is the number of cores available to the process.
#[pyfunction]
pub fn get_threads() -> usize {
    threads::get_thread_count()
}

/// Set the maximum thread count of one call. Results do not depend on it.
#[pyfunction]
pub fn set_threads(count: i128) -> PyResult<()> {
    threads::set_thread_count(validate_integer("count", count, 1, 4096)?);
    Ok(())
}

/// Return the names of the instruction sets that this machine supports, fastest first.
#[pyfunction]
pub fn simd_levels() -> Vec<&'static str> {
    simd::LEVELS.iter().map(|(name, _)| *name).collect()
}

/// Return the name of the instruction set in use.
#[pyfunction]
pub fn get_simd_level() -> &'static str {
    simd::get_level_name()
}

/// Select one of simd_levels(). Results differ between levels only by rounding.
#[pyfunction]
pub fn set_simd_level(level: &str) -> PyResult<()> {
    Ok(simd::set_level(level)?)
}

/// Raise MemoryError, naming description, if size_bytes exceeds the available memory.
#[pyfunction]
pub fn check_available_memory(size_bytes: f64, description: &str) -> PyResult<()> {
    Ok(memory::check_available_memory(size_bytes, description)?)
}
