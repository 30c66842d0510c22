//! Fixed stations, their sites and cell areas, user placement, and wraparound.

use std::f64::consts::FRAC_PI_3;
use std::ops::Range;

use super::geometry::{ORIGIN, Point, Polygon, add, compute_squared_distance, from_polar, subtract};
use crate::error::Result;
use crate::random::{DropId, Subject};
use crate::{MAX_STATIONS, MAX_USERS, ensure};

/// Bounds the rejection sampling of a position, because a small area may contain no valid one.
pub const MAX_PLACEMENT_ATTEMPTS: usize = 200;

pub struct Station {
    pub position_m: Point,
    /// The apothem of the hexagon that bounds the cell.
    pub reach_m: f64,
    /// The minimum distance of a user. Path loss treats shorter distances as this one.
    pub inner_radius_m: f64,
    /// A sector's boresight in radians anticlockwise from east, or `None` if omnidirectional.
    pub boresight: Option<f64>,
}

/// How the plane is divided into cells.
#[derive(Clone, Copy)]
pub struct CellOptions {
    pub users_per_cell: usize,
    /// If false, each point belongs only to the cells of its nearest site.
    pub allows_overlap: bool,
    /// If true, consecutive stations at one position are the sectors of one site, and divide its area.
    pub is_sectorised: bool,
}

/// Stations and their cells. User `k` is dropped in the cell of station `k / users_per_cell`.
pub struct CellLayout {
    pub stations: Vec<Station>,
    /// The station indices of each site.
    pub sites: Vec<Range<usize>>,
    users_per_cell: usize,
    /// Relative to each station's position.
    cells: Vec<Polygon>,
    /// The offsets of a site's images: zero and, with wraparound, six more.
    image_offsets_m: Vec<Point>,
}

impl CellLayout {
    pub fn new(stations: Vec<Station>, options: CellOptions) -> Result<Self> {
        let CellOptions { users_per_cell, allows_overlap, is_sectorised } = options;
        let (station_count, user_count) = (stations.len(), stations.len() * users_per_cell);
        ensure!(
            (1..=MAX_STATIONS).contains(&station_count),
            "sites_m must hold 1 to {MAX_STATIONS} stations; got {station_count}"
        );
        ensure!(
            user_count <= MAX_USERS,
            "cells * users_per_cell must be at most {MAX_USERS}; got {user_count}"
        );
        let (mut sites, mut cells) = (Vec::new(), Vec::new());
        for sectors in stations.chunk_by(|a, b| is_sectorised && a.position_m == b.position_m) {
            sites.push(cells.len()..cells.len() + sectors.len());
            for station @ &Station { inner_radius_m, reach_m, .. } in sectors {
                ensure!(
                    inner_radius_m < reach_m,
                    "inner_radius_m must be less than reach_m ({reach_m}); got {inner_radius_m}"
                );
                cells.push(compute_cell(station, sectors, if allows_overlap { &[] } else { &stations }));
            }
        }
        Ok(Self { stations, sites, users_per_cell, cells, image_offsets_m: vec![ORIGIN] })
    }

    /// Surround the network with six images of itself, at the given offset rotated in steps of 60°.
    pub fn enable_wraparound(&mut self, [east, north]: Point) {
        let (radius_m, angle) = (east.hypot(north), north.atan2(east));
        self.image_offsets_m.extend((0..6).map(|step| from_polar(radius_m, angle + step as f64 * FRAC_PI_3)));
    }

    pub fn user_count(&self) -> usize {
        self.stations.len() * self.users_per_cell
    }

    /// The number of paths `[site, user]`. The sectors of a site share their shadowing on each.
    pub fn site_path_count(&self) -> usize {
        self.sites.len() * self.user_count()
    }

    /// Return the vertices of each cell, in absolute coordinates.
    pub fn compute_cell_outlines(&self) -> Vec<Vec<Point>> {
        let outline = |(station, cell): (&Station, &Polygon)| {
            cell.vertices.iter().map(|&vertex| add(station.position_m, vertex)).collect()
        };
        self.stations.iter().zip(&self.cells).map(outline).collect()
    }

    /// Sample each user's position, uniform in its cell outside the inner radius.
    pub fn place_users(&self, drop: DropId) -> Vec<Point> {
        let mut uniform = drop.create_uniform_sampler(Subject::Positions);
        let place_user = |user: usize| {
            let cell = user / self.users_per_cell;
            let (station, mut offset_m) = (&self.stations[cell], ORIGIN);
            for _ in 0..MAX_PLACEMENT_ATTEMPTS {
                offset_m = self.cells[cell].sample_point(&mut uniform);
                if compute_squared_distance(offset_m, ORIGIN) >= station.inner_radius_m.powi(2) {
                    break;
                }
            }
            add(station.position_m, offset_m)
        };
        (0..self.user_count()).map(place_user).collect()
    }

    /// Return the vector from the nearest image of `station` to `position_m`.
    pub fn compute_wrapped_offset(&self, station: usize, position_m: Point) -> Point {
        let direct_m = subtract(position_m, self.stations[station].position_m);
        let (mut nearest_m, mut min_squared_distance) = (direct_m, f64::INFINITY);
        for &image_m in &self.image_offsets_m {
            let squared_distance = compute_squared_distance(direct_m, image_m);
            if squared_distance < min_squared_distance {
                (nearest_m, min_squared_distance) = (subtract(direct_m, image_m), squared_distance);
            }
        }
        nearest_m
    }

    /// Return `position_m` or its wraparound image, whichever lies in a cell, or `None` if neither does.
    pub fn wrap_position(&self, position_m: Point) -> Option<Point> {
        let is_covered = |&point: &Point| {
            self.stations.iter().zip(&self.cells).any(|(station, cell)| {
                let squared_range = station.inner_radius_m.powi(2)..2.0 * station.reach_m.powi(2);
                squared_range.contains(&compute_squared_distance(point, station.position_m))
                    && cell.contains(subtract(point, station.position_m))
            })
        };
        self.image_offsets_m.iter().map(|&image_m| subtract(position_m, image_m)).find(is_covered)
    }
}

/// Return the part of the station's hexagon that is nearer to it than to `neighbours`.
///
/// A sector keeps the directions within 90° of its boresight that are nearer to it than to the other `sectors`.
fn compute_cell(station: &Station, sectors: &[Station], neighbours: &[Station]) -> Polygon {
    let mut cell = Polygon::new_hexagon(station.reach_m);
    for neighbour in neighbours {
        cell.clip_to_bisector(subtract(neighbour.position_m, station.position_m));
    }
    if let Some(boresight) = station.boresight {
        cell.clip_to_half_plane(from_polar(-1.0, boresight), 0.0);
        for other in sectors.iter().filter_map(|sector| sector.boresight) {
            cell.clip_to_half_plane(subtract(from_polar(1.0, other), from_polar(1.0, boresight)), 0.0);
        }
    }
    cell
}
