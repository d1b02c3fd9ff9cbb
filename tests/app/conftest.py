"""`panel serve` answers 200 even when the app has crashed, so the page is tested in Chromium."""

from pathlib import Path

import pytest
from browser import CHROMIUM, TOUCH, Visitor, serving
from playwright.sync_api import sync_playwright

from finefield.app.dashboard.runner import Runner
from finefield.app.dashboard.service import Service
from finefield.app.dashboard.sources import sample_source

APP = Path(__file__).parents[2] / "app"


@pytest.fixture(scope="session")
def source():
    return sample_source()


@pytest.fixture
def service(source):
    return Service(source, Runner())


@pytest.fixture(scope="session")
def chromium():
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH or in $CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM).new_context()


@pytest.fixture(scope="session")
def server(tmp_path_factory, chromium):
    command = "panel", "serve", str(APP), "--address", "127.0.0.1"
    with serving(tmp_path_factory.mktemp("server"), *command) as running:
        yield running


@pytest.fixture(scope="session")
def touchscreen(chromium):
    return chromium.browser.new_context(**TOUCH)


@pytest.fixture
def arrive(chromium, touchscreen):
    """Opens tabs, and afterwards holds them and their servers to having had no fault.

    `options` are those of `Visitor`.
    """
    visitors = []

    def tab(server, touch=False, **options):
        visitors.append(Visitor(touchscreen if touch else chromium, server, **options))
        return visitors[-1]

    yield tab
    for visitor in visitors:
        visitor.page.close()
    assert not [fault for v in visitors for fault in (*v.faults, v.server.faults) if fault]


@pytest.fixture
def visitor(arrive, server):
    return arrive(server)


@pytest.fixture
def small(visitor):
    """Opens the page on 73 x 116 cells, which is quick."""
    return lambda **choices: visitor.open(**{"region": "Puget Sound", "members": 4} | choices)
