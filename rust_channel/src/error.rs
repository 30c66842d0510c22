//! The crate's error type, and the macros and parser that report invalid arguments.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    InvalidArgument(String),
    #[error("{0}")]
    OutOfMemory(String),
    #[error("interrupted")]
    Interrupted,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Create an `Error::InvalidArgument` from a format string.
#[macro_export]
macro_rules! invalid_argument {
    ($($message:tt)+) => {
        $crate::error::Error::InvalidArgument(format!($($message)+))
    };
}

/// Return `Error::InvalidArgument`, converted to the function's error type, if the condition is false.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if $condition {
        } else {
            return Err($crate::invalid_argument!($($message)+).into());
        }
    };
}

/// Look `name` up in `choices`. The error message lists the valid names for `parameter`.
pub fn parse_choice<T: Copy>(parameter: &str, name: &str, choices: &[(&str, T)]) -> Result<T> {
    choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
        invalid_argument!("{parameter} must be one of {}; got {name:?}", names.join(", "))
    })
}
