//! Releasing the GIL during long calls, and running Python's signal handlers meanwhile.

use pyo3::prelude::*;

/// Cheaper work finishes in less time than releasing and reacquiring the GIL can take.
const MIN_OPERATION_COUNT: usize = 20_000;

/// Run `work`, and release the GIL for it unless its approximate `operation_count` is small.
pub fn run_without_gil<R: Send>(py: Python, operation_count: usize, work: impl FnOnce() -> R + Send) -> R {
    if operation_count < MIN_OPERATION_COUNT { work() } else { py.detach(work) }
}

/// Run the signal handlers, and return whether one raised. The exception stays set for `Error::Interrupted`.
pub fn check_signals() -> bool {
    Python::try_attach(|py| py.check_signals().map_err(|error| error.restore(py)).is_err()).unwrap_or(false)
}
