"""`finefield serve` on a user's files, and opened to a room."""

import re
import socket

import numpy as np
import pandas as pd
import pyproj
import pytest
import rioxarray  # noqa: F401  # for .rio
import xarray as xr
from browser import serving
from playwright.sync_api import expect

from finefield.app.commands.own_files import open_source
from finefield.app.dashboard.runner import Runner
from finefield.app.dashboard.service import Service
from finefield.app.dashboard.state import State
from finefield.app.dashboard.views.export import snippet
from finefield.app.dashboard.views.status import worded
from finefield.errors import InputError, Option

UTM = "EPSG:32613"


@pytest.fixture(scope="module")
def folder(tmp_path_factory, sample, window):
    """Two days without a truth, on a projected terrain of 60 x 70 cells of 4 km."""
    folder = tmp_path_factory.mktemp("files")
    x, y = 250_000 + 4000.0 * np.arange(70), 4_420_000 - 4000.0 * np.arange(60)
    lon, lat = pyproj.Transformer.from_crs(UTM, 4326, always_xy=True).transform(*np.meshgrid(x, y))
    at = {"lon": xr.DataArray(lon, dims=("y", "x")), "lat": xr.DataArray(lat, dims=("y", "x"))}
    terrain = xr.DataArray(sample.terrain.interp(at).values, {"y": y, "x": x}, attrs={"units": "m"})
    terrain.rio.write_crs(UTM).rio.to_raster(folder / "dem.tif")
    xr.full_like(terrain, 10).assign_attrs(units="1").rio.write_crs(UTM).rio.to_raster(
        folder / "people.tif"
    )
    coarse = xr.concat([sample.coarse(day) for day in range(2)], "time")
    coarse.to_netcdf(folder / "coarse.nc")
    xr.full_like(coarse, 80).assign_attrs(units="%", standard_name="relative_humidity").to_netcdf(
        folder / "humid.nc"
    )
    places = {name: axis[5::10, 5::10].to_numpy().ravel() for name, axis in at.items()}
    points = {name: xr.DataArray(values) for name, values in places.items()}
    days = [
        pd.DataFrame(places | {"value": truth.interp(points).values, "time": truth.time.values})
        for truth in map(sample.truth, range(2))
    ]
    table = pd.concat(days).assign(name=[f"=<b>{n % 42}</b>" for n in range(84)])
    table.iloc[0, 2] = 85
    table.to_csv(folder / "stations.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def room(folder, chromium):
    files = {"coarse": "coarse.nc", "terrain": "dem.tif", "stations": "stations.csv"}
    files |= {"population": "people.tif", "humidity": "humid.nc"}
    flags = [f"--{flag}={folder / name}" for flag, name in files.items()]
    command = "finefield.app", "serve", "--room", "--station-units=degC", *flags
    with serving(folder, *command) as server:
        yield server


def test_without_a_truth_the_views_say_so_and_scores_leave_stations_out(arrive, room, folder):
    visitor = arrive(room).open(members=4)
    page = visitor.page
    expect(page.locator(".headline")).to_contain_text("4 members")
    expect(page.locator(".headline")).not_to_contain_text("RMSE")
    expect(page.locator(".stations")).to_contain_text("41 stations")
    expect(page.locator(".outliers")).to_contain_text("implausible value: =<b>0</b>")
    for said in ("coarse.nc", "dem.tif", "stations.csv", "degC"):
        expect(page.locator(".read-as")).to_contain_text(said)
    assert str(folder) not in page.locator(".read-as").inner_text()
    assert visitor.image("terrain").shape == (60, 70)
    visitor.page.mouse.move(
        *visitor.pixel("mean", *(visitor.column("mean", a, "stations")[20] for a in "xy"))
    )
    expect(page.get_by_text("=<b>21</b>")).to_be_visible()
    visitor.choose("layer", "Error")
    visitor.until("error", "plot.center.some(note => note.text?.includes('needs a truth'))")
    visitor.press("Scores and spectra")
    expect(page.locator(".scores tbody th")).to_have_count(8)
    expect(page.locator(".scores tbody th").last).to_have_text("bilinear")
    visitor.press("Sweep")
    expect(page.locator(".failure")).to_contain_text("from a truth")
    visitor.press("Export")
    expect(page.locator(".snippet")).to_contain_text("dem.tif")
    assert str(folder) not in page.locator(".snippet pre").inner_text()


def test_people_and_the_heat_index(arrive, room):
    visitor = arrive(room).open(tab="Hazard", members=4, threshold=27)
    area, people = (np.array(visitor.column(f"hazard-{n}", "Members")) for n in ("area", "people"))
    np.testing.assert_allclose(people / 10, area / 16, rtol=0.02)
    visitor.tick("heat_index")
    visitor.until("hazard-area", "plot.title.text.includes('heat index')")
    assert sum(visitor.column("hazard-area", "Members")) > 1.1 * area.sum() > 0


def test_an_upload_is_used_by_its_visitor_alone(arrive, room):
    visitor = arrive(room).open(members=2, stations="Uploaded")
    expect(visitor.page.locator(".stations")).to_have_text("No stations")
    table = b"My garden\nLon;Lat;Temp\n-106,5;39,0;60\n-106,0;38,5;70\n"
    visitor.control("upload", "input").set_input_files(
        {"name": "mine.csv", "mimeType": "text/csv", "buffer": table}
    )
    visitor.sees(".note-upload .problem", "“Units”")
    visitor.choose("upload-units", "degF")
    expect(visitor.page.locator(".stations")).to_contain_text("2 stations")
    assert visitor.column("mean", "value", "stations") == pytest.approx([15.56, 21.11], abs=0.01)
    other = arrive(room)
    other.page.goto(visitor.page.evaluate("location.href"))
    expect(other.page.locator(".stations")).to_have_text("No stations")


def test_a_message_names_the_control_that_answers_it(arrive, room):
    visitor = arrive(room).open(members=2, stations="Uploaded", day=1)
    page = visitor.page

    def upload(name, content, control="upload"):
        file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
        visitor.control(control, "input").set_input_files(file)

    expect(visitor.control("upload-date_order")).to_be_hidden()
    upload("mine.csv", b"lon,lat,date,tmax (degC)\n-106.5,39,01/10/2011,15\n")
    visitor.sees(".note-upload .problem", "“Date order”")
    visitor.choose("upload-date_order", "dmy")
    expect(page.locator(".stations")).to_have_text("1 station")
    expect(page.locator(".read-as")).to_contain_text("mine.csv")
    rows = pd.DataFrame({"lon": [-106.5, -106], "lat": [39, 38.5], "tmax (degF)": [59, 68]})
    upload("more.parquet", rows.to_parquet())
    expect(page.locator(".stations")).to_contain_text("2 stations")
    expect(page.locator(".read-as")).to_contain_text(re.compile("more.parquet.*degF"))
    upload("bare.csv", b"name,tmax (degC)\nGarden,15\n")
    visitor.sees(".note-upload .problem", "“Table of places”")
    expect(page.locator(".stations")).to_have_text("No stations")
    upload("places.csv", b"name,lon,lat\nGarden,-106.5,39\n", "upload-places")
    expect(page.locator(".stations")).to_have_text("1 station")
    visitor.control("upload-places", "button").click()
    expect(page.locator(".stations")).to_have_text("No stations")
    visitor.control("upload-at", "input").fill("-106.5 39")
    visitor.control("upload-at", "input").press("Enter")
    expect(page.locator(".stations")).to_have_text("1 station")


@pytest.mark.parametrize(
    ("option", "stations", "expected"),
    [
        (Option("guidance"), "Synthetic", "Set “Guidance strength λ”."),
        (Option("totals", "stations", "running"), "Uploaded", "Set “Totals” as running."),
        (Option("time_zone", "stations"), "Synthetic", "Only whoever starts the server"),
        (Option("units", "coarse"), "Uploaded", "the server can set “coarse units”."),
        (Option("statistic"), "Uploaded", "Only whoever starts the server"),
    ],
)
def test_an_option_is_worded_as_a_control_or_left_to_the_server(source, option, stations, expected):
    state = State(source)
    state.stations = stations
    assert expected in worded(InputError("Set ", option, "."), state)


def test_a_message_does_not_tell_visitors_the_servers_folders(folder):
    source = open_source(coarse=[folder / "coarse.nc"], terrain=[folder / "dem.tif"])
    error = InputError(f"Cannot read {folder / 'dem.tif'}.")
    assert worded(error, State(source)) == "Cannot read dem.tif."


def test_only_the_room_flag_opens_the_server_beyond_its_loopback_address(room, tmp_path):
    socket.create_connection(("127.0.0.2", room.port)).close()
    assert "The room can open http://" in room.log.read_text()
    with serving(tmp_path, "finefield.app", "serve") as closed, pytest.raises(ConnectionError):
        socket.create_connection(("127.0.0.2", closed.port))


def test_the_snippet_for_own_files_gives_what_downscale_gives(folder, model, monkeypatch):
    files = {"coarse": [folder / "coarse.nc"], "terrain": [folder / "dem.tif"]}
    source = open_source(**files, stations=folder / "stations.csv", station_units="degC")
    state = State(source)
    state.param.update(day=1, members=2)
    monkeypatch.chdir(folder)
    exec(snippet(source, state.request), names := {})
    shown = Service(source, Runner()).dataset(state.request)
    xr.testing.assert_equal(names["result"], shown)
    whole = model.run(source.data, state.request.settings, source.stations.rows)
    np.testing.assert_allclose(shown.ensemble, whole.ensemble[:, 1], atol=1e-4)


def test_a_finished_run_is_read_sparsely_until_zoomed(arrive, model, sample, tmp_path):
    result = model.downscale(sample.coarse(0), sample.terrain[::-1], method="bilinear")
    result.to_netcdf(tmp_path / "run.nc")
    field = result.posterior_mean.sortby("lat")
    with serving(tmp_path, "finefield.app", "serve", f"--result={tmp_path / 'run.nc'}") as server:
        visitor = arrive(server).open()
        np.testing.assert_allclose(visitor.image("result"), field[::2, ::2], atol=1e-4)
        expect(visitor.page.locator(".read-as")).to_contain_text(re.compile("Coarse.*Terrain"))
        visitor.open(zoom=[-90, 35, -86, 38], fahrenheit=True)
        image = visitor.image("result")
        (left,), (bottom,) = (visitor.column("result", axis) for axis in "xy")
        seen = field.sel(lon=slice(left, None), lat=slice(bottom, None))[
            : len(image), : image.shape[1]
        ]
        np.testing.assert_allclose(image, seen * 1.8 + 32, atol=1e-3)
        assert -91.5 < left < -90 and len(image) < 100
        visitor.page.close()
