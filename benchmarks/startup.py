"""From `finefield serve` to its first map, in Chromium: python benchmarks/startup.py

The browser opens the page as soon as the server listens. The floor is the import of torch, xarray
and Panel alone, which no start can avoid.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from browser import CHROMIUM, Visitor, serving
from playwright.sync_api import Browser, sync_playwright

RUNS = 3
DRAWN = """() => [...window.Bokeh?.documents[0]?.all_models ?? []].some(
    part => part.name == 'field' && part.data_source.data.image.length)"""


def floor() -> float:
    started = time.monotonic()
    subprocess.run([sys.executable, "-c", "import torch, xarray, panel"], check=True)
    return time.monotonic() - started


def start(browser: Browser) -> list[tuple[float, float]]:
    """Seconds on the clock and of the server's CPU, until it listens and until the first map."""
    started = time.monotonic()
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder), "finefield.app", "serve") as server,
    ):

        def spent() -> tuple[float, float]:
            return time.monotonic() - started, sum(psutil.Process(server.pid).cpu_times()[:2])

        listening, page = spent(), Visitor(browser, server).open(wait=False).page
        page.wait_for_function(DRAWN, polling=50)
        drawn = spent()
        page.close()
    return [listening, drawn]


def main() -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        runs = [start(browser) for _ in range(RUNS)]
    least = statistics.median(floor() for _ in range(RUNS))
    print(f"{'':12} clock  server's CPU  over the floor of {least:.1f} s")
    for name, times in zip(("listening", "first map"), zip(*runs, strict=True), strict=True):
        clock, cpu = map(statistics.median, zip(*times, strict=True))
        print(f"{name:12}{clock:4.1f} s  {cpu:10.1f} s  {clock / least:14.1f}")


if __name__ == "__main__":
    main()
