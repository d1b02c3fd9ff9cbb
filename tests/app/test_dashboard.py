"""The dashboard in Chromium. `panel serve` answers 200 even when the app has crashed."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[2]
CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH or in $CHROMIUM")
PATIENCE = 120_000  # ms
expect.set_options(timeout=PATIENCE)

SOURCE = "name => Bokeh.documents[0].get_model_by_name(name).renderers"
LAYERS = ["coarse", "truth", "mean", "spread", "error", "exceedance"]
RESULTS = {"mean", "spread", "error", "exceedance"}


def serving(command, log):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with log.open("w") as output:
        arguments = [sys.executable, "-m", *command, "--port", str(port)]
        server = subprocess.Popen(arguments, cwd=ROOT, stdout=output, stderr=subprocess.STDOUT)
    try:
        deadline = time.monotonic() + PATIENCE / 1000
        while "Starting Bokeh server with process id" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield f"http://localhost:{port}", log
    finally:
        server.kill()
        server.wait()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    log = tmp_path_factory.mktemp("server") / "log"
    yield from serving(["panel", "serve", "app/", "--address", "127.0.0.1"], log)


@pytest.fixture
def own_server(tmp_path):
    yield from serving(["finefield.app", "serve"], tmp_path / "log")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


def visiting(browser, url, log):
    page, faults = browser.new_page(viewport={"width": 1366, "height": 768}), []
    page.set_default_timeout(PATIENCE)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("request", lambda r: r.url.startswith((url, "data:", "blob:")) or faults.append(r.url))
    page.goto(url)
    settle(page, "8 members")
    yield page
    page.close()
    assert not faults
    assert not re.search("Traceback|ERROR|Error|Warning|WARNING", log.read_text()), log.read_text()


@pytest.fixture
def page(browser, server):
    yield from visiting(browser, *server)


@pytest.fixture
def own_page(browser, own_server):
    yield from visiting(browser, *own_server)


def settle(page, headline):
    expect(page.locator(".headline")).to_contain_text(headline)
    expect(page.locator(".activity")).to_have_text("Ready")


def column(page, plot, name, renderer=0):
    return page.evaluate(f"name => [...({SOURCE})(name)[{renderer}].data_source.data.{name}]", plot)


def image(page, layer):
    """As the browser holds it."""
    script = f"""name => {{
        const image = ({SOURCE})(name)[0].data_source.data.image[0]
        return [image.shape, JSON.stringify([...image])]
    }}"""
    shape, values = page.evaluate(script, layer)
    return np.array(json.loads(values), float).reshape(shape)


def slide(page, control, key, times=1):
    for _ in range(times):
        page.locator(f".control-{control} .noUi-handle").press(key)


def choose(page, control, label):
    page.locator(f".control-{control} select").select_option(label=label)


def after(page, action):
    """The layers that an action changes, once the headline's RMSE or CRPS has changed too."""
    before = {layer: image(page, layer) for layer in LAYERS}
    numbers = re.search(r"RMSE.*CRPS \S+", page.locator(".headline div").inner_text())[0]
    action()
    expect(page.locator(".headline")).not_to_contain_text(numbers)
    settle(page, "members")
    page.wait_for_timeout(500)
    return {n for n in LAYERS if not np.array_equal(before[n], image(page, n), equal_nan=True)}


def test_finefield_serve_opens_on_the_samples_mountains(own_page, sample):
    np.testing.assert_allclose(
        image(own_page, "truth"), sample.truth(0)[205:461, 256:512], atol=1e-4
    )
    error = image(own_page, "mean") - image(own_page, "truth")
    np.testing.assert_allclose(image(own_page, "error"), error, atol=1e-4)
    assert np.nanstd(error) < 1


def test_each_main_control_changes_the_numbers_and_the_maps(page):
    assert after(page, lambda: choose(page, "day", "2011-10-02")) == set(LAYERS)
    assert after(page, lambda: choose(page, "region", "Colorado")) == set(LAYERS)
    assert image(page, "truth").shape == (101, 171)
    stations = set(column(page, "mean", "value", renderer=2))
    assert after(page, lambda: slide(page, "density", "ArrowRight")) == RESULTS
    assert stations < set(column(page, "mean", "value", renderer=2))
    expect(page.locator(".stations")).to_have_text("345 stations, about 29 km apart")
    assert after(page, lambda: slide(page, "guidance", "ArrowLeft")) == RESULTS
    assert after(page, lambda: slide(page, "members", "ArrowLeft")) == {"spread", "exceedance"}


def test_the_threshold_moves_the_exceedance_and_the_contour(page):
    before, contour = image(page, "exceedance"), column(page, "exceedance", "x", renderer=2)
    slide(page, "threshold", "ArrowRight")
    title = "Bokeh.documents[0].get_model_by_name('exceedance').title.text"
    page.wait_for_function(f"{title}.includes('28.5')")
    page.wait_for_timeout(500)
    assert np.nanmean(image(page, "exceedance")) < np.nanmean(before)
    assert len(column(page, "exceedance", "x", renderer=2)) != len(contour)


def test_divergence_is_shown_and_explained_and_stale_work_is_dropped(page):
    choose(page, "method", "sda")
    expect(page.locator(".activity")).to_contain_text("Running sda")
    choose(page, "region", "Puget Sound")
    slide(page, "members", "Home")
    slide(page, "guidance", "End")
    settle(page, re.compile("^sda.*λ = 50"))
    expect(page.locator(".warning")).to_contain_text("artefacts")
    assert np.nanmax(np.abs(image(page, "error"))) > 10
    choose(page, "method", "kalman-sda")
    settle(page, "kalman-sda")
    expect(page.locator(".warning")).to_be_hidden()


def test_the_score_table_and_the_spectra(page):
    page.get_by_text("Scores and spectra").click()
    rows = page.locator(".scores tbody th")
    expect(rows).to_have_count(7)
    expect(page.locator(".scores")).not_to_contain_text("…")
    expect(rows.first).to_have_text("kalman-sda")
    expect(rows.last).to_have_text("bilinear")
    page.wait_for_function(
        """() => [...Bokeh.documents[0].all_models].some(model => model.type == 'Legend' &&
            model.items.map(item => item.label.value) == 'Truth,Interpolation,Members,Mean')"""
    )


def test_a_large_region_is_rasterised_and_sharpens_on_zoom(page):
    after(
        page, lambda: (slide(page, "members", "PageDown"), choose(page, "region", "Western states"))
    )
    (wide,) = column(page, "truth", "dw")
    assert image(page, "truth").shape[1] < wide * 24 - 100
    page.mouse.move(800, 250)
    for _ in range(6):
        page.mouse.wheel(0, -200)
    page.wait_for_function(f"({SOURCE})('mean')[0].data_source.data.dw[0] < {wide / 2}")
    assert image(page, "mean").shape[1] == pytest.approx(column(page, "mean", "dw")[0] * 24, abs=1)


def test_the_sweep_fills_in_cancels_and_opens_a_cell(page):
    page.get_by_text("λ × density").click()
    page.wait_for_function(f"({SOURCE})('heat-sda')[0].data_source.data.x.length == 48")
    assert "✕" in column(page, "heat-sda", "text")
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator(".sweeping")).to_have_text("Ready")
    assert len(column(page, "heat-kalman-sda", "x")) < 48

    choose(page, "region", "Puget Sound")
    page.wait_for_function(f"({SOURCE})('heat-sda')[0].data_source.data.x.length == 0")
    page.wait_for_function(f"({SOURCE})('heat-kalman-sda')[0].data_source.data.x.length == 48")
    assert "✕" not in column(page, "heat-kalman-sda", "text")
    assert len(column(page, "strip-error", "x", renderer=1)) == 8

    x, y = page.evaluate("""() => {
        const plot = Bokeh.index.find_one(Bokeh.documents[0].get_model_by_name('heat-kalman-sda'))
        const box = plot.el.getBoundingClientRect()
        return [box.x + plot.frame.x_scale.compute(6), box.y + plot.frame.y_scale.compute(4)]
    }""")
    page.mouse.click(x, y)
    settle(page, re.compile("λ = 20.*4 members"))
    expect(page.locator(".control-density").first).to_contain_text("5%")
    expect(page.get_by_role("button", name="Cancel")).to_be_hidden()


def test_the_address_holds_the_state_and_a_bad_value_gets_a_message(page):
    after(page, lambda: choose(page, "region", "Puget Sound"))
    after(page, lambda: slide(page, "guidance", "ArrowRight"))
    after(page, page.locator(".control-use_climatology input").click)
    page.wait_for_function("location.search.includes('use_climatology=False')")
    settle(page, "λ = 2")
    headline, mean = page.locator(".headline div").inner_text(), image(page, "mean")
    page.goto(page.evaluate("location.href").replace("members=8", "members=%3Ci%3E9000"))
    settle(page, headline)
    np.testing.assert_array_equal(image(page, "mean"), mean)
    expect(page.locator(".complaint")).to_contain_text("members=<i>9000")


def test_downloads_hold_what_is_on_the_screen(page):
    after(page, lambda: choose(page, "region", "Puget Sound"))
    page.get_by_text("Export", exact=True).click()

    def download(label):
        with page.expect_download() as started:
            page.get_by_text(label).click()
        return started.value.path()

    result = xr.load_dataset(download("Ensemble (NetCDF)"), engine="netcdf4")
    np.testing.assert_allclose(result.posterior_mean, image(page, "mean"), atol=1e-4)
    scores = pd.read_csv(download("Scores (CSV)"), index_col="method")
    shown = re.search(r"RMSE (\S+)", page.locator(".headline div").inner_text())[1]
    assert scores.loc["kalman-sda", "rmse"] == pytest.approx(float(shown), abs=6e-4)
    assert len(scores) == 7
    assert download("Maps (PNG)").read_bytes().startswith(b"\x89PNG")
    expect(page.locator(".snippet")).to_contain_text("(-124.8, 46.0, -120.0, 49.0)")


def test_calibration_is_drawn_for_an_ensemble_only(page):
    page.get_by_text("Calibration", exact=True).click()
    bars = page.wait_for_function(
        """() => [...Bokeh.documents[0].all_models].map(model => model.data?.top)
            .filter(top => top?.length == 9).map(top => [...top])[0]"""
    )
    np.testing.assert_allclose(bars.json_value(), 1, atol=0.35)
    choose(page, "method", "nearest")
    expect(page.locator(".calibration")).to_have_text("Calibration needs two members or more.")
