"""Regions, dates, comparisons, cells, stations and the way that maps look."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

LON, LAT = -121.5, 47.0  # in the Cascades
CELL = round((LAT - 46.0) * 24), round((LON + 124.8) * 24)  # on Puget Sound's maps


def limits(visitor, plot):
    return visitor.read(plot, "renderers[0].glyph.color_mapper.low"), visitor.read(
        plot, "renderers[0].glyph.color_mapper.high"
    )


def view(visitor, plot):
    return [visitor.read(plot, f"{axis}_range.{end}") for end in ("start", "end") for axis in "xy"]


def drag(visitor, plot, start, end):
    mouse = visitor.page.mouse
    mouse.move(*visitor.pixel(plot, *start))
    mouse.down()
    mouse.move(*visitor.pixel(plot, *end), steps=4)
    mouse.up()


def test_a_box_drawn_on_the_overview_becomes_the_region_unless_it_is_too_large(small):
    visitor = small()
    drag(visitor, "overview", (-86, 34), (-81, 37))
    visitor.until("truth", "data.x[0] > -90")
    corner = [visitor.column("truth", name)[0] for name in ("x", "y", "dw", "dh")]
    np.testing.assert_allclose(corner, [-86, 34, 5, 3], atol=0.6)
    drag(visitor, "overview", (-120, 27), (-72, 48))
    expect(visitor.page.locator(".failure")).to_contain_text("this server takes 300,000")


def test_zoom_and_held_limits_stay_while_dates_are_stepped_and_played(small):
    visitor = small()
    visitor.press("Hold")
    scale, home = limits(visitor, "mean"), view(visitor, "mean")
    visitor.page.mouse.move(*visitor.pixel("mean", LON, LAT))
    visitor.page.mouse.wheel(0, -400)
    visitor.page.wait_for_function("location.search.includes('zoom')")
    zoom = view(visitor, "mean")
    assert zoom[2] - zoom[0] < home[2] - home[0]
    visitor.press("‹")
    visitor.settle("2011-10-03")
    visitor.press("Play")
    for date in ("2011-09-30", "2011-10-01"):
        expect(visitor.page.locator(".headline")).to_contain_text(date)
    visitor.press("Play")
    visitor.settle()
    assert (limits(visitor, "mean"), view(visitor, "mean")) == (scale, zoom)
    visitor.choose("day", "2011-10-03")
    visitor.settle("2011-10-03")
    visitor.press("Automatic")
    visitor.until("mean", f"plot.renderers[0].glyph.color_mapper.high != {scale[1]}")


def test_two_methods_compare_side_by_side_as_a_difference_and_by_swipe(small):
    visitor = small(tab="Compare", compare="beside", layer_a="mean", method_a="nearest")
    a, b = visitor.image("beside-a"), visitor.image("beside-b")
    assert np.nanstd(a - b) > 0.05
    visitor.press("Difference")
    np.testing.assert_allclose(visitor.image("difference"), a - b, atol=1e-4)
    assert sum(limits(visitor, "difference")) == 0
    visitor.choose("layer_a", "Chance")
    visitor.until("difference", "data.image.length == 0")

    visitor.choose("layer_a", "Terrain")
    visitor.press("Swipe")
    visitor.until("swipe-a", "data.image.length && plot.title.text.includes('Terrain')")
    x, y = visitor.pixel("swipe-a", LON, LAT)
    assert visitor.pixel("swipe-b", LON, LAT) == pytest.approx((x, y), abs=1)
    patches = []
    for key in ("Home", "End"):
        visitor.slide("swipe", key)
        visitor.page.wait_for_function(f"location.search.includes('swipe={100 * (key == 'End')}')")
        patches.append(visitor.page.screenshot(clip={"x": x, "y": y, "width": 20, "height": 20}))
    assert patches[0] != patches[1]


def test_members_are_browsed_one_by_one_on_a_large_map(small):
    visitor, members = small(members=3), []
    spread = visitor.image("spread")
    for number in (1, 2, 3):
        visitor.slide("member", "ArrowRight")
        visitor.until("mean", f"plot.title.text.startsWith('Member {number}')")
        members.append(visitor.image("mean"))
    variance = np.nanmean(np.var(members, axis=0, ddof=1))
    assert variance == pytest.approx(np.nanmean(spread**2), rel=0.3)
    visitor.slide("members", "ArrowLeft")
    visitor.page.wait_for_url(re.compile("member=2"))
    visitor.settle("2 members")
    np.testing.assert_allclose(visitor.image("mean"), members[1], atol=1e-3)


def test_a_clicked_cell_shows_its_ensemble_its_series_and_its_influence(small, sample):
    visitor = small()
    visitor.click("mean", LON, LAT)
    visitor.press("Details")
    visitor.until("cell-series", "data.xs.length == 4 && data.xs[0].length == 4")
    visitor.settle()
    (x,), (y,) = (visitor.column("cell-map", axis, "marks") for axis in "xy")
    assert (x, y) == pytest.approx((LON, LAT), abs=0.06)
    truths = [sample.truth(day).sel(lon=x, lat=y, method="nearest").item() for day in range(4)]
    visitor.until("cell-series", "data.y.length == 4 && data.y.every(isFinite)", "Truth")
    assert visitor.column("cell-series", "y", "Truth") == pytest.approx(truths, abs=1e-3)
    assert visitor.column("cell-members", "x", "Truth") == pytest.approx(truths[:1], abs=1e-3)
    assert len(visitor.column("cell-members", "x", "Members")) == 4
    influence = visitor.image("influence")
    assert (
        np.hypot(*np.subtract(np.unravel_index(np.nanargmax(influence), influence.shape), CELL)) < 6
    )


def test_stations_are_added_and_removed_by_clicking_and_stay_private(small, arrive, server):
    visitor = small(click="add", offset=3, density=0.1)
    before, count = visitor.image("mean"), visitor.page.locator(".stations")
    expect(count).to_contain_text("7 stations")
    visitor.click("mean", LON, LAT)
    expect(count).to_contain_text("8 stations")
    visitor.settle()
    assert (visitor.image("mean") - before)[CELL] > 0.3

    other = arrive(server).open(region="Puget Sound", members=4, density=0.1)
    np.testing.assert_array_equal(other.image("mean"), before)
    visitor.press("Remove")
    visitor.page.wait_for_url(re.compile("click=remove"))
    places = zip(*(visitor.column("mean", axis, "stations") for axis in "xy"), strict=True)
    visitor.click("mean", *next(places))
    expect(count).to_contain_text("7 stations")
    assert len(visitor.column("mean", "x", "marks")) == 1
    visitor.press("Undo all")
    visitor.until("mean", "data.x.length == 0", "marks")
    visitor.settle()
    np.testing.assert_array_equal(visitor.image("mean"), before)


def test_suggested_stations_are_numbered_on_land(small):
    visitor = small(layer="spread")
    visitor.press("Suggest stations")
    visitor.until("spread", "data.x.length == 5", "marks")
    assert visitor.column("spread", "text", "marks") == list("12345")
    x, y = (np.array(visitor.column("spread", axis, "marks")) for axis in "xy")
    spread = visitor.image("spread")
    there = spread[np.rint((y - 46) * 24).astype(int), np.rint((x + 124.8) * 24).astype(int)]
    assert there.mean() > np.nanmean(spread)


def test_the_filmstrip_goes_from_noise_to_a_clean_estimate(small):
    visitor = small(tab="Diffusion")
    noisy, clean = (np.hsplit(visitor.image(f"film-{row}"), 6) for row in ("noisy", "clean"))
    assert np.nanstd(np.diff(noisy[0])) > 1.5 * np.nanstd(np.diff(noisy[5]))
    np.testing.assert_allclose(clean[5], noisy[5], atol=0.15)
    visitor.choose("film", "kalman-sda")
    visitor.until("film-clean", "plot.below[0].ticker.ticks.length == 1")


def test_units_limits_shading_and_theme(small):
    visitor = small(layer="all")
    celsius, error = visitor.image("mean"), visitor.image("error")
    visitor.press("°F")
    visitor.settle("°F")
    np.testing.assert_allclose(visitor.image("mean"), celsius * 1.8 + 32, atol=1e-3)
    np.testing.assert_allclose(visitor.image("error"), error * 1.8, atol=1e-3)
    expect(visitor.control("threshold")).to_contain_text("82.4")

    visitor.choose("scale", "Colours: Error")
    expect(visitor.control("low", "input")).to_have_value(re.compile("^-"))
    visitor.control("high", "input").fill("9")
    visitor.control("high", "input").press("Enter")
    visitor.until("error", "plot.renderers[0].glyph.color_mapper.low == -9")

    visitor.tick("shade")
    assert visitor.image("mean", part="shadows").std() > 0.1
    assert visitor.read("exceedance", "title.text") == "Chance above 82.4 °F (%)"
    visitor.slide("threshold", "End")
    visitor.until("exceedance", "plot.title.text.includes('113 °F')")
    visitor.tick("dark")
    visitor.until("mean", "plot.title.text_color == '#dfe4e9'")
    expect(visitor.page.locator("body")).to_have_css("background-color", "rgb(23, 27, 32)")


def test_a_kilometre_is_as_long_across_as_up(small):
    visitor = small()
    (left, bottom), (right, top) = visitor.pixel("mean", -123, 47), visitor.pixel("mean", -122, 48)
    assert (right - left) / (bottom - top) == pytest.approx(np.cos(np.radians(47.5)), rel=0.02)


def test_hazards_follow_the_threshold_and_bracket_the_truth(small, sample):
    visitor = small(tab="Hazard", threshold=16, members=8)
    truths = np.stack(
        [
            sample.truth(day).sel(lat=slice(45.99, 49.01), lon=slice(-124.81, -119.99))
            for day in range(4)
        ]
    )
    duration, spell = visitor.image("hazard-duration"), visitor.image("hazard-longest_spell")
    assert np.nanmean(np.abs(duration - (truths > 16).sum(0))) < 0.5
    assert np.nanmax(spell - duration) <= 0 < np.nanmax(duration - spell)
    assert np.nanmean(visitor.image("hazard-excess")) == pytest.approx(
        np.nanmean((truths - 16).clip(0).sum(0)), rel=0.1
    )
    low, mean, high, truth = (
        np.array(visitor.column("hazard-area", n)) for n in ("low", "Members", "high", "Truth")
    )
    assert (low < mean).all() and (mean < high).all()
    np.testing.assert_allclose(truth, (truths > 16).sum((1, 2)) * 14.5, rtol=0.03)
    np.testing.assert_allclose(mean, truth, rtol=0.25)

    visitor.press("High (90%)")
    visitor.page.wait_for_function("location.search.includes('statistic')")
    visitor.tick("local")
    visitor.until("hazard-duration", "plot.title.text.includes('percentile 90')")
    assert 0.9 < np.nanmean(visitor.image("hazard-duration")) < 2
