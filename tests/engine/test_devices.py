"""The rules of a GPU, held by a pretend one."""

import contextlib
import logging

import dask
import distributed
import numpy as np
import pandas as pd
import pytest
import torch
from pretend import GPU, pretend_gpu

import finefield
from finefield import InputError
from finefield.core import graphs, runtime
from finefield.data.grids import grid_of
from finefield.runs.cluster import LOOPBACK, NO_PAGES, take_own_gpu


@pytest.fixture
def on_cpu(float32):
    return finefield.load_model(device="cpu")


def test_the_pretend_gpu_refuses_what_a_real_one_does():
    with pretend_gpu() as gpu:
        there = torch.ones(3, device=GPU)
        with pytest.raises(RuntimeError, match="mixes"):
            there[1:] + torch.ones(2)
        with pytest.raises(TypeError, match="NumPy"):
            there.numpy()
        assert (there * torch.tensor(2.0)).cpu().numpy().tolist() == [2, 2, 2]
    assert gpu.values == {"to the host": 3}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tile": 64},
        {"coarse_error": 0},
        {"coarse": None},
        {"method": "height-kriging"},
    ],
    ids=str,
)
def test_a_date_gives_the_same_on_a_gpu_and_only_its_result_comes_back(
    on_cpu, coarse, terrain, stations, options
):
    given = {"coarse": coarse, "terrain": terrain, "observations": stations[:30], "members": 2}
    given |= {"points": stations[["lon", "lat"]][-3:], "scores": True} | options
    expected = on_cpu.downscale(**given)
    with pretend_gpu() as gpu:
        model = finefield.load_model()
        assert model.fingerprint and model.model.device == GPU
        gpu.values.clear()
        result = model.downscale(**given)
    for name in ("ensemble", "point_ensemble"):
        np.testing.assert_allclose(result[name], expected[name], atol=2e-3)
    assert gpu.values["to the host"] < 14 * terrain.size


def test_tiles_that_find_no_room_on_a_gpu_are_made_again(on_cpu, coarse, terrain, stations):
    given = coarse, terrain[:32], None, stations
    expected = on_cpu.downscale(*given, members=2, tile=48)
    with pretend_gpu(memory=10 << 20):  # enough for one of the three
        result = finefield.load_model().downscale(*given, members=2, tile=48)
    np.testing.assert_allclose(result.ensemble, expected.ensemble, atol=2e-3)


def test_each_worker_of_a_machine_takes_its_own_gpu(monkeypatch):
    taken = []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "set_device", taken.append)
    quiet = {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": f"{LOOPBACK}:0"}}
    small = {"n_workers": 3, "threads_per_worker": 1, "processes": False, "memory_limit": 0}
    with (
        dask.config.set(NO_PAGES),
        distributed.LocalCluster(host=LOOPBACK, protocol="tcp", **small, **quiet) as cluster,
        distributed.Client(cluster) as client,
    ):
        for name in range(3):
            for device in ("auto", "cuda:1", "cpu"):
                client.submit(take_own_gpu, device, workers=[name], pure=False).result()
    assert taken == [0, 1, 0]


@pytest.mark.parametrize("coarse_error", [None, 0])
def test_rain_gives_the_same_on_a_gpu(float32, coarse_error):
    sample = finefield.load_sample("precipitation")
    truth, terrain = (field[40:72, 10:42] for field in (sample.truth(16), sample.terrain))
    lon, lat = grid_of(terrain).lonlat()
    places = {"lon": lon, "lat": lat, "value": truth.values}
    gauges = pd.DataFrame({name: v[::8, ::8].ravel() for name, v in places.items()}).dropna()
    given = truth.coarsen(dict.fromkeys(truth.dims, 4)).mean(keep_attrs=True), terrain, None, gauges
    options = {"members": 2, "coarse_error": coarse_error}
    expected = finefield.load_model("precipitation", "cpu").downscale(*given, **options)
    with pretend_gpu():
        result = finefield.load_model("precipitation").downscale(*given, **options)
    np.testing.assert_allclose(result.ensemble, expected.ensemble, atol=0.02, rtol=1e-3)


def test_a_card_that_torch_has_no_kernels_for_costs_one_line(monkeypatch, caplog):
    def too_old(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nCompile with ...")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", too_old)
    for name in ("best_device", "_fault_of"):  # without what their caches know of this machine
        monkeypatch.setattr(runtime, name, getattr(runtime, name).__wrapped__)
    with caplog.at_level(logging.WARNING):
        assert runtime.device_named("auto") == torch.device("cpu")
    (line,) = caplog.text.splitlines()
    assert "Running on the CPU" in line and "no kernel image" in line
    with pytest.raises(InputError, match=r"no kernel image.*device= to cpu"):
        runtime.device_named("cuda")


@pytest.mark.parametrize(("name", "cause"), [("gpu", "must be auto"), ("cuda:99", "GPU\\(s\\)")])
def test_a_device_that_is_not_there_is_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        finefield.load_model(device=name)


def test_the_iterative_solver_stays_on_the_gpu(on_cpu, coarse, terrain, stations, monkeypatch):
    given = {"coarse": coarse, "terrain": terrain, "observations": stations, "only": "mean"}
    expected = on_cpu.downscale(**given)
    monkeypatch.setattr("finefield.core.kriging.MOST_DENSE_STATIONS", 10)
    with pretend_gpu():
        result = finefield.load_model().downscale(**given)
    np.testing.assert_allclose(result["posterior_mean"], expected["posterior_mean"], atol=0.03)


def test_a_graph_that_cannot_be_recorded_costs_one_line(monkeypatch, caplog):
    def fails(*_):
        raise RuntimeError("operation not permitted when stream is capturing")

    monkeypatch.setattr(graphs, "_captured", fails)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda *_: None)
    monkeypatch.setattr(torch.cuda, "stream", contextlib.nullcontext)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    graphs._give_up.cache_clear()
    for function in (torch.neg, torch.square) * 3:
        assert graphs.replayed(function, torch.tensor([3.0])).item() in (-3, 9)
    graphs.forget_graphs()
    assert len(caplog.records) == 1
