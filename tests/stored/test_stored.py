"""What any release wrote must open, whole, and mean the same. Each folder here is one's files."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import finefield
from finefield.app.cli import main
from finefield.core import config
from finefield.core.checkpoint import load_checkpoint
from finefield.data import climatology, record_file, stored
from finefield.experiments import study
from finefield.hazards import results

HERE = Path(__file__).parent
FOLDERS = sorted(HERE.glob("version-*"))
COMMANDS = runpy.run_path(str(HERE / "write.py"))


@pytest.fixture(params=FOLDERS, ids=lambda folder: folder.name, autouse=True)
def folder(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "files"))
    return request.param


def test_every_present_version_has_its_files():
    def version(name, key):
        with xr.open_dataset(FOLDERS[-1] / name) as file:
            return (file.attrs | file[next(iter(file))].attrs)[key]

    checkpoint = load_checkpoint(FOLDERS[-1] / "model.safetensors")
    protocol = pd.read_json(FOLDERS[-1] / "study/protocol.json", typ="series")
    assert checkpoint.config.format_version == config.FORMAT_VERSION
    assert protocol["format_version"] == study.FORMAT_VERSION
    assert version("result.nc", "finefield_format") == stored.FORMAT_VERSION
    assert version("hazard.nc", "finefield_hazard_format") == results.FORMAT_VERSION
    assert version("climatology.nc", "finefield_climatology_format") == climatology.FORMAT_VERSION
    assert version("record.nc", "finefield_record_format") == record_file.FORMAT_VERSION


def test_the_checkpoint_still_gives_the_mean_that_it_gave():
    assert main([*COMMANDS["DOWNSCALE"].split(), "again.nc"]) == 0
    then, now = map(finefield.open_result, ("result.nc", "again.nc"))
    assert now.model == then.model
    np.testing.assert_allclose(now.posterior_mean, then.posterior_mean, atol=0.05)


def test_the_file_and_the_store_open_whole_and_agree():
    shutil.unpack_archive("result.zarr.zip", "result.zarr")
    file, store = map(finefield.open_result, ("result.nc", "result.zarr"))
    assert file.ensemble.shape == (2, 2, 16, 16)
    assert file.ensemble.notnull().all()
    assert file.keys() == store.keys()
    np.testing.assert_allclose(file.ensemble, store.ensemble, atol=0.05)


def test_the_result_still_gives_the_areas_and_spells_of_the_hazard_file():
    names = ["area", "duration", "longest_spell", "excess"]
    now = finefield.hazard(finefield.open_result("result.nc"), 20)
    xr.testing.assert_allclose(
        now[names], xr.load_dataset("hazard.nc", decode_timedelta=False)[names]
    )


def test_the_climatology_is_still_taken():
    coarse, terrain, usual = map(xr.load_dataarray, ("coarse.nc", "terrain.nc", "climatology.nc"))
    model, truth = finefield.load_model(), xr.load_dataarray("fine.nc")
    with_it, without = (
        model.downscale(coarse, terrain, climatology=given, method="first-guess").posterior_mean
        for given in (usual, None)
    )
    assert abs(with_it - truth).mean() < 0.8 * abs(without - truth).mean()


def test_the_record_corrects_as_one_that_is_learned_today(folder):
    if not (folder / "record.nc").exists():
        pytest.skip("there were no records yet")
    assert main([*COMMANDS["LEARN"].split(), "again.nc"]) == 0
    model, options = finefield.load_model("model.safetensors"), {"only": "mean"}
    then, now, none = (
        model.downscale("coarse.nc", "terrain.nc", record=record, **options).posterior_mean
        for record in ("record.nc", "again.nc", None)
    )
    np.testing.assert_allclose(now, then, atol=0.05)
    assert abs(then - none).max() > 0.1


def test_the_study_resumes_without_running_anything_again(folder, monkeypatch):
    monkeypatch.setattr(study, "solve", None)
    assert main(COMMANDS["STUDY"].split()) == 0
    then, now = (pd.read_csv(place / "study/scores.csv") for place in (folder, Path()))
    pd.testing.assert_frame_equal(now, then)
