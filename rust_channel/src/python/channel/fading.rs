//! `Fading` and `jakes_rho`.

use pyo3::prelude::*;

use super::arguments::parse_first_drop;
use crate::channel::fading::gauss_markov::compute_jakes_rho;
use crate::channel::fading::generator::{FadingGenerator, FadingModel, FadingRate, GainShape};
use crate::channel::fading::shared_paths::SharedPaths;
use crate::error::{Result, parse_choice};
use crate::python::arguments::{MAX_DROP_COUNT, validate_integer, validate_non_negative};
use crate::python::arrays::{InputArray, NumpyArray, Object, OutputArray};
use crate::python::gil::run_without_gil;
use crate::python::pickling::{SavedArguments, restore_values, save_arguments};
use crate::runtime::array::StridedArray;
use crate::{MAX_BANDS, MAX_LINKS, ensure, invalid_argument};

/// The limit on f_d T_s, above which float32 cannot represent its fractional part.
const MAX_NORMALISED_DOPPLER: f64 = 1e7;
const MODELS: [(&str, FadingModel); 3] = [
    ("gauss-markov", FadingModel::GaussMarkov),
    ("clarke", FadingModel::Clarke),
    ("none", FadingModel::None),
];

/// Return the correlation of fading between consecutive slots, J0(2 pi doppler_hz slot_s). It may be negative.
#[pyfunction]
pub fn jakes_rho(doppler_hz: f64, slot_s: f64) -> PyResult<f64> {
    let doppler_hz = validate_non_negative("doppler_hz", doppler_hz)?;
    Ok(compute_jakes_rho(doppler_hz, validate_non_negative("slot_s", slot_s)?))
}

/// Rayleigh fading (eq. 1) on the linear gains large_scale[..., station, user], independent on every path.
///
/// model is "gauss-markov" (eq. 2), "clarke" (Jakes's correlation at every lag) or "none". Pass doppler_hz,
/// a scalar or [..., user], with slot_s; or, for gauss-markov, the correlation rho between slots.
/// With bands, results have a band axis before the station axis, and the bands fade independently.
/// On square gains [..., tx, rx], links with equal station[link] share their fading to each receiver.
///
/// A seed gives the same bits for any thread count, number of drops or division into step calls.
/// first_drop is the index of the first drop, and purpose is as in Layout.drops.
#[pyclass(module = "rust_channel")]
pub struct Fading {
    generator: FadingGenerator,
    shared_paths: Option<SharedPaths>,
    large_scale_shape: Vec<usize>,
    /// The shape of one slot's gains.
    slot_shape: Vec<usize>,
    doppler: Option<Doppler>,
    /// All arguments except `large_scale` and `doppler_hz`, which `replace` can change.
    arguments: SavedArguments,
}

struct Doppler {
    /// `[drop, user]`
    values_hz: Vec<f64>,
    slot_s: f64,
}

impl Doppler {
    /// Validate `doppler_hz`, and broadcast it to the drops and users of `large_scale`.
    fn new(doppler_hz: &Object, slot_s: f64, large_scale: &StridedArray<f32>) -> PyResult<Self> {
        let doppler_hz = InputArray::<f64>::new("doppler_hz", doppler_hz)?;
        doppler_hz.view().validate_non_negative()?;
        let user_count = GainShape::from_large_scale(large_scale)?.user_count;
        let values_hz =
            doppler_hz.view().broadcast_to_vec(&[large_scale.leading_shape(2), &[user_count]].concat())?;
        ensure!(
            values_hz.iter().all(|hz| hz * slot_s <= MAX_NORMALISED_DOPPLER),
            "doppler_hz * slot_s must be at most {MAX_NORMALISED_DOPPLER:e}"
        );
        Ok(Self { values_hz, slot_s })
    }
}

impl Fading {
    fn set_large_scale(&mut self, first_drop: usize, large_scale: &StridedArray<f32>) -> Result<()> {
        match &mut self.shared_paths {
            Some(shared_paths) => shared_paths.set_large_scale(first_drop, large_scale),
            None => self.generator.set_large_scale(first_drop, large_scale),
        }
    }
}

#[pymethods]
impl Fading {
    #[new]
    #[pyo3(signature = (
        large_scale, rho=None, seed=0, *, station=None, purpose="user", first_drop=0, bands=None,
        model="gauss-markov", doppler_hz=None, slot_s=None
    ))]
    #[expect(clippy::too_many_arguments)]
    fn new(
        large_scale: &Object,
        rho: Option<f64>,
        seed: i128,
        station: Option<Vec<i128>>,
        purpose: &str,
        first_drop: i128,
        bands: Option<i128>,
        model: &str,
        doppler_hz: Option<&Object>,
        slot_s: Option<f64>,
    ) -> PyResult<Self> {
        let (py, large_scale) = (large_scale.py(), InputArray::new("large_scale", large_scale)?);
        let arguments = save_arguments!(py, rho, seed, station, purpose, first_drop, bands, model, slot_s)?;
        let (large_scale, model) = (large_scale.view(), parse_choice("model", model, &MODELS)?);
        let bands = bands.map(|bands| validate_integer("bands", bands, 1, MAX_BANDS as u64)).transpose()?;
        let shape =
            GainShape { band_count: bands.unwrap_or(1), ..GainShape::from_large_scale(&large_scale)? };
        let mut shared_paths = None;
        if let Some(stations) = station {
            let validate_index = |station| validate_integer("station", station, 0, MAX_LINKS as u64);
            let stations: Vec<usize> = stations.into_iter().map(validate_index).collect::<Result<_>>()?;
            if shape.station_count != shape.user_count || !stations.iter().copied().eq(0..shape.user_count) {
                shared_paths = Some(SharedPaths::new(stations, shape)?);
            }
        }
        let slot_s = slot_s.map(|slot_s| validate_non_negative("slot_s", slot_s)).transpose()?;
        let (rate, doppler) = match (rho, doppler_hz, slot_s) {
            (Some(rho), None, _) => (FadingRate::Rho(rho), None),
            (None, None, _) if model == FadingModel::None => (FadingRate::Rho(1.0), None),
            (None, Some(doppler_hz), Some(slot_s)) => {
                let doppler = Doppler::new(doppler_hz, slot_s, &large_scale)?;
                let doppler_hz = doppler.values_hz.first().copied().unwrap_or_default();
                (FadingRate::Doppler { doppler_hz, slot_s }, Some(doppler))
            }
            _ => return Err(invalid_argument!("pass either rho, or doppler_hz with slot_s").into()),
        };
        let generator_shape = shared_paths.as_ref().map_or(shape, SharedPaths::station_shape);
        let first_drop = parse_first_drop(seed, purpose, first_drop)?;
        let (leading_shape, matrix_shape) = large_scale.shape.split_at(large_scale.shape.len() - 2);
        let mut fading = Self {
            generator: FadingGenerator::new(generator_shape, model, rate, first_drop)?,
            shared_paths,
            large_scale_shape: large_scale.shape.to_vec(),
            slot_shape: [leading_shape, bands.as_slice(), matrix_shape].concat(),
            doppler,
            arguments,
        };
        run_without_gil(py, large_scale.data.len(), || fading.set_large_scale(0, &large_scale))?;
        if let Some(Doppler { values_hz, slot_s }) = &fading.doppler
            && values_hz.array_windows().any(|[a, b]| a != b)
        {
            fading.generator.set_doppler(0, values_hz, *slot_s)?;
        }
        Ok(fading)
    }

    /// Return the gains of the next slots as float32 [slot, ..., station, user], or with bands
    /// [slot, ..., band, station, user]. If out is passed, they are written to it.
    #[pyo3(signature = (slots=1, out=None))]
    fn step<'py>(
        &mut self,
        py: Python<'py>,
        slots: i128,
        out: Option<&Object<'py>>,
    ) -> PyResult<NumpyArray<'py, f32>> {
        let shapes: [&[usize]; 2] = [&[validate_integer("slots", slots, 0, 1 << 40)?], &self.slot_shape];
        let mut out = match out {
            Some(out) => OutputArray::from_argument(out, &shapes.concat())?,
            None => OutputArray::new(py, &shapes)?,
        };
        let gains = out.as_mut_slice();
        run_without_gil(py, 10 * gains.len(), || match &self.shared_paths {
            Some(shared_paths) => shared_paths.generate_slots(&mut self.generator, gains),
            None => self.generator.generate_slots(gains),
        })?;
        Ok(out.0)
    }

    /// Set the large-scale gains, and optionally doppler_hz, of the drops from index first_drop in the batch.
    ///
    /// The small-scale fading continues from its current state.
    #[pyo3(signature = (large_scale, first_drop=0, *, doppler_hz=None))]
    fn replace(
        &mut self,
        large_scale: &Object,
        first_drop: i128,
        doppler_hz: Option<&Object>,
    ) -> PyResult<()> {
        let first_drop = validate_integer("first_drop", first_drop, 0, MAX_DROP_COUNT)?;
        let large_scale = InputArray::new("large_scale", large_scale)?;
        let large_scale = large_scale.view();
        let update = match (doppler_hz, &self.doppler) {
            (Some(doppler_hz), Some(current)) => {
                Some(Doppler::new(doppler_hz, current.slot_s, &large_scale)?)
            }
            (Some(_), None) => {
                Err(invalid_argument!("doppler_hz requires a Fading that was created with it"))?
            }
            (None, _) => None,
        };
        self.set_large_scale(first_drop, &large_scale)?;
        if let (Some(Doppler { values_hz, slot_s }), Some(current)) = (update, &mut self.doppler) {
            let offset = first_drop * self.generator.shape.user_count;
            current.values_hz[offset..][..values_hz.len()].copy_from_slice(&values_hz);
            self.generator.set_doppler(first_drop, &values_hz, slot_s)?;
        }
        Ok(())
    }

    /// The index of the next slot. Set it together with memory to resume from a saved state.
    #[getter]
    fn slot(&self) -> u64 {
        self.generator.slot
    }

    #[setter]
    fn set_slot(&mut self, slot: i128) -> PyResult<()> {
        self.generator.slot = validate_integer("slot", slot, 0, 1 << 62)?;
        Ok(())
    }

    /// The state of the small-scale fading, as an opaque array. It is empty except under gauss-markov.
    #[getter]
    fn memory<'py>(&self, py: Python<'py>) -> PyResult<NumpyArray<'py, f32>> {
        OutputArray::from_values(py, &[&[self.generator.state_len()]], self.generator.iter_state())
    }

    #[setter]
    fn set_memory(&mut self, memory: &Object) -> PyResult<()> {
        restore_values(memory, self.generator.state_len(), self.generator.iter_state_mut())
    }

    fn __getnewargs_ex__<'py>(&self, py: Python<'py>) -> PyResult<impl IntoPyObject<'py> + use<'py>> {
        let (keywords, shape) = (self.arguments.to_new_arguments(py).1.copy()?, &self.large_scale_shape);
        if let Some(doppler) = &self.doppler {
            let shapes = [&shape[..shape.len() - 2], &shape[shape.len() - 1..]];
            let doppler_hz = OutputArray::<f64>::from_values(py, &shapes, doppler.values_hz.iter())?;
            keywords.set_item("doppler_hz", doppler_hz)?;
        }
        let large_scale = match &self.shared_paths {
            Some(shared_paths) => OutputArray::from_values(py, &[shape], shared_paths.large_scale.iter()),
            None => OutputArray::from_values(py, &[shape], self.generator.iter_large_scale()),
        };
        Ok(((large_scale?,), keywords))
    }

    fn __getstate__<'py>(&self, py: Python<'py>) -> PyResult<(u64, NumpyArray<'py, f32>)> {
        Ok((self.generator.slot, self.memory(py)?))
    }

    fn __setstate__(&mut self, state: (i128, Object)) -> PyResult<()> {
        self.set_slot(state.0)?;
        self.set_memory(&state.1)
    }
}
