"""Site lists, checked against distances known from geodesy."""

import gzip
import json
import struct

import numpy as np
import pytest

from popa_tf.errors import PopaError
from popa_tf.readers import ReadRequest, read_site_list


@pytest.fixture
def read_sites(tmp_path):
    def read_text(text, columns=None, crs="metres"):
        path = tmp_path / "sites.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_site_list(path, ReadRequest(columns=columns, crs=crs))

    return read_text


def compute_degree_lengths_m(latitude):
    """Return the metres in a degree east and north on WGS 84, from the standard cosine series."""
    cos = np.cos(np.arange(7) * np.radians(latitude))
    east = 111412.84 * cos[1] - 93.5 * cos[3] + 0.118 * cos[5]
    return east, 111132.92 - 559.82 * cos[2] + 1.175 * cos[4] - 0.0023 * cos[6]


@pytest.mark.parametrize(("lat", "lon"), [(0, 0), (-37.8, 144.9), (65, 179.9995), (-17, -180)])
def test_degrees_are_projected_to_metres_east_and_north(read_sites, lat, lon):
    offsets = np.array([[0, 0], [1, 0], [0, 3], [-8, 0], [0, -9]]) * 1e-3
    rows = [f"{(lon + east + 180) % 360 - 180},{lat + north}" for east, north in offsets]
    sites = read_sites("\n".join(["lng,Latitude", *rows]))
    np.testing.assert_allclose(sites.positions_m, offsets * compute_degree_lengths_m(lat), atol=0.06)
    assert sites.p_max_dbm is None


def test_distant_outliers_keep_their_distance_and_do_not_move_the_centre(read_sites):
    nearby_rows = "lat,lon\n0,10\n0,10.001\n0.002,10\n0,9.997\n-0.004,10\n"
    sites = read_sites(nearby_rows + "0,-170\n90,0\n").positions_m
    np.testing.assert_allclose(sites[:5], read_sites(nearby_rows).positions_m, atol=1e-6)
    np.testing.assert_allclose(np.linalg.norm(sites[5:], axis=1), [10_001_966, 20_003_931], rtol=5e-3)


def test_sites_are_sorted_by_distance_from_the_centre_for_any_row_order(read_sites):
    rows = [f"{500 + 20 * x},{20 * y},{30 + x + y / 10}" for x in range(-2, 3) for y in range(-2, 3)]
    first = read_sites("\n".join(["x,y,power_dbm", *rows]))
    offsets = first.positions_m - [500, 0]
    assert np.all(np.diff(np.linalg.norm(offsets, axis=1)) >= 0)
    np.testing.assert_allclose(first.p_max_dbm, 30 + offsets @ [1 / 20, 1 / 200])
    np.random.default_rng(0).shuffle(rows)
    np.testing.assert_array_equal(
        read_sites("\n".join(["x,y,power_dbm", *rows])).positions_m, first.positions_m
    )


def test_duplicate_positions_merge_with_the_largest_power(read_sites):
    sites = read_sites("lat,lon,p_max_dbm\n0,180,30\n-0.0,-180,43\n0.0,180.0,20\n")
    assert (sites.positions_m.tolist(), sites.p_max_dbm.tolist()) == ([[0, 0]], [43])


@pytest.mark.parametrize(
    ("name", "value"), [("power_w", 10), ("Tx power (mW)", 10000), ("P_max [dBW]", 10), ("power_kw", 0.01)]
)
def test_power_units_convert_to_dbm(read_sites, name, value):
    assert read_sites(f"x_m,y_m,{name}\n0,0,{value}\n").p_max_dbm == pytest.approx([40])


PLANAR_CSV = "name,x,y\na,0.5,10\nb,100.25,-20\nc,-300,40.5\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + PLANAR_CSV.upper().replace("\n", "\r\n,,\r\n"),
        "Sites, May 2024\n\n" + PLANAR_CSV.replace(",", ";").replace(".", ","),
        PLANAR_CSV.replace(",", "\t"),
        PLANAR_CSV.replace("x,y", "Easting (m), Northing (m)").replace("-", "−"),
        PLANAR_CSV.replace("\nb", '\n"Gate 1; 2; 3,\nroof"'),
        PLANAR_CSV.replace("\nb", "\nZürich").encode("cp1252"),
        "# y x\n10 0.5\n-20 100.25\n40.5 -300\n",
    ],
)
def test_csv_dialects_give_equal_positions(read_sites, text):
    assert read_sites(text).positions_m.tolist() == [[0.5, 10], [100.25, -20], [-300, 40.5]]


def test_gzipped_csv_is_read_and_truncation_is_rejected(tmp_path, read_sites):
    path, compressed = tmp_path / "sites.csv.gz", gzip.compress(PLANAR_CSV.encode())
    path.write_bytes(compressed)
    np.testing.assert_array_equal(
        read_site_list(path, ReadRequest(crs="metres")).positions_m, read_sites(PLANAR_CSV).positions_m
    )
    path.write_bytes(compressed[:-12])
    with pytest.raises(PopaError, match="truncated"):
        read_site_list(path, ReadRequest())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("lat,lon\n1,2\n\n144.9,-37.8\n", "lat on line 4 is '144.9'"),
        ("lat,lon\n1,181\n", "lon on line 2 is '181'"),
        ("lat,lon\n1,2\n3,east\n", "lon on line 3"),
        ("lat,lon\n,2\n3\n", "none of its 2 rows has a position"),
        ("lat,lon\n45°0'7\"E,2\n", "lat on line 2"),
        ("lat,lon\n45°70'7\"N,2\n", "lat on line 2"),
        ('wkt,id\n"LINESTRING(1 2,3 4)",a\n', "one point"),
        ("x,y,azimuth\n1,2,900\n", "azimuth=none"),
        ("lat,lon\n52,5,13,4\n", "line 2 has 4 fields"),
        ('lat,lon,name\n1,2,"a\n3,4,b\n', "line 2 is not valid CSV"),
        ("lat,latitude,lon\n1,1,2\n", "could each be the lat"),
        ("52.5,13.4\n", "needs a header"),
        ("x_km,y_km\n1,2\n", "needs a header"),
        ("x,y\n1,inf\n", "y on line 2"),
        ("x;y\n1.200;950\n", "decimals or thousands"),
        ("x;y\n1.200;2.950\n", "decimals or thousands"),
        ("id,x,y\n1,10,20\nTotal,10,20\n", "line 3 holds the total"),
        ("x,y,Power\n1,2,40\n", "ambiguous"),
        ("x,y,eirp_dbm\n1,2,40\n", "ambiguous"),
        ("x,y,power_w\n1,2,0\n", "power_w on line 2 is '0'"),
        ("x,y,power_dbm\n1,2,40\n30,4,\n", "power_dbm on line 3 is empty"),
        (PLANAR_CSV.encode("utf-16"), "UTF-8"),
        ("x,y\n", "no rows"),
        ("", "empty"),
    ],
)
def test_invalid_site_list_is_rejected(read_sites, text, cause):
    with pytest.raises(PopaError) as error:
        read_sites(text)
    assert cause in str(error.value)


DEGREES = np.array([[45.002, -93.004], [44.995, -92.993], [45.008, -92.991], [44.991, -93.011]])


def format_table(header, format_row):
    return "\n".join([header, *(format_row(lat, lon) for lat, lon in DEGREES)]) + "\n"


def format_sexagesimal(angle, template):
    minutes, seconds = divmod(round(abs(angle) * 3600, 3), 60)
    return template.format(*map(int, divmod(minutes, 60)), round(seconds, 3))


DEGREES_CSV = format_table("lat,lon", "{},{}".format)


def create_row_formatter(lat_template, lon_template):
    return lambda lat, lon: f"{format_sexagesimal(lat, lat_template)},{format_sexagesimal(lon, lon_template)}"


@pytest.mark.parametrize(
    ("text", "columns", "crs"),
    [
        (
            format_table(
                "LatDeg,LatMin,LatSec,LatDir,LonDeg,LonMin,LonSec,LonDir",
                create_row_formatter("{},{},{},N", "{},{},{},W"),
            ),
            None,
            None,
        ),
        (
            format_table(
                "lat_d,lat_m,lat_s,lon_d,lon_m,lon_s", create_row_formatter("{},{},{}", "-{},{},{}")
            ),
            None,
            None,
        ),
        (format_table("lat,lon", create_row_formatter("{}°{}'{}\"N", "{}°{}'{}\"W")), None, None),
        (format_table("lat,lon", create_row_formatter("N {} {} {}", "-{}:{}:{}")), None, None),
        (format_table("lat,NS,lon,EW", lambda lat, lon: f"{lat},N,{-lon},W"), None, None),
        (format_table("lat,lon", lambda lat, lon: f"{lat}°N,{-lon}W"), None, None),
        (format_table("id,geom", "a,POINT({1} {0})".format), None, None),
        (format_table("X,Y", "{1},{0}".format), None, "EPSG:4326"),
        (format_table("", "LTE,7,{1},{0},100".format), "lat=4,lon=3", None),
        (format_table("Kind,Länge,Breite", "LTE,{1},{0}".format), "lat=3,lon=2", None),
        (format_table("Title\nKind,Länge,Breite", "LTE,{1},{0}".format), "lat=breite, lon=Länge", None),
        (format_table("lat,lon,Power,power_w", "{},{},3,4".format), "power=none", None),
        (DEGREES_CSV + DEGREES_CSV, None, "metres"),
    ],
)
def test_coordinate_notations_give_equal_positions(read_sites, text, columns, crs):
    sites = read_sites(text, columns, crs)
    np.testing.assert_allclose(sites.positions_m, read_sites(DEGREES_CSV).positions_m, atol=1e-4)
    assert sites.p_max_dbm is None


@pytest.mark.parametrize(
    ("extra", "note"),
    [
        ("0,0\n", "Skipped 1 row"),
        (",-93\nNA,NA\n", "Skipped 2 rows"),
        ("45.002001,-93.004\n", "Merged 1 row"),
    ],
)
def test_summary_counts_skipped_and_merged_rows(read_sites, extra, note):
    sites = read_sites(DEGREES_CSV + extra)
    np.testing.assert_array_equal(sites.positions_m, read_sites(DEGREES_CSV).positions_m)
    assert sites.summary.format_lines()[1].startswith(note)


def test_summary_has_counts_and_median_spacing(read_sites):
    summary = read_sites("x,y\n0,0\n0,30\n40,0\n40,0\n400,0\n").summary
    assert (summary.row_count, summary.station_count, summary.spacing_m) == (5, 4, 35)


def test_unitless_x_and_y_require_crs(read_sites):
    for text in ("X,Y\n13.40,52.50\n13.41,52.52\n", "id,wkt\na,POINT(10 20)\nb,POINT(40 60)\n"):
        with pytest.raises(PopaError, match="crs="):
            read_sites(text, crs=None)
    in_feet = [read_sites("X,Y\n1000,0\n", crs="feet"), read_sites("x_ft,y_ft\n1000,0\n", crs=None)]
    assert [sites.positions_m.tolist() for sites in in_feet] == [[[304.8, 0]]] * 2
    with pytest.raises(PopaError, match="must be metres, feet"):
        read_sites("X,Y\n1,2\n", crs="yards")


def test_mercator_coordinates_convert_to_ground_distances(read_sites):
    pytest.importorskip("pyproj")
    radius_m = 6_378_137

    def format_mercator(lat, lon):
        return f"{radius_m * np.radians(lon)},{radius_m * np.arcsinh(np.tan(np.radians(lat)))}"

    sites = read_sites(format_table("X,Y", format_mercator), crs="EPSG:3857")
    np.testing.assert_allclose(sites.positions_m, read_sites(DEGREES_CSV).positions_m, atol=1e-3)
    with pytest.raises(PopaError, match='crs="EPSG:1" is not'):
        read_sites("X,Y\n1,2\n", crs="EPSG:1")


@pytest.mark.parametrize(
    ("columns", "dbm"), [("power=Maxpwrdbw", 50), ("power_w=Power", 40), ("power_dbm=3", 10)]
)
def test_columns_argument_selects_power_and_unit(read_sites, columns, dbm):
    assert read_sites("x,y,Power,Maxpwrdbw,Maxpwrdbm\n1,2,10,20,30\n", columns).p_max_dbm == pytest.approx(
        [dbm]
    )


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("power=Power", "ambiguous"),
        ("height=9", "matches 0 columns"),
        ("latitude=1", "takes pairs"),
        ("x", "takes pairs"),
    ],
)
def test_invalid_columns_argument_is_rejected(read_sites, columns, cause):
    with pytest.raises(PopaError, match=cause):
        read_sites("x,y,Power\n1,2,10\n", columns)


SECTORS = """Site name,x,y,Azimuth (deg),Antenna height (ft),Mech tilt,Elec tilt,Power (W)
Hill,500,0,360,100,2,4,20
Town,0,0,240,50,,,10
Town,0,0,0,50,1,,10
Town,0,0,0,50,3,,40
Mall,-400,0,omni,,0,0,1
"""


def test_sectors_keep_their_antennas_and_names(read_sites):
    sites = read_sites(SECTORS)
    assert sites.names == ("Town/1", "Town/2", "Mall", "Hill")
    assert (sites.site_indices.tolist(), sites.positions_m[:, 0].tolist()) == (
        [0, 0, 1, 2],
        [0, 0, -400, 500],
    )
    np.testing.assert_array_equal(sites.azimuth_deg, [0, 240, np.nan, 0])
    np.testing.assert_allclose(sites.height_m, [15.24, 15.24, np.nan, 30.48])
    np.testing.assert_array_equal(sites.tilt_deg, [3, np.nan, 0, 6])
    np.testing.assert_allclose(10 ** (sites.p_max_dbm / 10 - 3), [40, 10, 1, 20])
    assert "sectors on 3 masts" in sites.summary.format_lines()[0]
    assert read_sites("sector,cell_id,x,y\n1,a,0,0\n1,b,0,9\n").names == ("a", "b")
    assert read_sites(SECTORS, "azimuth=none").names == ("Town", "Mall", "Hill")


@pytest.mark.parametrize("suffix", [".gpkg", ".shp", ".geojson", ".xlsx"])
def test_gis_layers_and_workbooks_give_equal_positions(tmp_path, read_sites, suffix):
    raw, pyproj = pytest.importorskip("pyogrio.raw"), pytest.importorskip("pyproj")
    path, names = tmp_path / f"sites{suffix}", np.array(["a", "b", "Zürich", "d"], object)
    if suffix == ".xlsx":
        raw.write(path, None, [names, *DEGREES.T.copy()], ["name", "lat", "lon"])
    else:
        xy = zip(*pyproj.Transformer.from_crs(4326, 32615).transform(*DEGREES.T), strict=True)
        points = np.array([struct.pack("<BIdd", 1, 1, *point) for point in xy], object)
        raw.write(
            path,
            points,
            [names, *np.ones((2, 4))],
            ["name", "x", "y"],
            geometry_type="Point",
            crs="EPSG:32615",
        )
    sites = read_site_list(path, ReadRequest())
    np.testing.assert_allclose(sites.positions_m, read_sites(DEGREES_CSV).positions_m, atol=1e-3)
    assert sites.names == ("a", "b", "Zürich", "d")


def test_polygon_or_malformed_geojson_is_rejected(tmp_path):
    pytest.importorskip("pyogrio")
    path, polygon = (
        tmp_path / "sites.geojson",
        {"type": "Polygon", "coordinates": [[[0, 0], [1, 0], [0, 1], [0, 0]]]},
    )
    features = [
        {"type": kind, "geometry": {"type": "Point", "coordinates": [1, 2]}} for kind in ("Feature", "Site")
    ]
    mistyped = {"type": "FeatureCollection", "features": features}
    for text, cause in (
        (json.dumps(polygon), "one point"),
        ("{", "cannot be read"),
        (json.dumps(mistyped), "only 1 are valid"),
    ):
        path.write_text(text)
        with pytest.raises(PopaError, match=cause):
            read_site_list(path, ReadRequest())
