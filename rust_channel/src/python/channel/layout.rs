//! `Layout`, and the `Drops` that it generates.

use std::sync::Arc;

use numpy::{PyArray1, PyArrayDyn};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyTuple};

use super::arguments::{CellArguments, Sign, parse_first_drop, read_vector};
use crate::channel::drops::generate_drops;
use crate::channel::propagation::d2d::D2dModel;
use crate::channel::propagation::log_distance::LogDistanceModel;
use crate::channel::propagation::model::PropagationModel;
use crate::channel::propagation::tr38901::Scenario;
use crate::channel::propagation::urban::{AntennaMount, UrbanModel};
use crate::channel::topology::cell_layout::CellLayout;
use crate::channel::topology::hex_grid::{place_in_rings, place_in_rows};
use crate::error::parse_choice;
use crate::python::arguments::{MAX_DROP_COUNT, validate_integer, validate_non_negative, validate_range};
use crate::python::arrays::{NumpyArray, Object, OutputArray};
use crate::python::gil::run_without_gil;
use crate::python::pickling::{SavedArguments, save_arguments};
use crate::{MAX_LINKS, MAX_STATIONS, ensure};

/// Return the positions [site, 2], in metres, of cells sites on a hexagonal grid.
///
/// The sites form rows that approximate a square or, with rings=True, rings around the origin.
#[pyfunction]
#[pyo3(signature = (cells, site_distance_m, *, rings=false))]
pub fn hex_sites(
    py: Python<'_>,
    cells: i128,
    site_distance_m: f64,
    rings: bool,
) -> PyResult<NumpyArray<'_, f64>> {
    let site_count = validate_integer("cells", cells, 1, MAX_STATIONS as u64)?;
    let place_sites = if rings { place_in_rings } else { place_in_rows };
    let sites_m = place_sites(site_count, validate_non_negative("site_distance_m", site_distance_m)?);
    OutputArray::from_values(py, &[&[site_count, 2]], sites_m.iter().flatten())
}

/// A batch of drops: random user positions and their large-scale gains.
#[pyclass(frozen, get_all, new = "from_fields", module = "rust_channel")]
pub struct Drops {
    /// Path loss and shadowing as linear gains: [drop, tx, rx], or with by_station [drop, station, user].
    large_scale: Py<PyArrayDyn<f64>>,
    /// Station positions in metres: [station, 2], or [drop, station, 2] for the random transmitters of pairs.
    sites_m: Py<PyArrayDyn<f64>>,
    /// User positions in metres, [drop, user, 2].
    users_m: Py<PyArrayDyn<f64>>,
    /// The station in whose cell each user was dropped, [user].
    station: Py<PyArray1<i64>>,
}

#[pymethods]
impl Drops {
    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        (&self.large_scale, &self.sites_m, &self.users_m, &self.station).into_pyobject(py)
    }
}

/// Stations at sites_m[station, 2] (east, north), with their cells and a log-distance path loss.
///
/// A cell is the hexagon with apothem reach_m, without the disc of inner_radius_m. Unless overlap is set, it
/// also excludes the points that are nearer to another site. The path loss in dB at d km is
/// loss_at_1km_db + loss_per_decade_db log10(d), and shadowing_db is the standard deviation of the shadowing.
/// These five arguments are scalars or [station]. A moving user's shadowing decorrelates over decorrelation_m.
///
/// With azimuth_deg (clockwise from north; NaN for omnidirectional), stations are sectors with a beamwidth of
/// 65 degrees. Consecutive stations at one position then form a site, and share its area and shadowing.
/// Layout.urban and Layout.pairs use other propagation models.
#[pyclass(frozen, module = "rust_channel")]
pub struct Layout {
    pub model: Arc<dyn PropagationModel>,
    /// The static method that created the layout, or `None` for the constructor.
    factory: Option<&'static str>,
    arguments: SavedArguments,
}

#[pymethods]
impl Layout {
    #[new]
    #[pyo3(signature = (
        sites_m, *, reach_m, inner_radius_m, loss_at_1km_db, loss_per_decade_db, shadowing_db,
        users_per_cell=1, overlap=false, azimuth_deg=None, decorrelation_m=10.0
    ))]
    #[expect(clippy::too_many_arguments)]
    fn new<'py>(
        sites_m: &Object<'py>,
        reach_m: &Object<'py>,
        inner_radius_m: &Object<'py>,
        loss_at_1km_db: &Object,
        loss_per_decade_db: &Object,
        shadowing_db: &Object,
        users_per_cell: i128,
        overlap: bool,
        azimuth_deg: Option<&Object<'py>>,
        decorrelation_m: f64,
    ) -> PyResult<Self> {
        let cells = CellArguments { sites_m, reach_m, inner_radius_m, azimuth_deg, users_per_cell, overlap };
        let layout = cells.build_layout()?;
        let read_db = |name, object| read_vector(name, object, layout.stations.len(), Sign::NonNegative);
        let model = LogDistanceModel {
            loss_at_1km_db: read_db("loss_at_1km_db", loss_at_1km_db)?,
            loss_per_decade_db: read_db("loss_per_decade_db", loss_per_decade_db)?,
            shadowing_db: read_db("shadowing_db", shadowing_db)?,
            decorrelation_m: validate_range("decorrelation_m", decorrelation_m, 1e-3, 1e6)?,
            layout,
        };
        let arguments = save_arguments! {
            sites_m.py(), sites_m, reach_m, inner_radius_m, loss_at_1km_db, loss_per_decade_db, shadowing_db,
            users_per_cell, overlap, azimuth_deg, decorrelation_m
        }?;
        Ok(Self { model: Arc::new(model), factory: None, arguments })
    }

    /// Create sectors with the large-scale model of 3GPP TR 38.901. kind is "umi" or "uma".
    ///
    /// Stations and cells are as in Layout. Each station has a vertical array of ten elements at height_m, with
    /// a downtilt of tilt_deg. indoor_share is the fraction of indoor users. wraparound_m (east, north) adds
    /// six images of the network, at that offset rotated in steps of 60 degrees; each path uses the nearest.
    #[staticmethod]
    #[pyo3(signature = (
        sites_m, *, kind, reach_m, inner_radius_m, azimuth_deg, height_m, tilt_deg, carrier_hz=6e9,
        indoor_share=0.8, users_per_cell=1, wraparound_m=None
    ))]
    #[expect(clippy::too_many_arguments)]
    fn urban<'py>(
        sites_m: &Object<'py>,
        kind: &str,
        reach_m: &Object<'py>,
        inner_radius_m: &Object<'py>,
        azimuth_deg: &Object<'py>,
        height_m: &Object,
        tilt_deg: &Object,
        carrier_hz: f64,
        indoor_share: f64,
        users_per_cell: i128,
        wraparound_m: Option<&Object>,
    ) -> PyResult<Self> {
        let (azimuth_deg, overlap) = (Some(azimuth_deg), false);
        let cells = CellArguments { sites_m, reach_m, inner_radius_m, azimuth_deg, users_per_cell, overlap };
        let mut layout = cells.build_layout()?;
        if let Some(offset_m) = wraparound_m {
            let offset_m = read_vector("wraparound_m", offset_m, 2, Sign::Any)?;
            layout.enable_wraparound([offset_m[0], offset_m[1]]);
        }
        let heights_m = read_vector("height_m", height_m, layout.stations.len(), Sign::Positive)?;
        let tilts_deg = read_vector("tilt_deg", tilt_deg, layout.stations.len(), Sign::Any)?;
        let mounts = std::iter::zip(heights_m, tilts_deg).map(|(m, deg)| AntennaMount::new(m, deg));
        let model = UrbanModel {
            scenario: parse_choice("kind", kind, &[("umi", Scenario::Umi), ("uma", Scenario::Uma)])?,
            layout,
            mounts: mounts.collect::<Result<_, _>>()?,
            carrier_hz: validate_range("carrier_hz", carrier_hz, 0.5e9, 100e9)?,
            indoor_fraction: validate_range("indoor_share", indoor_share, 0.0, 1.0)?,
        };
        let arguments = save_arguments! {
            sites_m.py(), sites_m, kind, reach_m, inner_radius_m, azimuth_deg, height_m, tilt_deg, carrier_hz,
            indoor_share, users_per_cell, wraparound_m
        }?;
        Ok(Self { model: Arc::new(model), factory: Some("urban"), arguments })
    }

    /// Create device-to-device pairs in a square of side_m, with the short-range path loss of ITU-R P.1411.
    ///
    /// Transmitters are uniform in the square. Each has one receiver, at a distance of nearest_m to farthest_m.
    #[staticmethod]
    #[pyo3(signature = (
        pairs=50, *, side_m=500.0, nearest_m=2.0, farthest_m=65.0, carrier_hz=2.4e9, shadowing_db=0.0,
        decorrelation_m=10.0
    ))]
    #[expect(clippy::too_many_arguments)]
    fn pairs(
        py: Python,
        pairs: i128,
        side_m: f64,
        nearest_m: f64,
        farthest_m: f64,
        carrier_hz: f64,
        shadowing_db: f64,
        decorrelation_m: f64,
    ) -> PyResult<Self> {
        let model = D2dModel {
            pair_count: validate_integer("pairs", pairs, 1, MAX_STATIONS as u64)?,
            side_m: validate_range("side_m", side_m, 1e-2, 1e7)?,
            min_distance_m: validate_range("nearest_m", nearest_m, 1e-3, side_m / 2.0)?,
            max_distance_m: validate_range("farthest_m", farthest_m, nearest_m, 1e7)?,
            carrier_hz: validate_range("carrier_hz", carrier_hz, 1e6, 1e12)?,
            shadowing_db: validate_range("shadowing_db", shadowing_db, 0.0, 100.0)?,
            decorrelation_m: validate_range("decorrelation_m", decorrelation_m, 1e-3, 1e6)?,
        };
        let arguments = save_arguments! {
            py, pairs, side_m, nearest_m, farthest_m, carrier_hz, shadowing_db, decorrelation_m
        }?;
        Ok(Self { model: Arc::new(model), factory: Some("pairs"), arguments })
    }

    /// Generate the drops from index first_drop. A drop does not depend on the others in its batch.
    ///
    /// purpose ("user", "deployment", "train", "validation" or "test") selects an independent random stream.
    /// Gains are [drop, tx, rx], with a station's row repeated for each of its users, or with by_station
    /// [drop, station, user].
    #[pyo3(signature = (drops=1, seed=0, *, purpose="user", first_drop=0, by_station=false))]
    fn drops(
        &self,
        py: Python,
        drops: i128,
        seed: i128,
        purpose: &str,
        first_drop: i128,
        by_station: bool,
    ) -> PyResult<Drops> {
        let (model, drop_count) = (&*self.model, validate_integer("drops", drops, 1, MAX_DROP_COUNT)?);
        let (station_count, user_count) = (model.station_count(), model.user_count());
        ensure!(
            by_station || user_count <= MAX_LINKS,
            "cells * users_per_cell must be at most {MAX_LINKS} unless by_station=True; got {user_count}"
        );
        let first_drop = parse_first_drop(seed, purpose, first_drop)?;
        let row_count = if by_station { station_count } else { user_count };
        let mut large_scale = OutputArray::new(py, &[&[drop_count, row_count, user_count]])?;
        let mut users_m = OutputArray::new(py, &[&[drop_count, user_count, 2]])?;
        let (gains, positions_m) = (large_scale.as_mut_slice(), users_m.as_mut_slice());
        run_without_gil(py, 50 * gains.len(), || generate_drops(model, first_drop, gains, positions_m))?;
        let sites_m = if let Some(layout) = model.cell_layout() {
            let positions_m = layout.stations.iter().flat_map(|station| station.position_m);
            OutputArray::from_values(py, &[&[station_count, 2]], positions_m)?
        } else {
            let states = (0..drop_count).map(|index| model.sample_drop(first_drop.advance_by(index)));
            let positions_m = states.flat_map(|state| state.transmitters_m).flatten();
            OutputArray::from_values(py, &[&[drop_count, station_count, 2]], positions_m)?
        };
        Ok(Drops {
            large_scale: large_scale.0.unbind(),
            sites_m: sites_m.unbind(),
            users_m: users_m.0.unbind(),
            station: PyArray1::from_iter(py, (0..user_count).map(|user| model.get_cell(user) as _)).unbind(),
        })
    }

    /// The vertices [vertex, 2] of each station's cell, in metres. The list is empty for pairs.
    #[getter]
    fn areas_m(&self) -> Vec<Vec<[f64; 2]>> {
        self.model.cell_layout().map(CellLayout::compute_cell_outlines).unwrap_or_default()
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Object<'py>, ())> {
        let class = py.get_type::<Self>().into_any();
        let factory = self.factory.map_or(Ok(class.clone()), |name| class.getattr(name))?;
        let ((), keywords) = self.arguments.to_new_arguments(py);
        Ok((py.import("functools")?.call_method("partial", (factory,), Some(&keywords))?, ()))
    }
}

/// Generate drops of users that are uniform in hexagonal cells. The defaults are the paper's.
///
/// The sites are hex_sites(cells, site_distance_m). The other arguments are as in Layout and Layout.drops.
#[pyfunction]
#[pyo3(signature = (
    cells=16, drops=1, seed=0, *, site_distance_m=20.0, inner_radius_m=3.0, loss_at_1km_db=120.9,
    loss_per_decade_db=37.6, shadowing_db=8.0, users_per_cell=1
))]
#[expect(clippy::too_many_arguments)]
pub fn hex_drops(
    py: Python,
    cells: i128,
    drops: i128,
    seed: i128,
    site_distance_m: f64,
    inner_radius_m: f64,
    loss_at_1km_db: f64,
    loss_per_decade_db: f64,
    shadowing_db: f64,
    users_per_cell: i128,
) -> PyResult<Drops> {
    ensure!(
        site_distance_m > 2.0 * inner_radius_m,
        "site_distance_m must exceed twice inner_radius_m ({inner_radius_m}); got {site_distance_m}"
    );
    let sites_m = hex_sites(py, cells, site_distance_m, false)?.into_any();
    let [reach, radius, intercept, slope, shadowing] =
        &[site_distance_m / 2.0, inner_radius_m, loss_at_1km_db, loss_per_decade_db, shadowing_db]
            .map(|value| PyFloat::new(py, value).into_any());
    // Hexagons tile the plane, so overlap=true skips clipping that would remove nothing.
    Layout::new(&sites_m, reach, radius, intercept, slope, shadowing, users_per_cell, true, None, 10.0)?
        .drops(py, drops, seed, "user", 0, false)
}
