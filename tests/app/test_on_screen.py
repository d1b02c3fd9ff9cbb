"""What is on screen is what the controls say, or is marked as something else."""

import os
import re
import signal

import numpy as np
import pytest
from playwright.sync_api import expect

from finefield.app.dashboard.runner import Runner, Ticket
from finefield.app.dashboard.service import Service
from finefield.app.dashboard.sources import station_source
from finefield.app.dashboard.state import State


def colourfulness(visitor):
    """The largest difference between the channels of a pixel in the middle of the view."""
    box = visitor.page.locator("section").bounding_box()
    picture = visitor.screenshot(clip=box | {"y": box["y"] + 200, "height": 200})
    return np.ptp(np.asarray(picture.convert("RGB")), axis=-1).max()


def test_a_lost_connection_is_announced_and_the_same_view_returns(small, server):
    visitor = small(density=2.0)
    page, mean = visitor.page, visitor.image("mean")
    page.clock.install()
    os.kill(server.pid, signal.SIGSTOP)
    try:
        visitor.press("°F")
        page.clock.run_for(21_000)
        visitor.sees("dialog", "The server is not answering")
    finally:
        os.kill(server.pid, signal.SIGCONT)
    visitor.sees(".headline", "°F")
    page.wait_for_url(re.compile("fahrenheit"))

    page.route("**/*", lambda route: route.abort())
    with page.expect_event("requestfailed"):
        page.evaluate("socket.close()")
    visitor.sees("dialog", "The connection to the server is lost")
    expect(page.locator(".activity")).to_be_hidden()
    assert "covered" in visitor.hindrance(visitor.control("density"))
    with page.expect_event("load"):
        page.unroute("**/*")
    visitor.settle("°F")
    visitor.sees(visitor.control("density"), "2%")
    np.testing.assert_allclose(visitor.image("mean"), 1.8 * mean + 32, atol=1e-3)
    visitor.faults[:] = [fault for fault in visitor.faults if "ERR_FAILED" not in str(fault)]


def test_after_a_refusal_the_old_results_are_grey_in_every_tab(small):
    visitor = small(tab="Hazard", region="Drawn box", box=[-123, 46, -121, 47.5], threshold=16)
    visitor.image("hazard-chance")
    visitor.sees(".headline", "2011-09-30 to 2011-10-03")
    assert "RMSE" not in visitor.page.locator(".headline").inner_text()
    visitor.tab("Maps")
    visitor.settle("RMSE")
    assert colourfulness(visitor) > 100

    visitor.page.mouse.move(*visitor.pixel("overview", -120, 27))
    visitor.page.mouse.down()
    visitor.page.mouse.move(*visitor.pixel("overview", -72, 48), steps=3)
    visitor.page.mouse.up()
    for tab in ("Maps", "Hazard"):
        visitor.tab(tab)
        visitor.sees(".failure", "this server takes 300,000")
        visitor.sees(".veil b", "earlier results, not those of your choices")
        visitor.sees(".activity", "Not run")
        expect(visitor.page.locator(".headline")).to_have_class("headline stale")
        expect(visitor.page.locator(".stations")).to_be_empty()
        assert colourfulness(visitor) < 30
    visitor.choose("region", "Puget Sound")
    expect(visitor.page.locator(".veil")).to_have_count(0)
    assert colourfulness(visitor) > 100


def test_compare_and_diffusion_score_and_warn_of_their_own_runs(small):
    box = {"region": "Drawn box", "box": [-123, 46, -121, 47.5], "members": 1}
    visitor = small(tab="Compare", method="bilinear", method_a="sda", method_b="nearest", **box)
    visitor.sees(".headline", re.compile(r"A: sda.*λ = 1.*RMSE.*B: nearest.*RMSE"))
    assert "bilinear" not in visitor.page.locator(".headline").inner_text()
    visitor.slide("guidance", "End")  # which bilinear alone would disable
    visitor.sees(".warning", re.compile("^A: .*diverged"))
    visitor.choose("layer_a", "Mean or member")
    visitor.sees(".swipe-titles b", re.compile("^A: .*diverged"))
    visitor.tab("Diffusion")
    visitor.sees(".headline", re.compile("^sda.*λ = 50"))
    assert np.isfinite(visitor.image("film-finished")).any()
    visitor.sees(".warning", re.compile("^(?!A: ).*diverged"))
    visitor.tab("Maps")
    visitor.sees(".headline", re.compile("^bilinear"))
    expect(visitor.page.locator(".warning")).to_have_count(0)


def test_the_film_ends_with_the_ensembles_first_member(service):
    state = State(service.source)
    state.param.update(region="Puget Sound", members=2, method="kalman-sda")
    film = service.filmstrip(state.request, Ticket())
    first = service.outcome(state.request, Ticket()).estimate.members[0].numpy()
    np.testing.assert_allclose(film.finished.members[0], first, atol=1e-3)
    assert np.nanstd(film.fields[-1] - first) > 0.1  # the stations act after the last frame


def test_no_two_values_of_lambda_are_on_screen_and_back_restores_the_view(small):
    visitor = small(guidance=4.0, members=2)
    page, entries = visitor.page, visitor.page.evaluate("history.length")
    visitor.tick("automatic")
    visitor.sees(".headline", "λ = 1 (auto)")
    expect(visitor.control("guidance")).to_be_hidden()
    visitor.tick("automatic")
    visitor.slide("density", "Home")
    visitor.sees(".headline", "no stations")
    assert "λ" not in page.locator(".headline").inner_text()
    page.wait_for_url(re.compile("density=0"))
    assert page.evaluate("history.length") == entries

    visitor.tab("Calibration")
    visitor.slide("density", "End")
    visitor.settle("λ = 4")
    page.wait_for_url(re.compile("density=10"))
    assert page.evaluate("history.length") == entries + 1
    page.go_back()
    visitor.sees(".headline", "no stations")
    visitor.sees(visitor.control("tab", ".bk-active"), "Maps")
    visitor.sees(visitor.control("density"), ": 0%")
    page.go_forward()
    visitor.sees(".calibration", "calibrated ensemble")
    visitor.sees(visitor.control("density"), "10%")


def test_without_a_truth_the_scores_follow_the_method_and_lambda():
    source = station_source("station maxima")
    state, service = State(source), Service(source, Runner())

    def rmse(**choices):
        state.param.update(region="Mountains", **choices)
        *_, table = service.scores(state.request, Ticket())
        return table["rmse"]

    full, weak, none = (rmse(method="kalman", guidance=strength) for strength in (1.0, 0.01, 0.0))
    assert "kalman-sda" not in full
    assert full["kalman"] < weak["kalman"] < none["kalman"]
    assert full["nearest"] == pytest.approx(none["nearest"])


def test_the_note_under_the_scores_says_how_the_mean_was_made(visitor):
    box = {"region": "Drawn box", "box": [-78.5, 33.5, -77, 35], "members": 2}
    visitor.open(tab="Scores and spectra", variable="precipitation", **box)
    visitor.sees(".scores-note", "that of its members")
    assert "closed form" not in visitor.page.locator(".scores-note").inner_text()
