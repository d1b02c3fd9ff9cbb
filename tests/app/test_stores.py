"""`finefield downscale --out run.zarr`, on real Dask clusters that listen on loopback."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import dask
import distributed
import numpy as np
import pandas as pd
import psutil
import pytest
import torch
import xarray as xr

import finefield
from finefield.app.cli import main
from finefield.app.dashboard.stored_run import StoredRun
from finefield.core.checkpoint import save_checkpoint
from finefield.data.stored import open_result
from finefield.errors import InputError
from finefield.runs.cluster import LOOPBACK, NO_PAGES
from finefield.runs.store import Store

FLAGS = "--coarse coarse.nc --terrain terrain.nc --stations stations.csv --station-units degC"
COMMAND = ["downscale", *FLAGS.split(), "--members=2", "--tile=48"]


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return found


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """As on a local cluster's workers: more would change the order of sums, and the last bits."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture(scope="module")
def scheduler():
    """Its worker is a thread of this process, which starts at once."""
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": f"{LOOPBACK}:0"}}
    small = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "memory_limit": 0}
    with (
        dask.config.set(NO_PAGES),
        distributed.LocalCluster(host=LOOPBACK, protocol="tcp", **small, **quiet) as cluster,
    ):
        yield f"--scheduler={cluster.scheduler_address}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory, sample, scheduler):
    """Four dates in three chunks, and their undisturbed run.

    Latitudes descend, and longitudes wrap at Greenwich inside a chunk, which two tiles then share.
    """

    def moved(field):
        return field.assign_coords(lon=(field.lon + 107.4) % 360).sortby("lon")

    window = slice(320, 352), slice(384, 496)
    truth = xr.concat([sample.truth(day)[window] for day in range(4)], "time")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("stores"))
        moved(truth.coarsen(lat=16, lon=16).mean(keep_attrs=True)).to_netcdf("coarse.nc")
        moved(sample.terrain[window])[::-1].to_netcdf("terrain.nc")
        table = moved(truth).to_dataframe("value").reset_index().sample(60, random_state=0)
        table.assign(value=[85, *table["value"][1:]]).to_csv("stations.csv", index=False)
        assert main([*COMMAND, "--out=whole.zarr", scheduler]) == 0
    return folder


@pytest.fixture
def here(folder, tmp_path, monkeypatch):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def contents(store):
    files = filter(Path.is_file, Path(store).rglob("*"))
    return {file.relative_to(store): file.read_bytes() for file in files}


def test_a_store_holds_what_a_netcdf_file_does(here):
    assert main([*COMMAND, "--out=out.nc"]) == 0
    store = open_result("whole.zarr")
    assert store["ensemble"].encoding["chunks"] == (1, 1, 32, 48)
    assert store["ensemble"].notnull().all()
    del store.attrs["finefield_run"]
    file = open_result("out.nc")
    for name in ("ensemble", "posterior_mean", "lapse_rate", "spread"):
        stated = store[name].attrs.pop("precision")
        limits = {"rtol": 2**-8} if "0.39%" in stated else {"rtol": 0, "atol": 2**-8}
        np.testing.assert_allclose(store[name], file[name], **limits)
        store[name].values = file[name].values
    xr.testing.assert_identical(store, file)
    members = sum(map(len, contents("whole.zarr/ensemble").values()))
    assert members < 0.45 * file["ensemble"].nbytes


def test_killing_a_worker_and_then_the_command_ends_in_the_same_store(here, scheduler):
    line = [sys.executable, "-m", "finefield.app", *COMMAND, "--out=run.zarr", "--workers=1"]
    store, command = Store(Path("run.zarr")), psutil.Popen(line, stderr=subprocess.DEVNULL)

    def written():
        assert command.poll() is None
        return {file: file.stat().st_mtime_ns for file in store.path.glob("spread/*/*/[0-9]")}

    try:
        wait_for(written)
        family = [command, *command.children(recursive=True)]
        worker = max(family[1:], key=lambda member: member.memory_info().rss)
        worker.suspend()  # or the run might end during these checks
        try:
            sockets = [
                s for member in family for s in member.net_connections() if s.status == "LISTEN"
            ]
            assert {socket.laddr.ip for socket in sockets} == {LOOPBACK}
            assert main([*COMMAND, "--out=run.zarr", scheduler]) == 2, "Two wrote one store."
        finally:
            worker.kill()
        count = len(written())
        wait_for(lambda: len(written()) > count + 1 and store.has(0))  # by a new worker
        done = {file: stamp for file, stamp in written().items() if file.parts[2] == "0"}
        family = command.children(recursive=True)
    finally:
        command.kill()
        command.wait()
    wait_for(lambda: not any(p.is_running() and p.status() != "zombie" for p in family))

    assert "unfinished" in xr.open_zarr("run.zarr").attrs
    for opening in (open_result, finefield.open_field):
        with pytest.raises(finefield.InputError, match="is unfinished"):
            opening("run.zarr")
    assert main([*COMMAND, "--out=run.zarr", scheduler]) == 0
    assert [file.stat().st_mtime_ns for file in done] == list(done.values())
    assert contents("run.zarr") == contents("whole.zarr")


def other_weights():
    model = finefield.load_model().model
    model.denoiser.head.bias += 1
    save_checkpoint(model, Path("other.safetensors"))


@pytest.mark.parametrize(
    ("flags", "change", "cause"),
    [
        ("--seed=1", None, "seed"),
        ("--coarse-units=K", None, "coarse"),
        ("", lambda: os.utime("terrain.nc"), "terrain"),
        ("", lambda: pd.read_csv("stations.csv")[1:].to_csv("stations.csv"), "table of stations"),
        ("--model=other.safetensors", other_weights, "model"),
    ],
)
def test_a_rerun_with_anything_else_is_refused(here, capsys, flags, change, cause):
    before = contents("whole.zarr")
    if change:
        change()
    assert main([*COMMAND, "--out=whole.zarr", *flags.split()]) == 2
    assert f"made with another {cause}." in capsys.readouterr().err
    assert contents("whole.zarr") == before


def test_a_finished_store_is_left_as_it_is_unless_overwriting_is_asked_for(
    here, scheduler, windows_rules
):
    before = contents("whole.zarr")
    assert main([*COMMAND, "--out=whole.zarr"]) == 0
    assert contents("whole.zarr") == before
    bare = ["downscale", *FLAGS.split()[:4], "--method=bilinear", "--out=whole.zarr", scheduler]
    served = StoredRun(Path("whole.zarr"))
    assert main([*bare, "--overwrite"]) == 0
    with pytest.raises(InputError, match="has been overwritten"), served.unchanged():
        pass
    result = open_result("whole.zarr")
    assert (result.sizes["member"], "observation_fate" in result) == (1, False)
    coarse, terrain = (
        finefield.open_field("coarse.nc"),
        finefield.open_field("terrain.nc", "height"),
    )
    expected = finefield.load_model().downscale(coarse, terrain, method="bilinear")
    np.testing.assert_allclose(result.posterior_mean, expected.posterior_mean, 0, 2**-8)


def test_a_folder_that_is_not_a_run_is_never_overwritten(here, capsys):
    xr.Dataset({"precious": 1}).to_zarr("mine.zarr", zarr_format=2)
    assert main([*COMMAND, "--out=mine.zarr", "--overwrite"]) == 2
    assert "is not a Finefield run" in capsys.readouterr().err
    assert xr.open_zarr("mine.zarr")["precious"] == 1


def test_a_run_that_is_an_input_is_never_overwritten(here, capsys):
    again = ["--coarse=whole.zarr", "--variable=posterior_mean", "--out=whole.zarr", "--overwrite"]
    assert main([*COMMAND, *again]) == 2
    assert "holds an input" in capsys.readouterr().err
    assert open_result("whole.zarr")["ensemble"].notnull().all()


def test_bad_input_that_a_worker_finds_gives_its_message(here, scheduler, capsys):
    assert main([*COMMAND, "--out=run.zarr", "--coarse-units=K", scheduler]) == 2
    assert "if its units are 'K'" in capsys.readouterr().err


def test_a_field_without_a_time_axis_gives_a_store_without_one(here, scheduler):
    xr.load_dataset("coarse.nc").isel(time=0).to_netcdf("coarse.nc")
    assert main([*COMMAND, "--out=run.zarr", scheduler]) == 0
    first = open_result("whole.zarr")["ensemble"][:, 0]
    np.testing.assert_allclose(open_result("run.zarr")["ensemble"], first, atol=0.01)


def test_a_full_disk_on_a_worker_ends_in_one_line_and_resumes(here, scheduler, capfd, monkeypatch):
    def full(path):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr("finefield.runs.tiling.scratch.replacing", full)
        assert main([*COMMAND, "--out=run.zarr", scheduler]) == 1
    printed = capfd.readouterr().err
    assert printed.endswith("No space left on device. Run it again to resume.\n")
    assert "Traceback" not in printed
    assert main([*COMMAND, "--out=run.zarr", scheduler]) == 0
    xr.testing.assert_identical(open_result("run.zarr"), open_result("whole.zarr"))


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
@pytest.mark.parametrize("sign", ["lock", "0/survey-*"], ids=["starting", "working"])
def test_ctrl_c_ends_in_one_line_and_leaves_no_worker(here, sign):
    line = [sys.executable, "-m", "finefield.app", *COMMAND, "--out=run.zarr", "--workers=1"]
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    command = psutil.Popen(line, stderr=subprocess.PIPE, text=True, start_new_session=True)
    signal.signal(signal.SIGINT, before)
    wait_for(lambda: list(Path().glob(f"run.zarr/.work/{sign}")) and len(command.children()) > 1)
    family = command.children(recursive=True)
    os.killpg(command.pid, signal.SIGINT)  # as a terminal does
    printed = command.communicate(timeout=120)[1]
    assert command.returncode == 130
    assert printed.endswith("finefield: Interrupted. Run it again to resume.\n")
    assert "Traceback" not in printed
    wait_for(lambda: not any(p.is_running() and p.status() != "zombie" for p in family))
