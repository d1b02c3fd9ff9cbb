"""What the maps let a visitor see: titles, thumbnails, towns, taps, limits and finished runs."""

import re
import shutil

import numpy as np
import pytest
from browser import MODEL, PHONE, TABLET, serving
from playwright.sync_api import expect

from finefield.app.dashboard.sources import sample_source
from finefield.data.stored import UNFINISHED

LON, LAT = -121.5, 47.0  # in the Cascades
CELL = 24, 79  # the same, on Puget Sound's maps
COLOURS = "renderers[0].glyph.color_mapper"
# The frame's edges on the screen, and whether the canvas is as large as the plot's element.
FRAME = f"""name => {{
    const view = Bokeh.index.find_one({MODEL}(name)), box = view.el.getBoundingClientRect()
    const {{left, top, right, bottom}} = view.frame.bbox
    if (Math.abs(view.canvas_view.bbox.width - box.width) < 2)
        return [box.x + left, box.y + top, box.x + right, box.y + bottom]
}}"""


def assert_fills_its_frame(visitor, plot, latitude):
    """The field reaches all four edges, true to scale and on the screen. Returns its width."""
    x, y, width, height = (visitor.column(plot, name)[0] for name in ("x", "y", "dw", "dh"))
    edges = visitor.page.wait_for_function(FRAME, arg=plot).json_value()
    corners = [*visitor.pixel(plot, x, y + height), *visitor.pixel(plot, x + width, y)]
    np.testing.assert_allclose(corners, edges, atol=2)
    left, top, right, bottom = edges
    shape = width * np.cos(np.radians(latitude)) / height
    assert (right - left) / (bottom - top) == pytest.approx(shape, rel=0.03)
    screen = visitor.page.viewport_size
    assert min(left, top) >= 0 and right <= screen["width"] and bottom <= screen["height"]
    return right - left


def test_one_large_map_is_titled_truthfully_and_the_others_are_a_click_away(small):
    visitor = small(members=2)
    titles = "above.map(title => title.text)"
    assert visitor.read("mean", titles) == ["Posterior mean (°C)", "Daily maximum temperature"]
    large, thumbnail = (assert_fills_its_frame(visitor, n, 47.5) for n in ("mean", "spread"))
    assert large > 450 and thumbnail < large / 2
    visitor.click("spread", LON, LAT)
    visitor.until("spread", "plot.above.length == 2")
    visitor.choose("method", "prior")
    visitor.until("mean", "plot.title.text == 'Prior mean (°C)'")

    visitor.choose("region", "New England")  # which is taller than it is wide
    visitor.until("spread", "data.x[0] > -80")
    visitor.settle()
    assert_fills_its_frame(visitor, "spread", 44.25)
    visitor.press("Six maps")
    visitor.until("coarse", "plot.below.length == 1 && data.image.length")
    widths = [assert_fills_its_frame(visitor, name, 44.25) for name in ("coarse", "exceedance")]
    assert widths[0] == pytest.approx(widths[1], abs=1)
    expect(visitor.page.locator(".large")).to_be_hidden()


@pytest.mark.parametrize("size", [PHONE, TABLET])
def test_a_tap_shows_the_cells_value_spread_and_chance(arrive, server, size):
    visitor = arrive(server, touch=True, size=size, folded=True)
    visitor.open(region="Puget Sound", members=2, threshold=20)
    assert assert_fills_its_frame(visitor, "mean", 47.5) > 0.7 * size[0]
    visitor.tap("mean", LON, LAT)
    visitor.sees(".readout span", "47.00°N, 121.50°W")
    mean, spread, chance = (visitor.image(n)[CELL] for n in ("mean", "spread", "exceedance"))
    assert 1 < chance < 99
    numbers = rf"mean: {mean:.1f}\s°C.*Spread: {spread:.2f}\sK.*above 20 °C: {chance:.0f}\s%"
    visitor.sees(".readout span", re.compile(numbers))
    visitor.tap("spread", LON, LAT)
    visitor.until("spread", f"plot.center.some(note => note.text == '★ {spread:.2f} K')")


def test_towns_are_named_suggested_and_gone_to(small):
    visitor = small(members=2, method="kalman")
    assert "Seattle" in visitor.column("mean", "name", "names")
    box = visitor.control("place", "input")
    box.press_sequentially("yaki")
    visitor.sees(suggestion := visitor.page.get_by_text("Yakima, WA"))
    suggestion.click()
    visitor.sees(".readout span", re.compile("46.5.*120.5.*near Yakima"))
    visitor.until("mean", "plot.x_range.start > -124 && plot.toolbar.active_drag?.active")
    box.fill("aspen")
    box.press("Enter")
    visitor.sees(".readout span", "near Aspen")
    box.fill("<b>Paris, FR")
    box.press("Enter")
    visitor.sees(".complaint", "no town called “<b>Paris, FR”")


def test_limits_follow_the_date_and_their_boxes_always_hold_numbers(small):
    visitor = small(method="bilinear")
    high = visitor.read("mean", f"{COLOURS}.high")
    visitor.choose("day", "2011-10-03")
    visitor.settle("2011-10-03")
    cooler = visitor.read("mean", f"{COLOURS}.high")
    assert cooler < high - 3
    box = visitor.control("high", "input")
    expect(box).to_have_value(str(cooler))
    box.fill("")
    box.press("Enter")
    visitor.sees(".complaint", "two numbers")
    expect(box).to_have_value(str(cooler))
    visitor.choose("layer", "Chance")  # which a baseline does not have
    expect(box).to_have_value("100")
    visitor.tab("Scores and spectra")
    expect(visitor.page.locator(".control-high")).to_be_hidden()

    assert {"10", "20", "50"} <= set(visitor.read("spectra", "below[0].ticker.ticks.map(String)"))
    visitor.settle()
    visitor.page.mouse.move(*visitor.pixel("spectra", 30, 0.01))
    expect(visitor.page.locator(".bk-Tooltip:visible")).to_contain_text(re.compile("km.*Truth"))


def test_on_a_projected_grid_a_box_stays_upright_and_hover_gives_degrees(visitor):
    visitor.open(variable="precipitation", method="nearest")
    chart, mouse = sample_source("precipitation").chart, visitor.page.mouse
    mouse.move(*visitor.pixel("mean", chart.x[40], chart.y[90]))
    tooltip = visitor.page.get_by_text(re.compile("°N, .*°W")).filter(visible=True).first
    north, west = re.search(r"([\d.]+)°N, ([\d.]+)°W", tooltip.text_content()).groups()
    assert (-float(west), float(north)) == pytest.approx(chart.lonlat((90, 40)), abs=0.025)
    end = visitor.control("threshold", ".noUi-handle").get_attribute("aria-valuemax")
    assert float(end) >= np.nanmax(visitor.image("mean")) > 60

    mouse.move(*visitor.pixel("overview", 60, 100))
    mouse.down()
    mouse.move(*visitor.pixel("overview", 260, 220), steps=4)
    mouse.up()
    visitor.until("mean", "data.x[0] > 40")
    box = [visitor.column("mean", name)[0] for name in ("x", "y", "dw", "dh")]
    np.testing.assert_allclose(box, [60, 100, 200, 120], atol=10)
    image = visitor.image("mean")
    assert np.isfinite(image).all()
    visitor.page.reload()
    visitor.settle()
    np.testing.assert_array_equal(visitor.image("mean"), image)


def test_a_finished_run_is_never_mixed_with_the_one_that_overwrote_it(
    arrive, model, sample, tmp_path
):
    path, region = tmp_path / "run.zarr", (-124.8, 46.0, -120.0, 49.0)
    first = model.downscale(sample.coarse(0), sample.terrain, method="bilinear", region=region)
    second = first.assign(posterior_mean=first["posterior_mean"] + 5)

    def write(result):
        shutil.rmtree(path, ignore_errors=True)
        with pytest.warns(match="Consolidated"):
            result.to_zarr(path)

    write(first)
    with serving(tmp_path, "finefield.app", "serve", f"--result={path}") as server:
        visitor = arrive(server).open()
        np.testing.assert_allclose(visitor.image("result"), first["posterior_mean"], atol=1e-4)
        assert visitor.read("result", "title.text") == "Interpolated coarse field (°C)"
        visitor.click("result", LON, LAT)
        note = f"★ mean {first['posterior_mean'].values[CELL]:.2f} °C"
        visitor.until("result", f"plot.center.some(note => note.text == '{note}')")

        write(second.assign_attrs({UNFINISHED: "yes"}))
        visitor.choose("layer", "Member")
        visitor.sees(".failure", "run.zarr has been overwritten")
        visitor.until("result", "data.image.length == 0")
        visitor.open(wait=False)
        visitor.sees(".failure", re.compile("^run.zarr is unfinished"))
        write(second)
        visitor.open()
        np.testing.assert_allclose(visitor.image("result"), second["posterior_mean"], atol=1e-4)
        visitor.page.close()
