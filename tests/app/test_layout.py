"""The first screen, and the page on phones and tablets."""

import subprocess
import sys

import pytest
from browser import PHONE, TABLET
from playwright.sync_api import expect

from finefield.app.dashboard.page import TABS

MAIN = {
    "day": "Date",
    "region": "Region",
    "density": "Observation density",
    "guidance": "Guidance strength λ",
    "members": "Ensemble size",
}

LATE_TYPES = """
import sys
from panel.custom import JSComponent
from finefield.app.dashboard import page

assert "holoviews.core" in sys.modules  # or Panel and a tab could import it at once
known = set(JSComponent.__subclasses__())
for name in page.TABS:
    page.tab_class(name)
print(*(set(JSComponent.__subclasses__()) - known))
"""


def test_no_tab_needs_a_type_that_a_servers_first_visitor_was_not_sent():
    assert subprocess.check_output([sys.executable, "-c", LATE_TYPES], text=True).split() == []


def test_the_first_screen_has_five_labelled_controls_and_each_tab_only_its_own(arrive, server):
    visitor = arrive(server, folded=True).open(region="Puget Sound", members=4)
    page = visitor.page
    for name, label in MAIN.items():
        visitor.sees(visitor.control(name), label)
    for name in TABS:
        visitor.sees(visitor.control("tab").get_by_role("button", name=name, exact=True))
    assert page.locator("aside").evaluate("side => side.scrollHeight <= side.clientHeight")
    expect(visitor.control("method")).to_be_hidden()
    page.locator("summary", has_text="Method").click()
    visitor.sees(visitor.control("method"), "Method")

    visitor.choose("method", "nearest")
    visitor.settle("nearest")
    visitor.page.goto(page.url + "&tab=Diffusion&film=kalman-sda")
    visitor.settle("kalman-sda")
    visitor.sees(visitor.control("guidance"))
    for unused in (visitor.control("members"), page.locator("summary", has_text="Method")):
        expect(unused).to_be_hidden()
    assert "RMSE" not in page.locator(".headline").inner_text()


@pytest.mark.parametrize("size", [PHONE, TABLET])
def test_a_touch_screen_shows_the_page_at_its_own_size(arrive, server, size):
    visitor = arrive(server, touch=True, size=size, folded=True)
    page = visitor.open(region="Puget Sound", members=4).page
    assert page.evaluate("[innerWidth, visualViewport.scale]") == [size[0], 1]
    visitor.sees(".headline", "RMSE")
    expect(visitor.control("density")).to_be_hidden()

    page.get_by_role("button", name="Controls").tap()
    for name, label in MAIN.items():
        visitor.sees(visitor.control(name), label)
    visitor.control("later", "button").tap()
    visitor.sees(".headline", "2011-10-01")
    assert page.locator("section").bounding_box()["height"] > 0.4 * size[1]
    page.get_by_role("button", name="Controls").tap()

    visitor.tab("Scores and spectra")
    visitor.sees(".scores table", "bilinear")
    view = "Bokeh.index.find_one(plot)"  # it made room for the table, which came after it
    visitor.until("spectra", f"Math.abs({view}?.layout.bbox.height - {view}?.bbox.height) < 2")
    visitor.tab("Hazard")
    visitor.sees(visitor.control("statistic"))
    visitor.until("hazard-chance", "plot.x_range.start < -100")  # once the map is drawn
    left, right = (visitor.pixel("hazard-chance", lon, 47)[0] for lon in (-124.8, -120))
    assert left > 0 and left + 140 < right < size[0]
