import csv
import io
import json
import re
import sqlite3
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyogrio.raw
import pyproj
import pytest
import shapely
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import finefield
from finefield import InputError
from finefield.app.cli import main
from finefield.app.dashboard.index_menu import INDICES, OWN_THRESHOLD
from finefield.data import blocks
from finefield.data.extremes import paired
from finefield.data.tables import Upload
from finefield.zones import indices, tables
from finefield.zones.summary import summarise
from finefield.zones.weights import cell_shares

LAT = 46.95 - 0.1 * np.arange(10)  # north to south, as in a raster
LON = -9.95 + 0.1 * np.arange(12)
RING = shapely.Point(-9.4, 46.5).buffer(0.37) - shapely.Point(-9.45, 46.5).buffer(0.12)
ISLANDS = shapely.box(-9.98, 46.02, -9.83, 46.17) | shapely.box(-8.97, 46.8, -8.5, 47.3)
FIELD = shapely.box(-9.52, 46.52, -9.51, 46.53)  # far smaller than a cell
SHAPES = {"Zürich": RING, "=1+1": ISLANDS, "007": FIELD}


def result_of(days=5, members=4, statistic="mean", lon=LON, calendar="standard", units="degC"):
    time = xr.date_range("2001-01-01", periods=days, calendar=calendar)
    coords = {"member": range(members), "time": time, "lat": LAT, "lon": lon}
    values = np.random.default_rng(0).normal(3, 5, [len(axis) for axis in coords.values()])
    values[..., 3, 4] = np.nan
    attrs = {"units": units, "cell_methods": f"time: {statistic}"}
    ensemble = xr.DataArray(values.astype("f4"), coords, attrs=attrs)
    variables = {"ensemble": ensemble, "posterior_mean": ensemble.mean("member", keep_attrs=True)}
    return xr.Dataset(variables, attrs={"finefield_format": 1})


def geojson(shapes, **more):
    features = [
        {
            "type": "Feature",
            "properties": {"name": name},
            "geometry": shape and shape.__geo_interface__,
        }
        for name, shape in (shapes.items() if isinstance(shapes, dict) else shapes)
    ]
    document = {"type": "FeatureCollection", "features": features, **more}
    return Upload("zones.geojson", json.dumps(document).encode())


def zones_of(shapes, **options):
    return finefield.read_zones(geojson(shapes), **options)


def projected(shape, crs):
    move = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform
    return shapely.transform(shape.segmentize(0.002), move, interleaved=False)


def write_layer(path, crs="EPSG:4326", heading="NAME", **options):
    shapes = shapely.to_wkb([projected(shape, crs) for shape in SHAPES.values()])
    names = [np.array(list(SHAPES), object)]
    pyogrio.raw.write(
        path, shapes, names, [heading], crs=crs, geometry_type="MultiPolygon", **options
    )
    return path


def zipped(folder, skip=""):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("__MACOSX/gis/._z.shp", "")
        for file in folder.glob("z.*"):
            if file.suffix != skip:
                archive.write(file, f"gis/{file.name}")
    return Upload("z.zip", stream.getvalue())


def by_intersection(maps, shape):
    """(..., lat, lon) -> (...), from each cell's overlap with the shape."""
    lon, lat = np.meshgrid(LON, LAT)
    cells = shapely.box(lon - 0.05, lat - 0.05, lon + 0.05, lat + 0.05)
    weights = shapely.area(shapely.intersection(cells, shape)) * np.cos(np.radians(lat))
    return np.nansum(maps * weights, (-2, -1)) / (np.isfinite(maps) * weights).sum((-2, -1))


@given(st.lists(st.tuples(*[st.integers(0, 24)] * 2), min_size=3, max_size=12))
def test_each_cells_share_is_its_intersection_with_the_polygon(corners):
    tangled = shapely.make_valid(shapely.Polygon(np.array(corners) / 4))
    down, across = np.mgrid[:7, :7]
    cells = shapely.box(across, down, across + 1, down + 1)
    for polygon in shapely.get_parts(shapely.get_parts(tangled)):
        if polygon.area:
            rows, columns, shares = cell_shares(polygon)
            found = np.zeros((7, 7))
            found[rows, columns] = shares
            true = shapely.area(shapely.intersection(cells, polygon))
            np.testing.assert_allclose(found, true, atol=1e-8)


@pytest.mark.parametrize("lon", [LON, LON + 360])
def test_zone_means_are_area_weighted_sums_of_each_member(lon):
    result = result_of(lon=lon)
    table = finefield.zone_table(result, zones_of(SHAPES)).set_index("zone")
    for name, shape in SHAPES.items():
        members = by_intersection(result["ensemble"].values, shape)
        np.testing.assert_allclose(table["mean"][name], members.mean(0), atol=1e-5)
        np.testing.assert_allclose(table["spread"][name], members.std(0, ddof=1), atol=1e-5)
    true_area = abs(pyproj.Geod(a=6371e3, f=0).geometry_area_perimeter(FIELD)[0]) / 1e6
    assert table["area_km2"]["007"].iloc[0] == pytest.approx(true_area, rel=2e-3)
    assert table["coverage"]["=1+1"].iloc[0] == pytest.approx(0.0565 / 0.2575, abs=0.003)
    assert "under half of their area: =1+1" in table.attrs["notes"][0]


def test_a_zone_that_is_split_at_the_date_line_is_one():
    halves = shapely.box(179.6, 46, 180, 47) | shapely.box(-180, 46, -179.7, 47)
    result = result_of(lon=LON + 189.5)
    table = finefield.zone_table(result, zones_of({"Taveuni": halves}))
    true = by_intersection(result["posterior_mean"].values, shapely.box(-9.9, 46, -9.2, 47))
    np.testing.assert_allclose(table["mean"], true, atol=1e-5)


def test_on_a_projected_grid_a_slope_averages_to_its_value_at_the_centroid():
    x, y = 500_000 + 1000.0 * np.arange(40), 5_200_000 - 1000.0 * np.arange(30)
    coords = {"y": y, "x": x, "crs": ((), 0, pyproj.CRS(32629).to_cf())}
    slope = xr.DataArray((x - x[0] + y[:, None] - y[0]) / 1000, coords, ("y", "x"))
    slope = slope.assign_attrs(units="degC")
    result = xr.Dataset({"ensemble": slope.expand_dims("member"), "posterior_mean": slope})
    shape = shapely.Point(-8.8, 46.85).buffer(0.08)
    table, flat = finefield.zone_table(result, zones_of({"a": shape})), projected(shape, 32629)
    true = (flat.centroid.x - x[0] + flat.centroid.y - y[0]) / 1000
    assert table["mean"].item() == pytest.approx(true, abs=0.01)
    assert table["coverage"].item() == pytest.approx(1, abs=1e-3)


def test_every_format_and_system_gives_the_same_table(tmp_path):
    result = result_of(days=1)
    true = finefield.zone_table(result, zones_of(SHAPES))
    legacy = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::3857"}}
    for source in (
        write_layer(tmp_path / "z.shp", "EPSG:32629", encoding="cp1252"),
        zipped(tmp_path),
        write_layer(tmp_path / "lambert.gpkg", "EPSG:3035", "LAD23NM"),
        Upload("lambert.gpkg", (tmp_path / "lambert.gpkg").read_bytes()),
        geojson({name: projected(shape, 3857) for name, shape in SHAPES.items()}, crs=legacy),
        Upload("bom.json", b"\xef\xbb\xbf" + geojson(SHAPES).content),
    ):
        table = finefield.zone_table(result, finefield.read_zones(source))
        pd.testing.assert_frame_equal(table, true, atol=2e-3)


def test_names_are_made_distinct_or_merged(tmp_path):
    named = [("Lake", RING), ("Lake", ISLANDS), (None, FIELD), (12, None)]
    assert zones_of(named).names == ["Lake (1)", "Lake (2)", "zone 3", "12"]
    merged = zones_of(named, merge=True)
    assert merged.names == ["Lake", "zone 3", "12"] and merged.shapes[0].equals(RING | ISLANDS)
    table = finefield.zone_table(result_of(days=1), merged)
    assert table["mean"].isna().tolist() == [False, False, True]
    assert "have no values: 12." in table.attrs["notes"][0]
    unnamed = write_layer(tmp_path / "a.gpkg", heading="crop")
    assert finefield.read_zones(unnamed).names == ["1", "2", "3"]
    assert finefield.read_zones(unnamed, name="CROP").names == list(SHAPES)


def test_files_that_cannot_be_used_name_the_cause(tmp_path):
    write_layer(tmp_path / "z.shp", "EPSG:32629")
    write_layer(write_layer(tmp_path / "two.gpkg", layer="farms"), layer="parks")
    with sqlite3.connect(write_layer(tmp_path / "virtual.gpkg")) as database:
        database.execute("CREATE VIRTUAL TABLE other USING fts5(text)")
    database.close()
    vrt = f'<OGRVRTDataSource><OGRVRTLayer name="z"><SrcDataSource>{tmp_path}/z.shp</SrcDataSource>'
    for source, cause in (
        (zipped(tmp_path, skip=".prj"), "names no coordinate system"),
        (zipped(tmp_path, skip=".shx"), "zip them all"),
        (tmp_path / "two.gpkg", "layers farms, parks"),
        (tmp_path / "virtual.gpkg", "virtual table"),
        (Upload("z.vrt", f"{vrt}</OGRVRTLayer></OGRVRTDataSource>".encode()), "is no GeoJSON"),
        (Upload("z.zip", zipped(tmp_path).content[:200]), "Cannot unzip"),
        (geojson({"a": projected(RING, 32629)}), "off the globe"),
        (geojson({"a": RING.centroid}), "has no polygons"),
        (geojson({}), "has no polygons"),
        (geojson({"a": shapely.box(46, -10, 47, -9)}), "No zone lies on the grid"),
    ):
        with pytest.raises(InputError, match=cause):
            finefield.zone_table(result_of(), finefield.read_zones(source))
    assert len(finefield.read_zones(tmp_path / "two.gpkg", layer="parks").names) == 3
    assert finefield.read_zones(zipped(tmp_path, skip=".prj"), crs="EPSG:32629").areas[2] < 1


@pytest.mark.parametrize("count", [2, 8, 30])
@pytest.mark.parametrize("centre", ["closed form", "average", None])
def test_an_interval_holds_the_share_of_cases_that_its_level_says(count, centre):
    truth, *members = np.random.default_rng(0).normal(size=(1 + count, 20_000))
    centres = {"closed form": np.zeros_like(truth), "average": np.mean(members, 0), None: None}
    found = summarise(np.array(members), centres[centre])
    held = (found.low < truth) & (truth < found.high)
    assert held.mean() == pytest.approx(found.level, abs=0.012)


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_an_index_is_computed_in_each_cell_of_each_member(monkeypatch, calendar):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 3000)
    result, zones = result_of(days=40, members=2, calendar=calendar), zones_of(SHAPES)
    chosen, days = "growing_degree_days:thresh=5°C", 31 if calendar == "standard" else 30
    maps = (result["ensemble"].values[:, :days] - 5).clip(0).sum(1)
    table = finefield.zone_table(result, zones, chosen, freq="MS")
    members = np.array([by_intersection(maps, shape) for shape in SHAPES.values()])
    np.testing.assert_allclose(table["mean"], members.mean(1), rtol=1e-4)
    np.testing.assert_allclose(table["low"], members.min(1), rtol=1e-4)
    assert (
        str(table["until"][0])[:10] == f"2001-01-{days}"
        and "5 degc" in table["description"][0].lower()
    )
    assert "Left out 1 period(s)" in table.attrs["notes"][0]
    (found,) = finefield.index_maps(result, chosen, freq="MS").drop_vars("time_bounds").values()
    np.testing.assert_allclose(found.sel(statistic="high")[0], maps.max(0), rtol=1e-4)


def test_xclims_degree_days_are_those_of_hazard_and_its_means_are_in_celsius():
    result = result_of()
    maps = finefield.index_maps(result, ["cooling_degree_days:thresh=4degC", "tg_mean"])
    true = finefield.hazard(result, 4)["excess"].sel(statistic="mean")
    np.testing.assert_allclose(maps["cooling_degree_days_thresh_4degC"][0, 0], true, atol=1e-3)
    np.testing.assert_allclose(
        maps["tg_mean"][0, 0], result["posterior_mean"].mean("time"), atol=1e-3
    )


def test_every_index_that_the_dashboard_or_the_manual_offers_can_be_computed():
    minima, maxima, rain = (
        result_of(365, 1, statistic, units=units).isel(lat=[0, 1], lon=[0, 1]).copy(deep=True)
        for statistic, units in (("minimum", "degC"), ("maximum", "degC"), ("sum", "mm"))
    )
    for name in ("ensemble", "posterior_mean"):
        maxima[name].values += 9
        rain[name].values = abs(rain[name].values)
    both = paired(*(part.assign_attrs(notes="", settings="{}") for part in (minima, maxima)))
    page = (Path(__file__).parents[2] / "docs" / "zones.md").read_text("utf-8")
    section = page[page.index("Settings follow") : page.index("If the result does not say")]
    wet, warm = (re.findall(r"`(\S+)`", part) for part in section.split("| Daily precip")[::-1])
    warm += [index for name in ("tas", "tasmin", "tasmax") for index in INDICES[name].values()]
    for result, chosen, level in (
        (both, warm, "=9degC"),
        (rain, [*wet, *INDICES["pr"].values()], "=9mm/d"),
    ):
        texts = [index + level if index.endswith(OWN_THRESHOLD) else index for index in chosen]
        maps = finefield.index_maps(result, texts).drop_vars("time_bounds")
        assert len(maps) == len(set(texts))
        assert maps.to_dataarray().sel(statistic="mean").notnull().all()
        if result is both:
            np.testing.assert_allclose(maps["daily_temperature_range"][0], 9, atol=1e-3)
            true = minima["posterior_mean"].mean("time") + 4.5
            np.testing.assert_allclose(maps["tg_mean"][0, 0], true, atol=1e-3)


def test_three_days_are_enough_for_an_index():
    result = result_of(3, 1, "maximum")
    found = finefield.index_maps(result, "tx_max")["tx_max"].sel(statistic="mean")
    np.testing.assert_allclose(found[0], result["ensemble"][0].max("time"), atol=1e-3)


def test_rain_is_summed_as_daily_amounts():
    result = abs(result_of(statistic="sum", units="mm"))
    table = finefield.zone_table(result, zones_of({"a": RING}), "precip_accumulation")
    true = by_intersection(result["ensemble"].values.sum(1), RING).mean()
    assert table["mean"].item() == pytest.approx(true, rel=1e-4) and table["units"][0] == "mm"


@pytest.mark.parametrize(
    ("result", "index", "freq", "cause"),
    [
        (result_of(), "frost_days", None, "needs daily minima, and the result has daily means"),
        (result_of(statistic="point"), "tg_mean", None, "does not say"),
        (result_of(), "frostdays", None, "Did you mean frost_days"),
        (result_of(), "growing_degree_days:base=5", None, "It takes .*thresh"),
        (result_of(), "growing_degree_days:thresh=5mm", None, "cannot compute"),
        (result_of(), "growing_degree_days:thresh=5", None, "cannot compute"),
        (result_of(), "tg_mean", "MS", "every period lacks some"),
        (result_of(), "tg_mean", "monthly", "must be like"),
        (result_of().isel(time=[0, 1, 2, 4]), "tg_mean", None, "every period lacks some"),
        (result_of().isel(time=0), "tg_mean", None, "one value a day"),
    ],
)
def test_an_index_that_cannot_be_computed_is_refused(result, index, freq, cause):
    with pytest.raises(InputError, match=cause):
        finefield.index_maps(result, index, freq=freq)


def test_without_the_extra_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "shapely", None)
    with pytest.raises(InputError, match=r"needs shapely: pip install 'finefield\[impact\]'"):
        zones_of(SHAPES)


def test_an_interrupted_command_resumes_and_its_names_stay_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result_of(statistic="minimum").to_netcdf("result.nc")
    (tmp_path / "z.geojson").write_bytes(geojson(SHAPES).content)
    line = ["zones", "result.nc", "--zones", "z.geojson", "--index", "frost_days", "--out"]
    assert main([*line, "whole.parquet"]) == 0
    of_member, computed = indices.Indices.of_member, []

    def interrupted(self, member, cells):
        computed.append(member)
        if computed == [0, 1, 2]:
            raise KeyboardInterrupt
        return of_member(self, member, cells)

    monkeypatch.setattr(indices.Indices, "of_member", interrupted)
    assert [main([*line, "z.csv"]) for _ in range(3)] == [130, 0, 2]
    assert computed == [0, 1, 2, 2, 3] and not list(tmp_path.glob(".*"))
    whole, written = pd.read_parquet("whole.parquet"), (tmp_path / "z.csv").read_bytes()
    assert written == tables.as_csv(whole) and whole["zone"].tolist() == list(SHAPES)
    rows = csv.reader(written.decode("utf-8-sig").splitlines(), quoting=csv.QUOTE_NONNUMERIC)
    assert [row[0] for row in rows] == ["zone", "Zürich", "'=1+1", "007"]
