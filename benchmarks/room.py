"""A room of 25 browser tabs on one server: python benchmarks/room.py

It fails if a tab has an error or sees another's stations, if shared work is repeated, if a long
`sda` run holds the others up, or if the server's memory keeps growing.
"""

import itertools
import re
import sys
import tempfile
import time
from pathlib import Path

import psutil
from browser import CHROMIUM, Server, Visitor, serving
from playwright.sync_api import expect, sync_playwright

TABS, CHANGES = 25, 200
RELEASE_TIME = 60  # seconds; Bokeh drops a closed tab's session within 17 + 15


def memory(server: Server) -> float:
    return psutil.Process(server.pid).memory_info().rss / 2**20


def count(server: Server, pattern: str) -> int:
    return len(re.findall(pattern, server.log.read_text()))


def fill(context: object, server: Server, **choices: object) -> list[Visitor]:
    visitors = [Visitor(context, server).open(wait=False, **choices) for _ in range(TABS)]
    for visitor in visitors:
        visitor.settle("8 members")
    return visitors


def empty(visitors: list[Visitor], server: Server) -> float:
    for visitor in visitors:
        visitor.page.close()
    time.sleep(RELEASE_TIME)
    return memory(server)


def new_density(visitor: Visitor, stations: int) -> float:
    start = time.perf_counter()
    visitor.slide("density", "ArrowLeft")
    expect(visitor.page.locator(".stations")).to_contain_text(f"{stations} stations")
    visitor.settle("8 members")
    return time.perf_counter() - start


def change(visitor: Visitor) -> list[float]:
    """Each change is to a state that was never computed. Returns the memory after every 50."""
    sizes = []
    keys = itertools.cycle(["ArrowRight"] * 25 + ["ArrowLeft"] * 25)
    for number in range(1, CHANGES + 1):
        before = visitor.page.evaluate("location.search")
        if number % 25:
            visitor.slide("obs_error", next(keys))
        else:
            next(keys)
            visitor.slide("guidance", "Home" if number == 150 else "ArrowRight")
        visitor.page.wait_for_function("before => location.search != before", arg=before)
        visitor.settle()
        sizes += [memory(visitor.server)] * (number % 50 == 0)
    return sizes


def main() -> int:
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(Path(folder), "finefield.app", "serve") as server,
        sync_playwright() as playwright,
    ):
        context = playwright.chromium.launch(executable_path=CHROMIUM).new_context()
        started = memory(server)
        visitors = fill(context, server, day=1, click="add")
        computed, full = count(server, "Computed kalman-sda for 2011-10-01"), memory(server)
        first, slow, *others = visitors
        first.click("mean", -108, 38)
        expect(first.page.locator(".stations")).to_contain_text("656 stations")
        first.settle()
        leaks = sum(len(visitor.column("mean", "x", "stations")) != 655 for visitor in others)

        alone = new_density(others[0], 328)
        slow.slide("members", "End")
        slow.settle("32 members")
        slow.choose("method", "sda")
        expect(slow.page.locator(".activity progress")).to_be_visible()
        beside = new_density(others[0], 131)
        expect(slow.page.locator(".activity progress")).to_be_visible()
        others[1].open(wait=False, method="sda", day=2)
        expect(others[1].page.locator(".activity")).to_contain_text("number 1 in the queue")

        faults = [fault for visitor in visitors for fault in visitor.faults]
        emptied = [empty(visitors, server), empty(fill(context, server, day=1), server)]
        visitor = Visitor(context, server).open(members=2)
        sizes = change(visitor)
        faults += [*visitor.faults, *filter(None, [server.faults])]

    checks = {
        f"Faults: {faults or 'none'}": not faults,
        f"Times that the room's one request was computed: {computed}": computed == 1,
        f"Tabs that saw another's station: {leaks}": not leaks,
        f"A new density: {alone:.1f} s alone, {beside:.1f} s beside sda": beside < 4 * alone,
        f"MiB at the start {started:.0f}, with {TABS} tabs {full:.0f}, after they closed "
        f"{emptied[0]:.0f}, after {TABS} more {emptied[1]:.0f}": emptied[1] - emptied[0]
        < (full - started) / 2,
        f"MiB after every 50 changes: {[round(size) for size in sizes]}": sizes[-1]
        < 1.1 * sizes[1],
    }
    for line, passed in checks.items():
        print("ok    " if passed else "FAILED", line)
    return int(not all(checks.values()))


if __name__ == "__main__":
    sys.exit(main())
