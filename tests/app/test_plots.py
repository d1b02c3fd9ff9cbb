"""The HoloViews figures, as both backends draw them."""

import gc
import io
import subprocess
import sys
import weakref

import holoviews as hv
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from bokeh import models
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_hex

from finefield.app.dashboard.views.plots import Canvas, to_bokeh
from finefield.app.plots import drawing, ensemble, maps, palette, sweep
from finefield.app.plots.printing import print_graphs, print_maps
from finefield.app.plots.result import plot
from finefield.errors import InputError
from finefield.experiments.sweep import Sweep

POWER = {"Truth": pd.Series([900.0, 30, 0.02], [1000.0, 100, 9])}
SUMS = {"sda": np.array([[10.0, 10, 10], [1, 5, 9]])}
DATES = pd.DataFrame({"Members": [2.0, 3], "Coarse": 1.0, "low": 1.0, "high": 4.0}, ["a", "b"])
SCORES = pd.DataFrame({"score": [0.5, 0.4, 900], "diverged": [0, 0, 1]}, [0.2, 1, 50])
SWEEP = Sweep({"guidance": SCORES.index, "density": [1]})
CELLS = SWEEP.classify(SCORES.assign(method="sda", x=SCORES.index, y=1, crps=SCORES.score), "crps")
COLOURING = palette.Colouring(palette.MAGNITUDE, 0, 1, "K")
FIGURES = {
    "spectra": lambda: ensemble.spectra(POWER, "", "km", "Power"),
    "reliability": lambda: ensemble.reliability(SUMS, ""),
    "ranks": lambda: ensemble.rank_histogram({"sda": np.array([3.0, 4, 5])}, ""),
    "cell": lambda: ensemble.cell_values({"Members": np.ones(3), "Mean": np.ones(1)}, "", (0, 2)),
    "series": lambda: ensemble.cell_series(DATES[["Coarse", "low", "high"]], np.eye(2), ""),
    "hazard": lambda: ensemble.hazard_totals(DATES, ""),
    "scores": lambda: sweep.score_curves({"sda": SCORES}, "", "λ", "RMSE"),
    "regimes": lambda: sweep.regime_map(CELLS, "", SWEEP),
    "strip": lambda: maps.strip({"a": np.eye(4), "b": np.eye(4)}, "", COLOURING),
}


def result_on(lat, lon, dates=1):
    """A result whose mean is the latitude plus the number of the date."""
    mean = lat[:, None] + np.zeros(len(lon)) + np.arange(dates)[:, None, None]
    dims, units = ("time", "lat", "lon"), {"units": "degC"}
    variables = {
        "posterior_mean": (dims, mean, units),
        "spread": (dims, np.ones_like(mean), {"units": "K"}),
        "ensemble": (("member", *dims), [mean - 1, mean + 1], units),
        "diverged": ("time", np.arange(dates) == 1),
    }
    times = pd.date_range("2020-01-01", periods=dates)
    return xr.Dataset(variables, {"lat": lat, "lon": lon, "time": times})


@pytest.mark.parametrize("name", FIGURES)
def test_both_backends_draw_every_layer_on_the_same_axes(name, caplog):
    figure = FIGURES[name]()
    page, axis = to_bokeh(figure), print_graphs([figure]).axes[0]
    assert len(page.renderers) == len(figure)
    assert axis.has_data()
    if name != "strip":  # the browser fits a map's ranges
        assert axis.get_xlim() == pytest.approx((page.x_range.start, page.x_range.end))
        assert axis.get_ylim() == pytest.approx((page.y_range.start, page.y_range.end))
    assert not caplog.records


def test_spectra_label_short_wavelengths_and_have_hover():
    page = to_bokeh(FIGURES["spectra"]())
    assert {"10", "20", "50", "1000"} <= set(page.xaxis[0].major_label_overrides.values())
    hover = page.select_one(models.HoverTool)
    assert (hover.mode, [label for label, _ in hover.tooltips]) == (
        "vline",
        ["Wavelength", "Truth"],
    )


def test_equal_curves_differ_in_dashes_or_markers():
    same = {name: pd.Series([1.0, 2]) for name in palette.LINES}
    layers = to_bokeh(
        drawing.graph(drawing.curves(dict(list(same.items())[:10])), "", "", "")
    ).renderers
    looks = [
        (dots.glyph.marker, dots.glyph.angle, str(line.glyph.line_dash))
        for dots, line in zip(layers[::2], layers[1::2], strict=True)
    ]
    assert len(set(looks)) == 10
    assert [bool(line.glyph.line_dash) for line in layers[1::2]] == [False] + [True] * 9


def test_a_band_has_the_colour_of_its_curve_in_print():
    table = pd.DataFrame({"score": 1.0, "low": 0.5, "high": 2.0, "diverged": 0}, [1, 2])
    axis = print_graphs([sweep.score_curves({"sda": table}, "", "", "")]).axes[0]
    assert to_hex(axis.collections[-1].get_facecolor()[0]) == palette.LINES["sda"]
    assert axis.get_ylim()[0] < 0.5


def test_a_diverged_score_is_crossed_within_the_axis():
    page = to_bokeh(FIGURES["scores"]())
    crosses = page.select_one({"name": "diverged"}).data_source.data
    assert list(crosses["x"]) == [50]
    assert 0.5 < crosses["y"][0] < page.y_range.end < 2


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.floats(1e-9, 1e6), st.floats(1, 1e9))
def test_a_logarithmic_axis_holds_its_values_and_has_a_label(low, ratio):
    axis = drawing.log_axis("y", [low, low * ratio, np.nan, 0])
    assert axis["ylim"][0] < low <= low * ratio < axis["ylim"][1]
    assert 1 <= len(axis["yticks"]) <= 12


@pytest.mark.parametrize("text", [r"$\nonsense$", "_{label} 1.5°", "<b>%s</b>"])
def test_users_text_stays_text(text):
    layers = drawing.curves({text: pd.Series([1.0, 2], [text, "b"])})
    figure = print_graphs(
        [drawing.graph(layers, text, "", "", **drawing.named_places([text, "b"]))]
    )
    figure.savefig(io.BytesIO())
    assert figure.axes[0].get_title() == text
    assert [label.get_text().strip() for label in figure.legends[0].texts] == [text]


def test_a_canvas_redraws_only_new_data_and_leaves_nothing_behind():
    canvas, options = Canvas("ranks"), hv.Store.custom_options(backend="bokeh")
    gc.collect()
    before = len(options)
    canvas.draw(ensemble.rank_histogram, {"sda": np.ones(3)}, "")
    first = weakref.ref(canvas.box.children[0])
    canvas.draw(ensemble.rank_histogram, {"sda": np.ones(3)}, "")
    assert canvas.box.children == [first()]
    canvas.draw(ensemble.rank_histogram, {"sda": np.ones(4)}, "")
    gc.collect()
    assert first() is None
    assert len(options) <= before


def test_a_result_is_mapped_north_up_whatever_its_order():
    result = result_on(np.linspace(47, 45, 21), np.linspace(6, 9, 31, dtype="f4")).isel(time=0)
    mean, spread, member = (panel.get(0) for panel in plot(result))
    assert (mean[7.0, 46.8], spread[7.0, 46.8], member[7.0, 45.2]) == pytest.approx((46.8, 1, 44.2))
    image = print_maps(list(plot(result))).axes[0].images[0]
    assert image.origin == "upper" and image.get_array()[0, 0] == pytest.approx(47)


def test_each_date_of_a_large_result_is_averaged_and_sharpens_on_zoom():
    layout = plot(result_on(np.linspace(40, 50, 1001), np.linspace(0, 7, 701), dates=2))
    hv.render(layout)
    mean = layout[0, 0]
    second = mean["2020-01-02"]
    assert second.get(0).data.shape == maps.MOST_PIXELS
    assert second.get(0)[3.0, 45.0] == pytest.approx(46, abs=0.02)
    assert "2020-01-02, diverged" in second.opts.get().kwargs["title"]
    mean.event(x_range=(1, 2), y_range=(44, 45))
    assert mean["2020-01-01"].get(0).data.shape == (101, 101)


def test_a_curvilinear_result_is_mapped_in_kilometres():
    result = (
        result_on(np.arange(12.0), np.arange(10.0)).rename(lat="y", lon="x").drop_vars(["y", "x"])
    )
    rows, columns = np.indices((12, 10)) / 111.2
    dims = "y", "x"
    result = result.assign_coords(lat=(dims, rows + columns / 9), lon=(dims, columns - rows / 9))
    assert plot(result)[0, 0].get(0).bounds.lbrt() == pytest.approx(
        (-0.5, -0.5, 9.5, 11.5), rel=0.02
    )


def test_only_a_result_is_plotted_and_without_the_dashboard():
    with pytest.raises(InputError, match="mean and spread"):
        plot(xr.Dataset())
    code = "import sys, finefield.app.plots.result\n"
    code += "sys.exit('finefield.app.dashboard' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
