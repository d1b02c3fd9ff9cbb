"""A visitor opens their own files in the page, and the launcher fetches some."""

import contextlib
import re
import socket
import socketserver
import threading
import time

import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
from archives import build_dem, build_era5, build_ghcn, mirroring
from browser import PATIENCE, PHONE, Server, serving
from playwright.sync_api import expect

PREFIX = b"/user/me/proxy/5006"  # as under JupyterHub
TABLE = "name,lon,lat,tmax (degC)\nAlder,-122.5,47.5,15\nBirch,-122.0,47.0,{}\n"


class Relay(socketserver.BaseRequestHandler):
    """A proxy on another port, which takes its prefix off each request and passes on no other."""

    def handle(self):
        def answer():
            with contextlib.suppress(OSError):
                while data := inner.recv(1 << 16):
                    self.request.sendall(data)

        with socket.create_connection(("127.0.0.1", self.server.target)) as inner:
            threading.Thread(target=answer, daemon=True).start()
            with contextlib.suppress(OSError):
                while data := self.request.recv(1 << 16):
                    if data.startswith(b"GET ") and not data[4:].startswith(PREFIX):
                        return
                    inner.sendall(data.replace(b"GET " + PREFIX, b"GET "))


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    root = tmp_path_factory.mktemp("archives")
    for build in (build_era5, build_dem, build_ghcn):
        build(root)
    with mirroring(root) as server:
        yield server


@pytest.fixture(scope="module")
def relay():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        server.url = f"http://localhost:{server.server_address[1]}{PREFIX.decode()}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def launched(tmp_path_factory, chromium, mirror, relay):
    """`finefield serve` without files. Its temporary files go in `tmp`, beside its log."""
    folder = tmp_path_factory.mktemp("launched")
    (folder / "tmp").mkdir()
    flags = f"--mirror=http://127.0.0.1:{mirror.server_port}", f"--url={relay.url}"
    with pytest.MonkeyPatch.context() as patch, contextlib.ExitStack() as stack:
        patch.setenv("TMPDIR", str(folder / "tmp"))
        patch.setenv("no_proxy", "*")
        server = stack.enter_context(serving(folder, "finefield.app", "serve", *flags))
        patch.undo()
        relay.target = server.port
        yield server


@pytest.fixture
def cornwall(shared, tmp_path):
    """ERA5, the DEM, and 40 cells of the 1 km maxima on three days, as a British table has them."""
    folder, rows = shared / "cornwall-2018-05", []
    with rasterio.open(folder / "tasmax1km.tif") as file, rasterio.open(folder / "dtmm.tif") as dem:
        land = np.argwhere(dem.read(1, masked=True).filled(0) > 0)
        x, y = dem.xy(*land[np.random.default_rng(0).permutation(len(land))[:40]].T)
        lon, lat = pyproj.Transformer.from_crs(dem.crs, 4326, always_xy=True).transform(x, y)
        maxima = np.array(list(file.sample(zip(x, y, strict=True))))
    for day in range(3):
        cells = {"name": [f"Cell {n}" for n in range(40)], "lon": lon, "lat": lat}
        rows.append(pd.DataFrame(cells).assign(date=f"0{day + 1}/05/2018", tmax=maxima[:, day]))
    pd.concat(rows).to_csv(tmp_path / "cells.csv", index=False)
    era5 = folder / "data_stream-oper_stepType-instant.nc"
    return {"coarse": era5, "terrain": folder / "dtmm.tif", "stations": tmp_path / "cells.csv"}


def drop(visitor, control, path):
    visitor.control(control, "input[type=file]").set_input_files(path)


def uploads(server):
    return [path for path in (server.log.parent / "tmp").rglob("*") if path.is_file()]


def test_cornwall_reaches_a_map_in_nine_actions_and_stays_private(arrive, launched, cornwall):
    visitor = arrive(launched, folded=True).open()
    page = visitor.page
    visitor.press("Open your data")  # 1
    for role, path in cornwall.items():  # 2 to 4
        drop(visitor, f"own-{role}", path)
    visitor.sees(".note-coarse .read", re.compile("t2m.*in K"))
    visitor.sees(".note-terrain .problem", re.compile(r"^\w+ in dtmm.tif has no units"))
    visitor.sees(".note-stations .problem", "“Units”")
    expect(page.locator("#view select:visible, #view input[type=text]:visible")).to_have_count(2)
    visitor.choose("own-terrain-units", "m")  # 5
    visitor.choose("own-stations-units", "degC")  # 6
    visitor.sees(".note-stations .problem", "“Date order”")
    visitor.choose("own-stations-date_order", "dmy")  # 7
    visitor.sees(".note-all .problem", "“Reduce to daily”")
    expect(page.get_by_role("button", name="Show the maps")).to_be_disabled()
    visitor.choose("own-daily", "maximum")  # 8
    visitor.sees(".note-all .ready", "31 dates")
    visitor.press("Show the maps")  # 9
    visitor.settle("2018-05-01")
    visitor.sees(".read-as", re.compile("stepType-instant.nc.*dtmm.tif.*cells.csv"))
    readings = pd.read_csv(cornwall["stations"])["tmax"][:40].dropna()
    assert visitor.column("mean", "value", "stations") == pytest.approx(list(readings), abs=1e-3)
    assert np.nanmean(visitor.image("mean")) == pytest.approx(readings.mean(), abs=0.3)

    stranger = arrive(launched, touch=True, size=PHONE)  # another browser, with the same address
    stranger.page.goto(page.url)
    stranger.sees(".complaint", "only in the browser that sent them")
    stranger.settle("2011")
    assert uploads(launched) and "cells.csv" not in launched.log.read_text()
    page.close()
    deadline = time.monotonic() + PATIENCE / 1000
    while uploads(launched):
        assert time.monotonic() < deadline
        time.sleep(0.5)


def test_a_table_is_corrected_under_its_name_and_a_refused_one_ends_the_last(small, tmp_path):
    visitor, path = small(stations="Uploaded", members=2), tmp_path / "mine.csv"
    path.write_text(TABLE.format(85) + "Far,-100,40,20\n")
    drop(visitor, "upload", path)
    visitor.sees(".outliers", re.compile("implausible value: Birch.*outside the region: Far"))
    path.write_text(TABLE.format(16))
    drop(visitor, "upload", path)
    visitor.sees(".stations", "2 stations")
    expect(visitor.page.locator(".outliers")).to_be_hidden()

    (large := tmp_path / "large.csv").write_bytes(bytes(20 << 20))
    drop(visitor, "upload", large)
    visitor.sees(".control-upload .refusal", "large.csv has 20.0 MiB, and the limit is 16 MiB")
    visitor.sees(".stations", "No stations")
    # In several pieces, the last of which has the readings.
    large.write_text(TABLE.format(16).replace("Alder", ("#" + " " * 999 + "\n") * 5000 + "Alder"))
    drop(visitor, "upload", large)
    visitor.sees(".stations", "2 stations")
    path.write_text("<b>lon</b>,lat\n1,2\n")
    drop(visitor, "upload", path)
    visitor.sees(".note-upload .problem", "<b>lon</b>")
    visitor.sees(".stations", "No stations")


def test_a_row_and_its_dot_select_each_other(small, tmp_path):
    visitor = small(stations="Uploaded", members=2, tab="Stations")
    (path := tmp_path / "mine.csv").write_text(TABLE.format(16) + "<b>Far</b>,-100,40,20\n")
    drop(visitor, "upload", path)
    rows = visitor.page.locator(".station-table tbody tr")
    visitor.sees(rows.first, re.compile("<b>Far</b>20.00outside the region"))
    visitor.sees(rows.nth(1), re.compile(r"Alder15.00\d+\.\d\d-?\d\.\d\d1.00"))
    rows.nth(2).click()
    visitor.until("stations-map", "Math.abs(data.x[0] + 122) < 0.03", "marks")
    visitor.click("stations-map", -122.5, 47.5)
    visitor.sees(".station-table .selected", "Alder")
    visitor.until("stations-map", "Math.abs(data.x[0] + 122.5) < 0.03", "marks")


def test_only_the_launcher_can_fetch_or_name_a_file(arrive, launched, server, tmp_path):
    guess = f"{launched.url}/launch?token=guess"
    for where in (launched, server):
        visitor = arrive(where, touch=True, size=PHONE)
        cookie = {"name": f"finefield-launcher-{where.port}", "value": "", "url": where.url}
        visitor.page.context.add_cookies([cookie])
        visitor.open(tab="Your data").sees(visitor.control("own-open"))
        expect(visitor.page.locator(".control-fetch, .control-own-terrain-path")).to_have_count(0)
    assert visitor.page.request.get(guess).status == 403
    assert visitor.page.request.get(f"{server.url}/launch?token=").status == 404
    (path := tmp_path / "dem.vrt").write_text("<VRTDataset></VRTDataset>")
    visitor.press("Precipitation")
    drop(visitor, "own-terrain", path)
    visitor.sees(".note-terrain .problem", "refers to other files")


def test_the_launcher_fetches_from_behind_a_proxy(arrive, launched, relay, mirror):
    class Proxied(Server):
        url = relay.url

    visitor = arrive(Proxied(**vars(launched)), size=(1366, 1100))
    page, gate = visitor.page, threading.Event()
    page.goto(re.search(rf"{relay.url}/launch\S+", launched.log.read_text())[0])
    expect(page).to_have_url(f"{relay.url}/app")
    visitor.press("Open your data")
    page.mouse.move(*visitor.pixel("world", -20, 60))
    page.mouse.down()
    page.mouse.move(*visitor.pixel("world", 20, 40), steps=3)
    page.mouse.up()
    box = visitor.control("fetch-box", "input")
    expect(box).not_to_have_value("")
    assert list(map(float, box.input_value().split())) == pytest.approx([-20, 40, 20, 60], abs=1)
    for name, text in (
        ("box", "-0.5 49.5 0.5 50.5"),
        ("start", "2020-01-01"),
        ("end", "2020-01-02"),
    ):
        visitor.control(f"fetch-{name}", "input").fill(text)
        visitor.control(f"fetch-{name}", "input").blur()

    mirror.fault = lambda key, attempt: gate.wait() and None
    visitor.press("Fetch")
    visitor.sees(".note-fetch progress")
    visitor.press("Cancel")
    visitor.sees(".note-fetch", "Cancelled")
    gate.set()
    page.wait_for_timeout(3000)
    assert mirror.asked and not [key for key in mirror.asked if "era5" not in key]

    visitor.press("Fetch")
    visitor.sees(".note-stations .read", "ghcn-tmax.csv")
    visitor.sees(".note-all .ready", "2020-01-01 to 2020-01-02")
    visitor.press("Show the maps")
    visitor.settle("2020-01-01")
    assert visitor.image("mean").shape == (120, 120)
    visitor.tab("Stations")
    visitor.sees(".station-table tbody tr", "UKM000000017.20")
