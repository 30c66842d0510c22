//! Argument handling shared by the functions that take gains, powers and noise.

use numpy::Element;
use pyo3::prelude::*;

use super::arrays::{InputArray, Object, OutputArray, convert_primary_array};
use super::gil::run_without_gil;
use crate::error::Result;
use crate::link::batch::{BatchArrays, NetworkBatch, PowerKind};
use crate::runtime::array::Shape;
use crate::runtime::simd::Real;

/// The Python arguments of a kernel on a `NetworkBatch`.
pub struct KernelCall<'a, 'py> {
    gains: Object<'py>,
    /// Whether the gains, and therefore the result, are float32.
    pub is_float32: bool,
    power: &'a Object<'py>,
    power_kind: PowerKind,
    noise_w: &'a Object<'py>,
    weights: Option<&'a Object<'py>>,
    serving: Option<&'a Object<'py>>,
}

/// The axes of a result: those of the batch, those of the powers if `per_link`, and then `trailing`.
pub struct ResultAxes<'a> {
    /// The leading axes of a further argument, with which the batch must broadcast.
    pub leading: &'a [usize],
    pub per_link: bool,
    pub trailing: &'a [usize],
}

impl ResultAxes<'_> {
    pub const POWERS: Self = Self { leading: &[], per_link: true, trailing: &[] };
}

impl<'a, 'py> KernelCall<'a, 'py> {
    /// Create a call that evaluates the transmit powers `power`.
    pub fn new(
        gains: &Object<'py>,
        power: &'a Object<'py>,
        noise_w: &'a Object<'py>,
        weights: Option<&'a Object<'py>>,
        serving: Option<&'a Object<'py>>,
    ) -> PyResult<Self> {
        let (gains, is_float32) = convert_primary_array("gains", gains)?;
        Ok(Self { gains, is_float32, power, power_kind: PowerKind::Transmit, noise_w, weights, serving })
    }

    /// Create a call that optimises powers within each station's limit `p_max_w`.
    pub fn with_power_limits(
        gains: &Object<'py>,
        p_max_w: &'a Object<'py>,
        noise_w: &'a Object<'py>,
        weights: Option<&'a Object<'py>>,
        serving: Option<&'a Object<'py>>,
    ) -> PyResult<Self> {
        Ok(Self { power_kind: PowerKind::Limit, ..Self::new(gains, p_max_w, noise_w, weights, serving)? })
    }

    /// Validate the arguments, and return the array that `kernel` fills in about `pass_count` passes over them.
    pub fn run<T: Real + Element, P: Real + Element>(
        &self,
        axes: ResultAxes,
        pass_count: usize,
        kernel: impl FnOnce(&NetworkBatch<T, P>, &mut [T]) -> Result<()> + Send,
    ) -> PyResult<Object<'py>> {
        let (py, gains) = (self.gains.py(), InputArray::new("gains", &self.gains)?);
        let power_name = if self.power_kind == PowerKind::Limit { "p_max_w" } else { "power_w" };
        let power = InputArray::new(power_name, self.power)?;
        let noise = InputArray::new("noise_w", self.noise_w)?;
        let weights = InputArray::from_optional("weights", self.weights, 1.0)?;
        let serving = self.serving.map(|serving| InputArray::new("serving", serving)).transpose()?;
        let arrays = BatchArrays {
            gains: &gains.view(),
            power: power.view(),
            power_kind: self.power_kind,
            noise: noise.view(),
            weights: weights.view(),
            serving: serving.as_ref().map(InputArray::view),
        };
        let batch = NetworkBatch::new(Shape::from(axes.leading), &arrays)?;
        let link_shape = if axes.per_link { batch.power_shape() } else { Shape::new() };
        let mut out = OutputArray::new(py, &[&batch.shape, &link_shape, axes.trailing])?;
        let (network_count, values) = (batch.shape.iter().product::<usize>(), out.as_mut_slice());
        let gain_count = network_count * batch.band_count * batch.station_count * batch.user_count;
        run_without_gil(py, gain_count.saturating_mul(pass_count), || kernel(&batch, values))?;
        Ok(out.0.into_any())
    }
}

/// Evaluate `$body` with `$T` as the float type of the call's gains.
macro_rules! dispatch_float_type {
    ($call:expr, $T:ident => $body:expr) => {
        if $call.is_float32 {
            type $T = f32;
            $body
        } else {
            type $T = f64;
            $body
        }
    };
}
pub(super) use dispatch_float_type;
