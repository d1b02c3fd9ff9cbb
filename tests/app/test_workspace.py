"""A visitor's files give what the flags would, and leave nothing behind."""

import gc
import weakref

import pytest
import xarray as xr

from finefield.app.dashboard import workspace as module
from finefield.app.dashboard.own_reading import MODEL, read_form
from finefield.app.dashboard.runner import Runner, Ticket
from finefield.app.dashboard.state import State
from finefield.app.dashboard.views.export import snippet
from finefield.app.dashboard.views.facts import FactBox, facts_of
from finefield.app.dashboard.workspace import Workspace
from finefield.data.tables import Upload
from finefield.errors import InputError, Option
from finefield.variables import TEMPERATURE


@pytest.fixture
def workspace():
    yield (opened := Workspace(Runner()))
    if opened.folder.exists():
        opened.close()


@pytest.fixture
def answers(workspace, tmp_path, coarse, terrain, stations):
    coarse.to_netcdf(tmp_path / "coarse.nc")
    terrain.to_netcdf(tmp_path / "terrain.nc")
    stations.to_csv(tmp_path / "mine.csv", index=False)
    sent = {path.stem: Upload(path.name, path.read_bytes()) for path in tmp_path.iterdir()}
    grids = {Option(role): workspace.keep([sent[role]]) for role in ("coarse", "terrain")}
    table = {Option("stations"): sent["mine"], Option("units", "stations"): "degC"}
    return {MODEL: "temperature"} | grids | table


def test_the_snippet_gives_the_pages_members_and_closing_forgets_them(
    workspace, answers, tmp_path, monkeypatch
):
    (reading,) = read_form(workspace, answers, Ticket())
    assert "Used 100 of 100" in reading.summary and reading.service.store is None
    state = State(reading.service.source)
    state.members = 2
    code, shown = snippet(state.source, state.request), reading.service.dataset(state.request)
    monkeypatch.chdir(tmp_path)
    exec(code, names := {})
    xr.testing.assert_equal(names["result"].ensemble, shown.ensemble)
    assert str(workspace.folder) not in code + str(shown.attrs)

    inputs = weakref.ref(state.source.inputs)
    assert workspace.runner.cache
    del reading, state
    workspace.close()
    gc.collect()
    assert not workspace.runner.cache and not workspace.folder.exists() and inputs() is None


def test_each_fault_is_told_under_its_own_file(workspace, answers):
    answers[Option("terrain")] = workspace.keep([Upload("../../dem.nc", b"CDF\x01 cut")])
    answers[Option("variable", "coarse")] = "wind"
    (reading,) = read_form(workspace, answers, Ticket())
    assert list(reading.read_as) == ["stations"] and reading.service is None
    assert reading.errors["coarse"].options == [Option("variable", "coarse")]
    assert " of coarse.nc is wind" in str(reading.errors["coarse"])
    assert "dem.nc" in str(reading.errors["terrain"]) and "/" not in str(reading.errors["terrain"])


def test_a_projection_may_not_name_a_file():
    answers = {Option("crs", "terrain"): "+proj=longlat +nadgrids=./private.gsb"}
    with pytest.raises(InputError, match="EPSG"):
        FactBox("own", facts_of("terrain", TEMPERATURE), answers, print).given()


@pytest.mark.parametrize("limit", ["MOST_BYTES", "MOST_BYTES_IN_ALL"])
def test_uploads_cannot_fill_the_disk(workspace, monkeypatch, limit):
    monkeypatch.setattr(module, limit, 1500)
    workspace.keep([Upload("a.nc", bytes(1000))])
    with pytest.raises(InputError, match="upload"):
        workspace.keep([Upload("b.nc", bytes(1000))])
