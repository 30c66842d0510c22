//! The methods of `Network` that apply its constraints or rate model to given powers, and change no state.

use pyo3::prelude::*;

use super::arrays::{InputArray, Object, OutputArray};
use super::gil::run_without_gil;
use super::network::{Float32Result, Network};
use crate::ensure;

use crate::link::LinkTopology;
use crate::link::batch::{BatchArrays, NetworkBatch, PowerKind};
use crate::link::metrics::{Metric, compute_metric};
use crate::runtime::array::{Shape, StridedArray, format_shape};

impl Network {
    /// Convert the argument `serving`, whose default is the current association.
    fn convert_serving<'py>(
        &mut self,
        py: Python<'py>,
        serving: Option<Object<'py>>,
    ) -> PyResult<InputArray<'py, f32>> {
        InputArray::new("serving", &serving.map_or_else(|| self.serving(py).map(Bound::into_any), Ok)?)
    }
}

#[pymethods]
impl Network {
    /// Describe a constraint that one slot's power_w violates under the current serving, or return None.
    ///
    /// Limits have a relative tolerance of 1e-5. A negative or NaN power is a violation.
    fn find_violation(&self, power_w: &Object) -> PyResult<Option<String>> {
        let (config, power_w) = (self.config(), InputArray::<f64>::new("power_w", power_w)?);
        let items =
            power_w.view().broadcast_items(&self.drop_axis, &self.add_band_axis(&[config.user_count]))?;
        let mut reader = items.reader();
        Ok(self.core.topologies.iter().enumerate().find_map(|(drop, topology)| {
            Some(config.constraints.find_violation(topology, &config.p_max_w, reader.get(drop))?.to_string())
        }))
    }

    /// Return power_w made feasible. A scheduled station keeps its largest power on each band, and a one-band
    /// link its largest, with ties going to the lowest index. Then each exceeded budget is scaled down.
    ///
    /// power_w and serving[..., user] may have any leading axes that broadcast.
    #[pyo3(signature = (power_w, serving=None))]
    fn project_powers<'py>(
        &mut self,
        power_w: &Object<'py>,
        serving: Option<Object<'py>>,
    ) -> Float32Result<'py> {
        let (py, power_w) = (power_w.py(), InputArray::new("power_w", power_w)?);
        let serving = self.convert_serving(py, serving)?;
        let (power_w, serving, config, mut shape) =
            (power_w.view(), serving.view(), self.config(), Shape::new());
        power_w.broadcast_into(&mut shape, self.band_axis.len() + 1)?;
        serving.broadcast_into(&mut shape, 1)?;
        let (power_w, serving) =
            (self.validate_powers(&power_w, &shape)?, self.validate_serving(&serving, &shape)?);
        let mut out = OutputArray::new(py, &[&shape, &self.band_axis, &[config.user_count]])?;
        let (mut power_w, mut serving) = (power_w.reader(), serving.reader());
        let mut topology = LinkTopology::new(config.station_count, config.user_count);
        for (index, row) in out.as_mut_slice().chunks_mut(config.power_count()).enumerate() {
            row.copy_from_slice(power_w.get(index));
            topology.set_serving(serving.get(index));
            config.constraints.project_powers(&topology, &config.p_max_w, row);
        }
        Ok(out.0)
    }

    /// Return the bit/s/Hz [..., link] that power_w delivers over gains, summed over the bands.
    ///
    /// This is run_given's se for a network without traffic, with no measurements or weights. gains,
    /// power_w and serving[..., user] may have any leading axes that broadcast.
    #[pyo3(signature = (gains, power_w, serving=None))]
    fn compute_delivered_rates<'py>(
        &mut self,
        gains: &Object<'py>,
        power_w: &Object<'py>,
        serving: Option<Object<'py>>,
    ) -> Float32Result<'py> {
        ensure!(
            self.config().traffic.is_none(),
            "with files_per_slot, rates depend on the queues; use run_given"
        );
        let (py, gains, power_w) =
            (gains.py(), InputArray::new("gains", gains)?, InputArray::new("power_w", power_w)?);
        let is_square = serving.is_none() && self.core.topologies.iter().all(|topology| topology.is_square());
        let serving = self.convert_serving(py, serving)?;
        let (config, gains) = (self.config(), gains.view());
        let inner = self.add_band_axis(&[config.station_count, config.user_count]);
        ensure!(
            gains.shape.ends_with(&inner),
            "gains must have a shape that ends in {}",
            format_shape(&inner)
        );
        ensure!(is_square || !self.band_axis.is_empty(), "serving requires a network with stations=");
        let (users, noise_w) = ([config.user_count], &config.noise_w[..config.user_count]);
        // A scalar is broadcast into a padded buffer, which small networks read faster.
        let noise_shape = if noise_w.iter().all(|&noise| noise == noise_w[0]) { &users[..0] } else { &users };
        let arrays = BatchArrays {
            gains: &gains,
            power: power_w.view(),
            power_kind: PowerKind::Transmit,
            noise: StridedArray::from_contiguous("noise_w", noise_shape, noise_w),
            weights: StridedArray::from_contiguous("weights", &[], &[1.0]),
            serving: self.band_axis.first().map(|_| serving.view()),
        };
        let mut batch = NetworkBatch::new(Shape::new(), &arrays)?;
        batch.serving.take_if(|_| is_square);
        let mut out = OutputArray::new(py, &[&batch.shape, &users])?;
        let rates = out.as_mut_slice();
        run_without_gil(py, rates.len() * config.band_count * config.station_count, || {
            compute_metric(&batch, Metric::DeliveredRate, config.rate_model, rates)
        })?;
        Ok(out.0)
    }
}
