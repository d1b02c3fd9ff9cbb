"""Help, scenes, links and downloads."""

import re

import numpy as np
import pandas as pd
import pytest
import rioxarray
import xarray as xr
from playwright.sync_api import expect

from finefield.app.dashboard.page import TABS
from finefield.app.dashboard.scenes import SCENES

UNEXPLAINED = """() => {
    const found = [], walk = root => root.querySelectorAll('*').forEach(element => {
        if (element.matches('button, select, input, .noUi-handle'))
            found.push([element.outerHTML,
                getComputedStyle(element).getPropertyValue('--help') || element.title])
        if (element.shadowRoot) walk(element.shadowRoot)
    })
    walk(document)
    return [found.length, found.filter(([_, help]) => help.length < 15)]
}"""


def test_every_control_of_every_tab_explains_itself(small):
    visitor = small(click="add", stations="Uploaded")
    for tab in list(TABS)[1:]:
        visitor.press(tab)
        shown = "tab => new URLSearchParams(location.search).get('tab') == tab"
        visitor.page.wait_for_function(shown, arg=tab)
    expect(visitor.page.get_by_text("Ensemble (NetCDF)")).to_be_visible()
    count, unexplained = visitor.page.evaluate(UNEXPLAINED)
    assert count > 70 and not unexplained
    visitor.control("guidance").hover()
    line = visitor.control("guidance").evaluate("e => getComputedStyle(e, '::after').content")
    assert "0 ignores the stations" in line


def test_each_scene_shows_what_it_says(visitor):
    def scene(name):
        visitor.press(name)
        expect(visitor.page.locator(".scene")).to_have_text(SCENES[name].point)
        visitor.settle()

    visitor.open()
    scene("What stations add")
    assert np.nanstd(visitor.image("beside-a")) > 1.5 * np.nanstd(visitor.image("beside-b"))
    scene("Too much guidance")
    assert np.nanmax(visitor.image("beside-a")) > 50 > np.nanmax(visitor.image("beside-b"))
    scene("Valley and ridge")
    heights, influence = visitor.image("cell-map"), visitor.image("influence")
    row, column = np.unravel_index(np.nanargmax(influence), influence.shape)
    near = np.s_[row - 5 : row + 6, column - 5 : column + 6]
    climb = heights[near] - heights[row, column]
    assert influence[near][climb < 200].mean() > 3 * influence[near][climb > 600].mean()
    scene("Hidden heat")
    coarse, members, truth = (
        sum(visitor.column("hazard-area", n)) for n in ("Coarse", "Members", "Truth")
    )
    assert coarse < 0.7 * truth and members == pytest.approx(truth, rel=0.35)


def test_the_address_holds_the_state_and_a_bad_value_gets_a_message(small):
    visitor = small(click="add")
    visitor.click("mean", -121.5, 47)
    visitor.slide("guidance", "ArrowRight")
    visitor.tick("use_climatology")
    visitor.press("°F")
    visitor.settle("°F")
    visitor.page.wait_for_function("location.search.includes('fahrenheit')")
    headline, mean = visitor.page.locator(".headline").inner_text(), visitor.image("mean")
    visitor.page.goto(visitor.page.evaluate("location.href") + "&span=%3Ci%3E9000")
    visitor.settle(headline)
    np.testing.assert_array_equal(visitor.image("mean"), mean)
    expect(visitor.page.locator(".complaint")).to_contain_text(
        "span=<i>9000, but it must be from 1 to 4"
    )


def test_downloads_hold_what_is_on_the_screen(small):
    visitor = small()
    mean, page = visitor.image("mean"), visitor.page
    visitor.press("Export")

    def download(label):
        with page.expect_download() as started:
            page.get_by_text(label).click()
        return started.value.path()

    result = xr.load_dataset(download("Ensemble (NetCDF)"), engine="netcdf4")
    np.testing.assert_allclose(result.posterior_mean, mean, atol=1e-4)
    with rioxarray.open_rasterio(download("Ensemble (GeoTIFF)")) as raster:
        np.testing.assert_allclose(raster[0].sortby("y"), mean, atol=1e-4)
        np.testing.assert_allclose(raster.x, result.lon, atol=1e-4)
    scores = pd.read_csv(download("Scores (CSV)"), index_col="method")
    shown = re.search(r"RMSE (\S+)", page.locator(".headline").inner_text())[1]
    assert scores.loc["kalman-sda", "rmse"] == pytest.approx(float(shown), abs=6e-4)
    assert len(scores) == 8
    assert download("Maps (PNG)").read_bytes().startswith(b"\x89PNG")
    expect(page.locator(".snippet")).to_contain_text("(-124.8, 46.0, -120.0, 49.0)")
