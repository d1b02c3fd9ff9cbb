import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import settings

import finefield

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _pretend_gpu():
    """With $PRETEND_GPU, models load onto one, to find the tests that would fail on a real one."""
    if not os.environ.get("PRETEND_GPU"):
        yield
        return
    from pretend import pretend_gpu

    with pretend_gpu():
        yield


@pytest.fixture(scope="session")
def shared():
    """The folder of real files that are not distributed with the project."""
    folder = Path(os.environ.get("FINEFIELD_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs the folder of real files, in ../shared/data or $FINEFIELD_DATA")
    return folder


@pytest.fixture
def float32(monkeypatch):
    """For what is exact but for rounding, which bfloat16 makes far larger in single cells."""
    monkeypatch.setattr("finefield.core.runtime.has_fast_bfloat16", lambda _: False)


@pytest.fixture
def windows_rules(monkeypatch):
    """As on Windows, a file that this process has open or mapped cannot be deleted or replaced."""
    if sys.platform != "linux":
        return
    process, unlink, replace = psutil.Process(), os.unlink, os.replace

    def check(path, dir_fd=None):
        folder = "." if dir_fd is None else f"/proc/self/fd/{dir_fd}"
        path = os.path.realpath(Path(folder, path))
        is_open = any(file.path == path for file in process.open_files())
        if is_open or f" {path}\n" in Path("/proc/self/maps").read_text():
            raise PermissionError(f"{path} is being used by a process")

    monkeypatch.setattr(os, "unlink", lambda path, **at: check(path, **at) or unlink(path, **at))
    monkeypatch.setattr(os, "replace", lambda old, new: check(new) or replace(old, new))


@pytest.fixture
def torchrun():
    """Runs it on the CPU and on loopback, and gives what it printed."""

    def run(*words):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            place = ["--master-addr", "127.0.0.1", "--master-port", str(probe.getsockname()[1])]
        loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
        done = subprocess.run(
            [sys.executable, "-m", "torch.distributed.run", *place, *words],
            env=os.environ | loopback | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


@pytest.fixture(scope="session")
def model():
    return finefield.load_model("temperature")


@pytest.fixture(scope="session")
def sample():
    return finefield.load_sample()


@pytest.fixture(scope="session")
def window():
    """96 x 112 cells of the Colorado Rockies, on whole coarse cells."""
    return slice(304, 400), slice(384, 496)


@pytest.fixture
def terrain(sample, window):
    return sample.terrain[window].copy()


@pytest.fixture
def truth(sample, window):
    return sample.truth(0)[window].copy()


@pytest.fixture
def coarse(truth):
    """Exact block means, made by xarray."""
    return truth.coarsen(lat=16, lon=16).mean(keep_attrs=True)


@pytest.fixture
def stations(truth):
    table = truth.drop_vars("time").to_dataframe("value").reset_index()
    return table.iloc[np.random.default_rng(0).permutation(len(table))[:100]].reset_index(drop=True)
