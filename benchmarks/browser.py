"""A server and a page in Chromium, as the dashboard's tests and benchmarks drive them."""

import contextlib
import io
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np
from PIL import Image
from playwright.sync_api import Browser, Locator, expect

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
PATIENCE = 1000 * int(os.environ.get("PATIENCE", "120"))  # ms
LAG = int(os.environ.get("LAG", "0"))  # ms
# Holds each message from the server, whose first frame is a header, back by `lag`. The server
# answers in order, so `roundTrip` ends once the answers to all earlier messages have been applied.
LINK = """window.WebSocket = class extends WebSocket {
    set onmessage(take) {
        window.socket = this
        let queue = Promise.resolve(), answered
        window.roundTrip = () => new Promise(resolve => {
            answered = resolve
            for (const part of [{msgid: 'trip', msgtype: 'SERVER-INFO-REQ'}, {}, {}])
                this.send(JSON.stringify(part))
        })
        super.onmessage = frame => queue = queue.then(async () => {
            if (window.lag && /"msgtype"/.test(frame.data))
                await new Promise(resolve => setTimeout(resolve, window.lag))
            take(frame)
            if (/SERVER-INFO-REPLY/.test(frame.data)) answered()
        })
    }
}"""
# Bokeh keeps a replaced plot for a while, so the newest of that name is the one on show.
MODEL = "(name => [...Bokeh.documents[0]?.all_models ?? []].findLast(m => m.name == name))"
DATA = f"""((plot, part) =>
    {MODEL}(plot)?.renderers.find(r => !part || r.name == part).data_source.data)"""
UNFOLD = """addEventListener('DOMContentLoaded', () =>
    document.querySelectorAll('aside details').forEach(fold => fold.open = true))"""
# Why an element cannot be read in full, if it cannot. What is clipped is not hit by a pointer.
HINDRANCE = """element => {
    if (!element.isConnected) return 'has been replaced'
    const lineage = node =>
        node ? [node, ...lineage(node.parentElement ?? node.parentNode.host)] : []
    const scrolls = node => /auto|scroll/.test(getComputedStyle(node).overflowY)
    for (const parent of lineage(element).slice(1).filter(scrolls)) {
        const own = element.getBoundingClientRect(), frame = parent.getBoundingClientRect()
        parent.scrollTop += Math.min(own.top - frame.top, Math.max(own.bottom - frame.bottom, 0))
    }
    if (!element.checkVisibility({opacityProperty: true, visibilityProperty: true}))
        return 'is hidden'
    const clips = getComputedStyle(element).overflowX != 'visible'
    if (clips && element.scrollWidth > element.clientWidth + 1) return 'is cut short'
    for (const box of element.getClientRects()) {
        const dx = Math.min(4, box.width / 2), dy = Math.min(4, box.height / 2)
        for (const x of [box.left + dx, box.left + box.width / 2, box.right - dx])
            for (const y of [box.top + dy, box.top + box.height / 2, box.bottom - dy]) {
                let hit = document.elementFromPoint(x, y), inner
                while ((inner = hit?.shadowRoot?.elementFromPoint(x, y)) && inner != hit)
                    hit = inner
                if (!hit) return `is off the screen at ${x}, ${y}`
                if (!lineage(hit).includes(element))
                    return `is clipped or covered at ${x}, ${y}, by ${hit.tagName} ${hit.className}`
            }
    }
}"""
TOUCH = {"has_touch": True, "is_mobile": True}  # for the context of a phone or a tablet
PHONE, TABLET = (390, 844), (768, 1024)
# What Panel logs when a tab closes while a message is on its way to it.
CLOSED_TAB = re.compile(
    r"exception=WebSocketClosedError.*?websocket.WebSocketClosedError\n"
    r"|WARNING: \S+ - Failed sending message as connection was closed",
    re.S,
)
expect.set_options(timeout=PATIENCE)
# `serving` kills its server, which then cannot free the semaphore that joblib holds.
KILLED = re.compile(r".*resource_tracker: There appear to be 1 leaked semaphore.*loky.*")


@dataclass(frozen=True)
class Server:
    port: int
    log: Path
    pid: int

    @property
    def url(self) -> str:
        return f"http://localhost:{self.port}"

    @property
    def faults(self) -> str:
        text = KILLED.sub("", CLOSED_TAB.sub("", self.log.read_text()))
        return text if re.search("Traceback|ERROR|Error|Warning|WARNING", text) else ""


@contextlib.contextmanager
def serving(
    folder: Path, *command: str, python: str | Path = sys.executable, port: int = 0
) -> Iterator[Server]:
    """`command` follows `python -m`. The log and the cache of results go in `folder`."""
    with socket.create_server(("127.0.0.1", port)) as probe:
        port = probe.getsockname()[1]
    log, environment = folder / "server.log", os.environ | {"XDG_CACHE_HOME": str(folder)}
    arguments = [python, "-m", *command, "--port", str(port)]
    with log.open("w") as output:
        process = subprocess.Popen(arguments, env=environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 2 * PATIENCE / 1000
        while "Starting Bokeh server with process id" not in log.read_text():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(log.read_text())
            time.sleep(0.2)
        yield Server(port, log, process.pid)
    finally:
        process.kill()
        process.wait()


class Visitor:
    """One tab. `faults` gathers script errors, and requests that leave the server.

    The sidebar's folds are opened, so that any control can be used, unless `folded`.
    """

    def __init__(
        self,
        browser: Browser | Any,
        server: Server,
        size: tuple[int, int] = (1366, 768),
        folded: bool = False,
    ) -> None:
        self.page, self.server, self.faults = browser.new_page(), server, []
        page, own = self.page, (server.url, "data:", "blob:")
        self.resize(*size)
        page.set_default_timeout(PATIENCE)
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on("console", lambda note: note.type == "error" and self.faults.append(note.text))
        page.on("request", lambda r: r.url.startswith(own) or self.faults.append(r.url))
        page.add_init_script(f"window.lag = {LAG}; {LINK}; {'' if folded else UNFOLD}")

    def resize(self, width: int, height: int) -> None:
        self.page.set_viewport_size({"width": width, "height": height})

    def open(self, wait: bool = True, **choices: Any) -> Visitor:
        query = {k: v if isinstance(v, str) else json.dumps(v) for k, v in choices.items()}
        self.page.goto(f"{self.server.url}/app?{urlencode(query)}")
        if wait:
            self.settle()
        return self

    def settle(self, headline: str | re.Pattern = "") -> None:
        expect(self.page.locator(".headline")).to_contain_text(headline)
        expect(self.page.locator(".activity")).to_have_text(re.compile("Ready|Not run"))

    def control(self, name: str, inner: str = "") -> Locator:
        found = self.page.locator(f".control-{name}").filter(visible=True)
        return (found.locator(inner) if inner else found).first

    def tab(self, name: str) -> None:
        """By its button, or on a narrow screen from the menu."""
        if self.control("tab-menu").count():
            self.choose("tab-menu", name)
        else:
            self.control("tab").get_by_role("button", name=name, exact=True).click()
        shown = "name => (new URLSearchParams(location.search).get('tab') ?? 'Maps') == name"
        self.page.wait_for_function(shown, arg=name)

    def sees(self, target: Locator | str, text: str | re.Pattern = "") -> None:
        """Assert that an element has this text, and can be read: neither covered nor clipped.

        As a user could, this scrolls to it, but only up and down, and only what has a scroll bar.
        """
        found = self.page.locator(target) if isinstance(target, str) else target
        expect(found := found.filter(visible=True).first).to_contain_text(text)
        deadline = time.monotonic() + PATIENCE / 10_000  # the layout may still be settling
        while hindrance := self.hindrance(found):
            assert time.monotonic() < deadline, f"{target} {hindrance}"
            self.page.wait_for_timeout(200)

    def hindrance(self, target: Locator) -> str:
        """Why an element cannot be read in full; empty if it can."""
        return target.evaluate(HINDRANCE) or ""

    def screenshot(self, **options: Any) -> Image.Image:
        return Image.open(io.BytesIO(self.page.screenshot(**options)))

    def slide(self, name: str, key: str) -> None:
        self.control(name, ".noUi-handle").press(key)

    def choose(self, name: str, label: str) -> None:
        self.control(name, "select").select_option(label=label)

    def press(self, label: str) -> None:
        self.page.get_by_role("button", name=label, exact=True).click()

    def tick(self, name: str) -> None:
        self.control(name, "input").click()

    def read(self, plot: str, path: str) -> Any:
        return self.page.evaluate(f"{MODEL}('{plot}').{path}")

    def until(self, plot: str, condition: str, part: str = "") -> None:
        """`condition` is JavaScript on `plot` and on `data`, that of one of its renderers."""
        given = f"const plot = {MODEL}('{plot}'), data = {DATA}('{plot}', '{part}')"
        self.page.wait_for_function(f"() => {{ {given}; return plot && ({condition}) }}")

    def column(self, plot: str, name: str, part: str = "") -> list:
        """Once it has values."""
        self.until(plot, f"data['{name}'].length", part)
        return self.page.evaluate(f"[...{DATA}('{plot}', '{part}')['{name}']]")

    def image(self, plot: str, place: int = 0, part: str = "field") -> np.ndarray:
        """As the browser holds it."""
        self.until(plot, f"data.image.length > {place}", part)
        image = f"{DATA}('{plot}', '{part}').image[{place}]"
        shape, values = self.page.evaluate(f"[{image}.shape, JSON.stringify([...{image}])]")
        return np.array(json.loads(values), float).reshape(shape)

    def pixel(self, plot: str, x: float, y: float) -> tuple[float, float]:
        """Where a point of a plot is on the screen."""
        self.until(plot, "Bokeh.index.find_one(plot)?.frame.bbox.width > 0")
        self.page.evaluate("roundTrip()")  # the server fits a map's ranges to its frame
        return self.page.evaluate(f"""() => {{
            const view = Bokeh.index.find_one({MODEL}('{plot}'))
            const box = view.el.getBoundingClientRect(), {{x_scale, y_scale}} = view.frame
            return [box.x + x_scale.compute({x}), box.y + y_scale.compute({y})]
        }}""")

    def click(self, plot: str, x: float, y: float) -> None:
        self.page.mouse.click(*self.pixel(plot, x, y))

    def tap(self, plot: str, x: float, y: float) -> None:
        """This needs a context made with `TOUCH`."""
        self.page.touchscreen.tap(*self.pixel(plot, x, y))
