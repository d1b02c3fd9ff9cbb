import numpy as np
import pytest
import torch
import xarray as xr

import finefield
from finefield.app.cli import main
from finefield.kernels import distance, matern
from finefield.networks.background import Prediction
from finefield.training import losses
from finefield.training.archive import load_archive
from finefield.training.pairs import draw_patch
from finefield.training.recipe import Source, load_recipe

RECIPE = """
[architecture]
background_widths = [8, 12]
denoiser_widths = [8, 12]
lengths = [2, 10]

[[sources]]
fields = "fine.nc"
terrain = "terrain.nc"
validation = [2011-10-03]

[[stages]]
network = "background"
steps = 40
batch = 4

[[stages]]
network = "denoiser"
steps = 40
batch = 4
"""


@pytest.fixture
def folder(tmp_path, sample, window, terrain):
    xr.concat([sample.truth(day)[window] for day in range(4)], "time").to_netcdf(
        tmp_path / "fine.nc"
    )
    terrain.to_netcdf(tmp_path / "terrain.nc")
    (tmp_path / "recipe.toml").write_text(RECIPE)
    return tmp_path


def test_training_learns_resumes_and_gives_a_usable_checkpoint(folder, capsys, coarse, terrain):
    out = folder / "model.safetensors"
    command = ["train", str(folder / "recipe.toml"), "--data", str(folder), "--out", str(out)]
    assert main(command) == 0
    log = capsys.readouterr().out.splitlines()
    denoiser_losses = [float(line.split()[-1]) for line in log if ": loss" in line]
    assert denoiser_losses[-1] < 0.9 * denoiser_losses[0]
    trained = finefield.load_model(out)
    assert "fine.nc: 4 fields, 2011-09-30 to 2011-10-03" in trained.model.config.training_data[0]
    assert np.isfinite(trained.downscale(coarse, terrain, members=2).spread).all()

    assert main(command) == 2
    assert main([*command, "--overwrite"]) == 0
    assert "validation" not in capsys.readouterr().out
    assert finefield.load_model(out).fingerprint == trained.fingerprint


def test_a_misspelt_recipe_key_is_named(folder):
    (folder / "recipe.toml").write_text(RECIPE.replace("batch", "bach"))
    with pytest.raises(finefield.InputError, match=r"stages\.0\.bach"):
        load_recipe(str(folder / "recipe.toml"))


def test_held_out_days_and_boxes_never_reach_a_target(folder):
    archive = load_archive(Source(fields="fine.nc", terrain="terrain.nc"), folder)
    archive.fields[3] = np.nan  # would spoil any climatology that took it in
    rng, box = np.random.default_rng(0), (-107.5, 38.0, -106.0, 39.0)
    inside = (np.abs(archive.lat - 38.5) <= 0.5)[:, None] & (np.abs(archive.lon + 106.75) <= 0.75)
    patches = [draw_patch(archive, np.arange(3), rng, box) for _ in range(12)]
    for patch in patches:
        np.testing.assert_array_equal(patch.target.isnan(), inside)
        assert not patch.inputs[:, inside].any()
    with_climatology = [patch for patch in patches if patch.scalars[3]]
    assert with_climatology
    assert all(patch.inputs[2].any() for patch in with_climatology)


def test_the_joint_loss_has_the_gradient_of_a_multivariate_normal():
    torch.manual_seed(0)
    shapes = (1, 2, 8, 8), (1, 8, 8), (1, 8, 8), (2,)
    inputs = amplitudes, nugget, error, lengths = [
        (torch.rand(s) + 0.5).requires_grad_() for s in shapes
    ]
    cells = torch.tensor([[0, 0], [1, 3], [2, 2], [7, 5], [4, 4]])
    ours = losses.joint_loss(
        Prediction(error, amplitudes, nugget), error, lengths, cells[None], 0.8
    )

    at, apart = cells.unbind(1), distance(cells[:, None] - cells, 0.8)
    covariance = torch.diag(nugget[0][at] ** 2 + losses.JITTER**2)
    for phi, length in zip(amplitudes[0], lengths, strict=True):
        covariance = covariance + torch.outer(phi[at], phi[at]) * matern(apart, length)
    normal = torch.distributions.MultivariateNormal(torch.zeros(5), covariance)
    weight = covariance.det().detach() ** (1 / 20) / 5
    expected = torch.autograd.grad(-weight * normal.log_prob(error[0][at]), inputs)
    torch.testing.assert_close(torch.autograd.grad(ours, inputs), expected, atol=1e-5, rtol=1e-3)


def test_the_shipped_weights_name_the_shipped_recipe_and_no_test_data(model):
    recipe, config = load_recipe("temperature"), model.model.config
    assert config.recipe == recipe.model_copy(update={"guidance": ()}).model_dump(mode="json")
    assert config.guidance == recipe.guidance
    for source in recipe.sources:
        assert source.fields.startswith("conus/train/") or source.days_of_month == (1, 20)
