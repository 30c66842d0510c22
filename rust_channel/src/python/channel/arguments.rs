//! Conversion of the arguments that several channel classes have in common.

use pyo3::prelude::*;

use crate::channel::topology::cell_layout::{CellLayout, CellOptions, Station};
use crate::error::Result;
use crate::python::arguments::{MAX_DROP_COUNT, validate_integer};
use crate::python::arrays::{InputArray, Object};
use crate::random::DropId;
use crate::runtime::array::format_shape;
use crate::{MAX_USERS, ensure};

pub fn parse_first_drop(seed: i128, purpose: &str, first_drop: i128) -> Result<DropId> {
    Ok(DropId {
        seed: validate_integer("seed", seed, 0, u64::MAX)?,
        purpose: purpose.parse()?,
        index: validate_integer("first_drop", first_drop, 0, MAX_DROP_COUNT)?,
    })
}

/// The finite values that an argument may hold.
#[derive(Clone, Copy)]
pub enum Sign {
    Any,
    NonNegative,
    Positive,
}

/// Validate a scalar or a vector, and broadcast it to `len` values.
pub fn read_vector(name: &'static str, object: &Object, len: usize, sign: Sign) -> PyResult<Vec<f64>> {
    let values = InputArray::<f64>::new(name, object)?;
    match sign {
        Sign::Any => values.view().validate_finite(),
        Sign::NonNegative => values.view().validate_non_negative(),
        Sign::Positive => values.view().validate_positive(),
    }?;
    Ok(values.broadcast_to_len(len)?)
}

/// The arguments of `Layout` and `Layout.urban` that describe the stations and their cells.
pub struct CellArguments<'a, 'py> {
    pub sites_m: &'a Object<'py>,
    pub reach_m: &'a Object<'py>,
    pub inner_radius_m: &'a Object<'py>,
    pub azimuth_deg: Option<&'a Object<'py>>,
    pub users_per_cell: i128,
    pub overlap: bool,
}

impl CellArguments<'_, '_> {
    pub fn build_layout(&self) -> PyResult<CellLayout> {
        let sites_m = InputArray::<f64>::new("sites_m", self.sites_m)?;
        let sites_m = sites_m.view();
        let shape = sites_m.shape;
        ensure!(matches!(shape, [_, 2]), "sites_m must be [site, 2]; got shape {}", format_shape(shape));
        sites_m.validate_finite()?;
        let (positions_m, count) = (sites_m.broadcast_to_vec(shape)?, shape[0]);
        let reach_m = read_vector("reach_m", self.reach_m, count, Sign::Positive)?;
        let inner_radius_m = read_vector("inner_radius_m", self.inner_radius_m, count, Sign::Positive)?;
        let azimuth_deg = InputArray::<f64>::from_optional("azimuth_deg", self.azimuth_deg, f64::NAN)?;
        azimuth_deg.view().validate_elements(|deg| !deg.is_infinite(), "finite or NaN (omnidirectional)")?;
        let azimuths_deg = azimuth_deg.broadcast_to_len(count)?;
        let stations = azimuths_deg.iter().enumerate().map(|(index, deg)| Station {
            position_m: positions_m.as_chunks().0[index],
            reach_m: reach_m[index],
            inner_radius_m: inner_radius_m[index],
            boresight: (!deg.is_nan()).then(|| (90.0 - deg.rem_euclid(360.0)).to_radians()),
        });
        let options = CellOptions {
            users_per_cell: validate_integer("users_per_cell", self.users_per_cell, 1, MAX_USERS as u64)?,
            allows_overlap: self.overlap,
            is_sectorised: self.azimuth_deg.is_some(),
        };
        Ok(CellLayout::new(stations.collect(), options)?)
    }
}
