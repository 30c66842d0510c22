//! Validation of scalar arguments. Each function returns the value, or an error that names the parameter.

use crate::error::Result;
use crate::{ensure, invalid_argument};

/// The limit on a number of drops, and on the index of a drop.
pub const MAX_DROP_COUNT: u64 = 1 << 36;

pub fn validate_integer<T: TryFrom<i128>>(name: &str, value: i128, min: u64, max: u64) -> Result<T> {
    let converted = T::try_from(value).ok().filter(|_| (min.into()..=max.into()).contains(&value));
    converted.ok_or_else(|| invalid_argument!("{name} must be from {min} to {max}; got {value}"))
}

pub fn validate_range(name: &str, value: f64, min: f64, max: f64) -> Result<f64> {
    ensure!((min..=max).contains(&value), "{name} must be from {min} to {max}; got {value}");
    Ok(value)
}

pub fn validate_non_negative(name: &str, value: f64) -> Result<f64> {
    ensure!(value.is_finite() && value >= 0.0, "{name} must be finite and not negative; got {value}");
    Ok(value)
}
