"""The main controls, and the tabs that score a result."""

import re

import numpy as np
from playwright.sync_api import expect

LAYERS = ["coarse", "truth", "mean", "spread", "error", "exceedance"]
RESULTS = {"mean", "spread", "error", "exceedance"}


def after(visitor, action):
    """The layers that an action changes, once the headline's RMSE or CRPS has changed too."""
    before, headline = (
        {layer: visitor.image(layer) for layer in LAYERS},
        visitor.page.locator(".headline"),
    )
    numbers = re.search(r"RMSE.*CRPS \S+", headline.inner_text())[0]
    action()
    expect(headline).not_to_contain_text(numbers)
    visitor.settle("members")
    return {n for n in LAYERS if not np.array_equal(before[n], visitor.image(n), equal_nan=True)}


def test_the_page_opens_on_the_samples_mountains(visitor, sample):
    visitor.open()
    np.testing.assert_allclose(visitor.image("truth"), sample.truth(0)[205:461, 256:512], atol=1e-4)
    error = visitor.image("mean") - visitor.image("truth")
    np.testing.assert_allclose(visitor.image("error"), error, atol=1e-4)
    assert np.nanstd(error) < 1


def test_each_main_control_changes_the_numbers_and_the_maps(small):
    visitor = small()
    assert after(visitor, lambda: visitor.choose("day", "2011-10-02")) == set(LAYERS)
    assert after(visitor, lambda: visitor.choose("region", "Colorado")) == set(LAYERS)
    assert visitor.image("truth").shape == (101, 171)
    stations = set(visitor.column("mean", "value", "stations"))
    assert after(visitor, lambda: visitor.slide("density", "ArrowRight")) == RESULTS
    assert stations < set(visitor.column("mean", "value", "stations"))
    expect(visitor.page.locator(".stations")).to_have_text("345 stations, about 29 km apart")
    assert after(visitor, lambda: visitor.slide("guidance", "ArrowLeft")) == RESULTS
    # The spread and the chance are closed forms, so only the numbers follow the members.
    assert after(visitor, lambda: visitor.slide("members", "ArrowLeft")) == set()


def test_on_a_slow_link_the_status_never_runs_ahead_of_the_maps(small):
    visitor = small()
    visitor.page.evaluate("window.lag = 300")
    visitor.press("°F")
    visitor.settle("°F")
    assert visitor.read("mean", "title.text").endswith("(°F)")


def test_the_threshold_and_its_side_move_the_chance_and_the_contour(small):
    visitor = small(threshold=18, layer="exceedance")
    before, contour = visitor.image("exceedance"), visitor.column("exceedance", "x", "contour")
    visitor.slide("threshold", "ArrowRight")
    visitor.until("exceedance", "plot.title.text.includes('above 18.5')")
    above = visitor.image("exceedance")
    assert np.nanmean(above) < np.nanmean(before)
    assert len(visitor.column("exceedance", "x", "contour")) != len(contour)
    assert ((above > 1) & (above < 20)).any()  # four members alone could not say so
    visitor.press("Below")
    visitor.until("exceedance", "plot.title.text.includes('below')")
    np.testing.assert_allclose(visitor.image("exceedance"), 100 - above, atol=0.1)


def test_a_long_run_queues_only_its_like_and_is_dropped_when_stale(visitor, arrive, server):
    visitor.open(wait=False, method="sda", members=32, guidance=50)
    expect(visitor.page.locator(".activity progress")).to_be_visible()
    other = arrive(server).open(region="Puget Sound", members=1, day=3, guidance=50)
    other.choose("method", "sda")
    expect(other.page.locator(".activity")).to_have_text("Waiting: number 1 in the queue")
    visitor.choose("method", "bilinear")
    visitor = other
    visitor.settle(re.compile("^sda.*λ = 50"))
    expect(visitor.page.locator(".warning")).to_contain_text("artefacts")
    assert np.nanmax(np.abs(visitor.image("error"))) > 10
    visitor.choose("method", "kalman-sda")
    visitor.settle("kalman-sda")
    expect(visitor.page.locator(".warning")).to_be_hidden()


def test_the_score_table_and_the_spectra(visitor):
    visitor.open(tab="Scores and spectra", region="Colorado", use_climatology=False)
    rows = visitor.page.locator(".scores tbody th")
    expect(rows).to_have_count(8)
    expect(visitor.page.locator(".scores")).not_to_contain_text("…")
    expect(rows.first).to_have_text("kalman-sda")
    expect(rows.last).to_have_text("bilinear")
    finest = {
        name: visitor.column("spectra", "y", name)[-1]
        for name in ("Truth", "Members", "Interpolation")
    }
    assert finest["Interpolation"] * 10 < finest["Truth"] < finest["Members"] * 3


def test_calibration_is_drawn_for_an_ensemble_only(visitor):
    visitor.open(tab="Calibration")
    np.testing.assert_allclose(visitor.column("ranks", "y"), np.ones(9), atol=0.35)
    assert np.corrcoef(*(visitor.column("reliability", axis) for axis in "xy"))[0, 1] > 0.95
    visitor.choose("method", "nearest")
    expect(visitor.page.locator(".calibration")).to_have_text(
        "Calibration needs two members or more."
    )


def test_a_large_region_is_rasterised_and_sharpens_on_zoom(visitor):
    visitor.open(region="Western states", method="bilinear", layer="all")
    (wide,) = visitor.column("truth", "dw")
    assert visitor.image("truth").shape[1] < wide * 24 - 100
    visitor.page.mouse.move(*visitor.pixel("truth", -112, 40))
    for _ in range(6):
        visitor.page.mouse.wheel(0, -200)
    every_cell = "Math.abs(data.image[0].shape[1] - 24 * data.dw[0]) < 1"
    visitor.until("mean", f"data.dw[0] < {wide / 2} && {every_cell}")


def test_the_rain_sample_has_its_own_model_units_and_dry_cells(small):
    visitor = small()
    visitor.choose("variable", "precipitation")
    visitor.settle(re.compile("2018-09-14.*mm.*members"))
    mean, chance = visitor.image("mean"), visitor.image("exceedance")
    assert np.nanmin(mean) == 0 and np.nanmax(mean) > 20
    assert (np.nanmin(chance), np.nanmax(chance)) == (0, 100)
    assert visitor.read("exceedance", "title.text") == "Chance above 10 mm (%)"
    expect(visitor.control("fahrenheit")).to_be_hidden()


def test_the_projection_tab_shows_a_warming_that_downscaling_keeps(small):
    visitor = small(wait=False, tab="Projections")
    expect(visitor.page.locator(".projection-key")).to_contain_text("from 20 years")
    interpolated, downscaled, difference = (
        visitor.image(f"projection-map-{n}", part="") for n in range(3)
    )
    assert 2 < np.nanmean(interpolated) < 5
    np.testing.assert_allclose(downscaled - interpolated, difference, atol=1e-3)
    assert abs(np.nanmean(difference)) < 0.05
    visitor.press("°F")
    visitor.until("projection-map-0", "plot.title.text.endsWith('(°F)')")
    fahrenheit = visitor.image("projection-map-0", part="")
    np.testing.assert_allclose(fahrenheit, 1.8 * interpolated, atol=1e-3)
    expect(visitor.page.locator(".projection-tables")).to_contain_text("Domain mean (°F)")
