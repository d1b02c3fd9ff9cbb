import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from finefield import InputError
from finefield.core import graphs
from finefield.core.problem import Posterior
from finefield.core.threads import parallel_map
from finefield.methods import base


@pytest.fixture
def cores():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def test_work_runs_at_once_on_one_core_each_and_leaves_torchs_setting_alone(cores):
    cores(3)
    together = threading.Barrier(3, timeout=20)

    def work(item):
        together.wait()
        return item, torch.get_num_threads(), torch.is_grad_enabled()

    assert list(parallel_map(work, "abc")) == [(item, 1, False) for item in "abc"]
    assert torch.get_num_threads() == 3
    assert ThreadPoolExecutor().submit(torch.get_num_threads).result() == 3


def test_the_number_of_cores_hardly_changes_a_member(cores, model, coarse, terrain, stations):
    results = []
    for count in (1, 2):
        cores(count)
        results.append(model.downscale(coarse, terrain, observations=stations, members=3))
    np.testing.assert_allclose(results[0].ensemble, results[1].ensemble, atol=0.05)


@pytest.mark.parametrize("room", [2, 0])
def test_batches_halve_until_they_fit_in_memory(monkeypatch, model, coarse, terrain, room):
    plain = model.downscale(coarse, terrain, members=5)
    draw, asked = Posterior.draw_background, []

    def cramped(posterior, noise):
        asked.append(len(noise.members))
        if len(noise.members) > room:
            raise torch.OutOfMemoryError
        return draw(posterior, noise)

    monkeypatch.setitem(base.BATCH_CELLS, model.model.device.type, 1 << 30)
    monkeypatch.setattr(Posterior, "draw_background", cramped)
    if room:
        result = model.downscale(coarse, terrain, members=5)
        np.testing.assert_allclose(result.ensemble, plain.ensemble, atol=0.05)
        assert sorted(asked) == [1, 2, 2, 5]
    else:
        with pytest.raises(InputError, match="no room"):
            model.downscale(coarse, terrain, members=5)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("method", ["kalman-sda", "sda"])
def test_graphs_are_replayed_and_change_nothing(model, coarse, terrain, stations, method):
    graphs.forget_graphs()
    options = {"observations": stations, "method": method, "guidance": 0.5}
    first, *_, last = (model.downscale(coarse, terrain, **options) for _ in range(3))
    assert any(getattr(run, "__name__", "") == "replay" for run in graphs._graphs.values())
    np.testing.assert_allclose(last.ensemble, first.ensemble, atol=0.1)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_work_that_no_graph_can_hold_still_runs():
    def waits_for_the_host(values):
        return values * values.max().item()

    values = torch.arange(3.0, device="cuda")
    for _ in range(3):
        assert graphs.replayed(waits_for_the_host, values).tolist() == [0, 2, 4]
