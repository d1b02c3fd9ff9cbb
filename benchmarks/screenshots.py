"""The manual's two pictures: python benchmarks/screenshots.py"""

import tempfile
from pathlib import Path

from browser import CHROMIUM, Visitor, serving
from playwright.sync_api import sync_playwright

DOCS = Path(__file__).parents[1] / "docs"


def photograph(visitor: Visitor, name: str) -> None:
    visitor.page.mouse.move(0, 0)
    visitor.page.wait_for_timeout(2000)
    visitor.page.screenshot(path=DOCS / f"{name}.png")


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder), "finefield.app", "serve") as server,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        visitor = Visitor(browser, server, (1600, 900), folded=True)
        visitor.open().settle("members")
        photograph(visitor, "maps")
        visitor.open(tab="Sweep", region="Colorado").press("Run sda")
        visitor.until("heat-scheme", "plot.renderers.at(-1).data_source.data.text.some(Boolean)")
        visitor.settle()
        photograph(visitor, "sweep")
