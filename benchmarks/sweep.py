"""From "Run sda" to a full map of Colorado in Chromium, with nothing cached:
python benchmarks/sweep.py [SCREENSHOT]

The browser shares the cores with the server.
"""

import sys
import tempfile
import time
from pathlib import Path

import psutil
from browser import CHROMIUM, Visitor, serving
from playwright.sync_api import sync_playwright

TARGET = 30  # seconds
IS_FULL = "plot.renderers.at(-1).data_source.data.text.filter(Boolean).length == 48"

if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder), "finefield.app", "serve") as server,
        sync_playwright() as playwright,
    ):
        visitor = Visitor(playwright.chromium.launch(executable_path=CHROMIUM), server)
        visitor.open(tab="Sweep", region="Colorado").until("heat-reference", IS_FULL)
        process = psutil.Process(server.pid)
        started, used = time.perf_counter(), sum(process.cpu_times()[:2])
        visitor.press("Run sda")
        visitor.until("heat-scheme", IS_FULL)
        seconds, used = time.perf_counter() - started, sum(process.cpu_times()[:2]) - used
        if sys.argv[1:]:
            visitor.page.screenshot(path=sys.argv[1])
    print(f"{seconds:.1f} s, against a target of {TARGET}; the server used {used:.1f} s of CPU.")
    sys.exit(int(seconds > TARGET))
