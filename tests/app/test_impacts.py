"""The Zones and Projections tabs, as a visitor sees them."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import shapely
from browser import PHONE, serving
from playwright.sync_api import expect

from finefield.projections.sample import load_projection

YEARS = np.arange(1850, 2100)
GLOBE = pd.Series(14 + 0.04 * (YEARS - 1970).clip(0), YEARS)  # 2011-2030 is the first 2 K


def geojson(path, shapes):
    features = [
        {"type": "Feature", "properties": {"name": name}, "geometry": shape.__geo_interface__}
        for name, shape in shapes.items()
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A projection of four coarse cells, with a reference that is 3 K colder, and two zones."""
    folder, whole = tmp_path_factory.mktemp("impacts"), load_projection()
    terrain = whole.terrain[40:, 60:]
    terrain.to_netcdf(folder / "terrain.nc")
    whole.coarse.to_netcdf(folder / "model.nc")
    fine = whole.coarse.sel(time=slice("1991", "2010")).interp_like(terrain, method="nearest")
    fine.copy(data=fine - 3).to_netcdf(folder / "reference.nc")
    GLOBE.rename("tas (degC)").to_csv(folder / "global.csv", index_label="year")
    zones = {"<b>Seattle</b>": shapely.box(-122.5, 47.4, -122.1, 47.8)}
    geojson(folder / "zones.geojson", zones | {"Paris": shapely.box(2, 48, 3, 49)})
    return folder


def test_zones_are_uploaded_tabulated_and_downloaded(small, folder):
    visitor = small(tab="Zones", members=3)
    visitor.sees(".zones-table caption", "Daily maximum temperature")
    visitor.sees(visitor.page.locator(".zones-table td").first, "South-west")
    picker = visitor.control("zones", "input")
    picker.set_input_files(geojson(folder / "metres.json", {"a": shapely.box(0, 0, 5e5, 5e6)}))
    visitor.sees("p.failure", re.compile("off the globe.*“Coordinate system”"))
    visitor.sees(".veil b", "earlier results")
    expect(visitor.control("zones-csv", "button")).to_be_disabled()
    picker.set_input_files(folder / "zones.geojson")
    visitor.sees(visitor.page.locator(".zones-table td").first, "<b>Seattle</b>")
    visitor.sees(".zones-about", "have no values: Paris")
    visitor.choose("index", "The hottest day")
    visitor.sees(".zones-table caption", re.compile("Maximum daily maximum.*°C", re.I))
    with visitor.page.expect_download() as download:
        visitor.control("zones-csv", "button").click()
    table = pd.read_csv(download.value.path())
    assert table["quantity"].tolist() == ["tx_max"] * 2
    visitor.sees(visitor.page.locator(".zones-table td").nth(1), f"{table['mean'][0]:.1f}"[:-1])
    shown = visitor.image("zones-map")
    assert np.nanmax(shown) == pytest.approx(table["mean"][0], abs=1e-3) == np.nanmin(shown)
    visitor.resize(*PHONE)
    visitor.sees(visitor.page.locator(".zones-table td").nth(2), " to ")


def test_a_served_projection_has_warming_levels_and_an_adjusted_run(arrive, folder):
    flags = "--projection model.nc --terrain terrain.nc --reference reference.nc --global-mean "
    flags += "global.csv --zones zones.geojson --levels 2 3 9 "
    flags += "--periods then=1991-2010 later=2071-2090 --every 2"
    words = [str(folder / word) if "." in word else word for word in flags.split()]
    with serving(folder, "finefield.app", "serve", *words) as server:
        visitor = arrive(server).open(wait=False, tab="Projections", diagnostic="Hottest year")
        visitor.sees(".projection-key", "Adjusted, from 10 years")
        visitor.sees(".projection-tables b", re.compile("^The hottest year: 20[78]"))
        adjusted = visitor.image("projection-map-0", part="")
        visitor.choose("projected", "+2 K")
        visitor.sees(".projection-key", re.compile(r"\+2 K \(2011–2030\).*from 10 years"))
        visitor.sees(".projection-tables b", re.compile("^The hottest year: 20[123]"))
        visitor.choose("projected", "+9 K")
        visitor.sees("p.failure", "never reaches +9 K")
        visitor.choose("projected", "later")
        visitor.press("Unadjusted")
        visitor.sees(".projection-key", "Unadjusted, from 10 years")
        expect(visitor.page.locator(".projection-banner p")).to_have_count(0)
        raw = visitor.image("projection-map-0", part="")
        np.testing.assert_allclose(raw - adjusted, 3, atol=0.01)
        visitor.resize(*PHONE)
        visitor.sees(".projection-key")
        visitor.open(tab="Zones", region="Puget Sound", members=1, span=1)
        visitor.sees(visitor.page.locator(".zones-table td").first, "<b>Seattle</b>")


def test_the_sample_takes_a_visitors_global_mean(small, folder):
    visitor = small(wait=False, tab="Projections", projected="+2 K")
    visitor.sees("p.failure", "Drop its table under “Global mean”")
    GLOBE.rename("tas").to_csv(folder / "bare.csv", index_label="year")
    visitor.control("global-mean", "input").set_input_files(folder / "bare.csv")
    visitor.sees(visitor.control("global-mean", "p"), "states no units")
    visitor.control("global-mean", "input").set_input_files(folder / "global.csv")
    visitor.sees(".projection-banner p", "A preview, from only 3 years")
    visitor.sees(".projection-tables b", "Preview: ")
    assert visitor.read("projection-map-0", "title.text").startswith("Preview: Change by +2 K")
    visitor.resize(*PHONE)
    visitor.sees(".projection-key", "+2 K (2011–2030)")
    lowest = visitor.pixel("projection-graph-2", 1, 0)[1]
    assert lowest < visitor.page.locator(".projection-key").bounding_box()["y"]
