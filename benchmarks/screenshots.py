"""The manual's two pictures: python benchmarks/screenshots.py"""

import tempfile
from pathlib import Path

from browser import CHROMIUM, Visitor, serving
from playwright.sync_api import sync_playwright

DOCS = Path(__file__).parents[1] / "docs"

if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder), "finefield.app", "serve", "--warm") as server,
        sync_playwright() as playwright,
    ):
        visitor = Visitor(playwright.chromium.launch(executable_path=CHROMIUM), server, (1600, 900))
        for name, tab in {"maps": "Maps", "sweep": "Sweep"}.items():
            visitor.open(tab=tab).page.wait_for_timeout(1500)
            visitor.settle()
            visitor.page.screenshot(path=DOCS / f"{name}.png")
