//! Site positions on a hexagonal grid.

use super::geometry::{Point, SIN_60_DEG};

/// Place sites in rows that form an approximate square.
pub fn place_in_rows(site_count: usize, site_distance_m: f64) -> Vec<Point> {
    let column_count = (site_count as f64).sqrt().ceil() as usize;
    let position = |site: usize| {
        let (row, column) = ((site / column_count) as f64, (site % column_count) as f64);
        [(column + 0.5 * (row % 2.0)) * site_distance_m, row * SIN_60_DEG * site_distance_m]
    };
    (0..site_count).map(position).collect()
}

/// Place one site at the origin, and the others in concentric rings around it.
pub fn place_in_rings(site_count: usize, site_distance_m: f64) -> Vec<Point> {
    /// The corners of the first ring, in axial coordinates `(q, r)`.
    const CORNERS: [(i32, i32); 7] = [(1, 0), (0, 1), (-1, 1), (-1, 0), (0, -1), (1, -1), (1, 0)];
    let ring = |radius: i32| {
        CORNERS.array_windows().flat_map(move |&[(q0, r0), (q1, r1)]| {
            (0..radius).map(move |step| (q0 * radius + (q1 - q0) * step, r0 * radius + (r1 - r0) * step))
        })
    };
    let position = |(q, r): (i32, i32)| {
        [(f64::from(q) + 0.5 * f64::from(r)) * site_distance_m, f64::from(r) * SIN_60_DEG * site_distance_m]
    };
    std::iter::once((0, 0)).chain((1..).flat_map(ring)).take(site_count).map(position).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nineteen_sites_form_two_rings() {
        let mut squared_radii: Vec<_> =
            place_in_rings(19, 1.0).iter().map(|[x, y]| (x * x + y * y).round() as i32).collect();
        squared_radii.sort();
        assert_eq!(squared_radii, [[0].as_slice(), &[1; 6], &[3; 6], &[4; 6]].concat());
    }
}
