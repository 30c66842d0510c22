//! Points and convex polygons in the horizontal plane.

/// `[east, north]`
pub type Point = [f64; 2];

pub const ORIGIN: Point = [0.0; 2];
pub const SIN_60_DEG: f64 = 0.866_025_403_784_438_6;

pub fn compute_squared_distance(a: Point, b: Point) -> f64 {
    (a[0] - b[0]).powi(2) + (a[1] - b[1]).powi(2)
}

pub fn add(a: Point, b: Point) -> Point {
    [a[0] + b[0], a[1] + b[1]]
}

pub fn subtract(a: Point, b: Point) -> Point {
    [a[0] - b[0], a[1] - b[1]]
}

/// Return the point at `fraction` of the way from `start` to `end`.
pub fn interpolate(start: Point, end: Point, fraction: f64) -> Point {
    add(start, subtract(end, start).map(|difference| fraction * difference))
}

/// Return the point at `radius` from the origin, `angle` radians anticlockwise from east.
pub fn from_polar(radius: f64, angle: f64) -> Point {
    let (sin, cos) = libm::sincos(angle);
    [radius * cos, radius * sin]
}

fn compute_cross_product(a: Point, b: Point) -> f64 {
    a[0] * b[1] - a[1] * b[0]
}

/// A convex polygon that contains the origin, with its vertices in anticlockwise order.
pub struct Polygon {
    pub vertices: Vec<Point>,
}

impl Polygon {
    /// Create the cell of a hexagonal grid, whose edges are `apothem` from the origin.
    pub fn new_hexagon(apothem: f64) -> Self {
        let vertex = |index: i32| from_polar(apothem, f64::from(30 + 60 * index).to_radians());
        Self { vertices: (0..6).map(|index| vertex(index).map(|value| value / SIN_60_DEG)).collect() }
    }

    /// Keep the points that are nearer to the origin than to `neighbour`, as in a Voronoi cell.
    pub fn clip_to_bisector(&mut self, neighbour: Point) {
        self.clip_to_half_plane(neighbour, compute_squared_distance(neighbour, ORIGIN) / 2.0);
    }

    /// Keep the points whose dot product with `normal` is at most `limit`.
    pub fn clip_to_half_plane(&mut self, normal: Point, limit: f64) {
        let excess = |point: Point| point[0] * normal[0] + point[1] * normal[1] - limit;
        if self.vertices.iter().all(|&vertex| excess(vertex) <= 0.0) {
            return;
        }
        let mut clipped = Vec::new();
        for [a, b] in self.iter_edges() {
            if excess(a) <= 0.0 {
                clipped.push(a);
            }
            if (excess(a) <= 0.0) != (excess(b) <= 0.0) {
                clipped.push(interpolate(a, b, excess(a) / (excess(a) - excess(b))));
            }
        }
        self.vertices = clipped;
    }

    fn iter_edges(&self) -> impl Iterator<Item = [Point; 2]> {
        let closing_edge = self.vertices.last().map(|&last| [last, self.vertices[0]]);
        self.vertices.array_windows().copied().chain(closing_edge)
    }

    pub fn contains(&self, point: Point) -> bool {
        // The tolerance closes the gaps that rounding leaves between adjacent cells.
        self.iter_edges().all(|[a, b]| compute_cross_product(subtract(b, a), subtract(point, a)) >= -1e-9)
    }

    /// Sample a uniform point: a triangle of the fan around the origin, weighted by area, then a point in it.
    pub fn sample_point(&self, uniform: &mut impl FnMut() -> f64) -> Point {
        let weight = |[a, b]: [Point; 2]| compute_cross_product(a, b);
        let mut remaining_weight = uniform() * self.iter_edges().map(weight).sum::<f64>();
        let edge = self.iter_edges().find(|&edge| {
            remaining_weight -= weight(edge);
            remaining_weight <= 0.0
        });
        let ([a, b], radial_fraction) = (edge.unwrap_or_default(), uniform().sqrt());
        interpolate(a, b, uniform()).map(|value| radial_fraction * value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipped_cell_ends_halfway_to_the_neighbour() {
        let mut cell = Polygon::new_hexagon(10.0);
        cell.clip_to_bisector([4.0, 0.0]);
        let max_east = cell.vertices.iter().map(|vertex| vertex[0]).fold(f64::MIN, f64::max);
        assert!((max_east - 2.0).abs() < 1e-12);
    }
}
