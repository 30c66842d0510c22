//! The Python bindings. Their docstrings are in these files, and their types are in `__init__.pyi`.

mod actor;
mod arguments;
mod arrays;
mod call;
mod channel;
mod gil;
mod network;
mod network_constructor;
mod network_open_loop;
mod optimise;
mod pickling;
mod rates;
mod rollout;
mod runtime;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;

use crate::error::Error;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::InvalidArgument(message) => PyValueError::new_err(message),
            Error::OutOfMemory(message) => PyMemoryError::new_err(message),
            Error::Interrupted => {
                Python::attach(PyErr::take).unwrap_or_else(|| PyKeyboardInterrupt::new_err(()))
            }
        }
    }
}

/// Fading channels, SINR and power optimisation, computed with SIMD instructions.
///
/// Gains are linear power gains indexed [..., tx, rx], and powers are in watts. Leading axes broadcast as in
/// NumPy. float32 gains give float32 results, and all other dtypes give float64.
#[pymodule]
mod rust_channel {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::actor::{Actor, input_catalogue};
    #[pymodule_export]
    use super::channel::fading::{Fading, jakes_rho};
    #[pymodule_export]
    use super::channel::layout::{Drops, Layout, hex_drops, hex_sites};
    #[pymodule_export]
    use super::channel::movement::Movement;
    #[pymodule_export]
    use super::network::Network;
    #[pymodule_export]
    use super::optimise::{fp, fplinq, greedy, itlinq, multistart, search};
    #[pymodule_export]
    use super::rates::{counterfactual_rewards, reward, sinr, spectral_efficiency};
    #[pymodule_export]
    use super::rollout::{DecisionLog, Rollout};
    #[pymodule_export]
    use super::runtime::{
        check_available_memory, get_simd_level, get_threads, set_simd_level, set_threads, simd_levels,
    };

    #[pymodule_export]
    const MAX_LINKS: usize = crate::MAX_LINKS;
    #[pymodule_export]
    const MAX_STATIONS: usize = crate::MAX_STATIONS;
    #[pymodule_export]
    const MAX_USERS: usize = crate::MAX_USERS;
    #[pymodule_export]
    const MAX_BANDS: usize = crate::MAX_BANDS;
    #[pymodule_export]
    const INPUT_BOUND: f32 = crate::actor::scaling::INPUT_BOUND;
    #[pymodule_export]
    const PRIOR_WEIGHT: f32 = crate::actor::inference::PRIOR_WEIGHT;
    #[pymodule_export]
    const MIN_PRIOR_RATIO: f32 = crate::actor::inference::MIN_PRIOR_RATIO;

    #[pymodule_init]
    fn register_interrupt_hook(_module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::runtime::threads::set_interrupt_hook(super::gil::check_signals);
        Ok(())
    }
}
