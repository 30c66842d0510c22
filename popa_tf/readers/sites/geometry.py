"""Geometry of site positions: their centre, their spacing, and a local projection of the Earth."""

import numpy as np

# WGS 84
EQUATORIAL_RADIUS_M = 6_378_137.0
ECCENTRICITY_SQUARED = 6.69437999014e-3
MEAN_RADIUS_M = 6_371_008.8


def find_central_site(points_m: np.ndarray) -> int:
    """Return the index of the point nearest to the geometric median of [site, 2 or 3] (Weiszfeld's method).

    The median is robust to outliers, but may itself lie in the empty area between two towns.
    """
    median = np.median(points_m, axis=0)
    for _ in range(200):
        weights = 1 / np.maximum(np.linalg.norm(points_m - median, axis=1), 1e-3)
        previous, median = median, np.average(points_m, axis=0, weights=weights)
        if np.linalg.norm(median - previous) < 1e-6:
            break
    return int(np.linalg.norm(points_m - median, axis=1).round(3).argmin())


def project_to_metres(degrees: np.ndarray) -> np.ndarray:
    """Project [site, (latitude, longitude)] to [site, (east, north)], in metres from the central site.

    The projection is azimuthal equidistant. A tangent plane would map a distant site near the centre.
    """
    sin_lat, sin_lon = np.sin(np.radians(degrees)).T
    cos_lat, cos_lon = np.cos(np.radians(degrees)).T
    radius = EQUATORIAL_RADIUS_M / np.sqrt(1 - ECCENTRICITY_SQUARED * sin_lat**2)
    directions = [cos_lat * cos_lon, cos_lat * sin_lon, (1 - ECCENTRICITY_SQUARED) * sin_lat]
    ecef_m = radius[:, None] * np.stack(directions, axis=1)
    centre = find_central_site(ecef_m)
    chord = ecef_m - ecef_m[centre]
    east = chord @ [-sin_lon[centre], cos_lon[centre], 0]
    north = chord @ [-sin_lat[centre] * cos_lon[centre], -sin_lat[centre] * sin_lon[centre], cos_lat[centre]]
    half_angle = np.arcsin(np.minimum(np.linalg.norm(chord, axis=1) / (2 * MEAN_RADIUS_M), 1))
    bearing = np.arctan2(east, north)
    return 2 * MEAN_RADIUS_M * half_angle[:, None] * np.stack([np.sin(bearing), np.cos(bearing)], axis=1)


def cluster_points(points_m: np.ndarray, max_distance_m: float) -> np.ndarray:
    """Return for each point the lowest index in its single-linkage cluster."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    pairs = KDTree(points_m).query_pairs(max_distance_m, output_type="ndarray")
    adjacency = coo_array((np.ones(len(pairs)), pairs.T), shape=(len(points_m), len(points_m)))
    clusters = connected_components(adjacency, directed=False)[1]
    return np.unique(clusters, return_index=True)[1][clusters]


def compute_median_spacing_m(points_m: np.ndarray | None) -> float | None:
    """Return the median nearest-neighbour distance of the distinct points, if there are at least two."""
    if points_m is None or len(distinct := np.unique(points_m, axis=0)) < 2:
        return None
    from scipy.spatial import KDTree

    return float(np.median(KDTree(distinct).query(distinct, [2])[0]))
