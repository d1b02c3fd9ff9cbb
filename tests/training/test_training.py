import json
import re

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
import xarray as xr

import finefield
from finefield.app.cli import main
from finefield.core.checkpoint import Model, load_checkpoint, save_checkpoint
from finefield.core.config import KNOWN_STATISTICS, ModelConfig
from finefield.core.kernels import distances, matern
from finefield.core.networks.background import Prediction
from finefield.training import exercises, loop, losses, validation
from finefield.training import train as training
from finefield.training.recipe import Recipe, load_recipe
from finefield.training.starting import take_weights


@pytest.fixture(autouse=True)
def no_reports(request, monkeypatch):
    """They take longer than these few steps do, and one test looks at them."""
    if "pictures" not in request.node.name:
        monkeypatch.setattr(loop.charts, "draw_curves", lambda *_: None)
        monkeypatch.setattr(exercises.charts, "draw_samples", lambda *_: None)
        monkeypatch.setattr(validation, "BASELINES", {False: ("bilinear",)})
        monkeypatch.setattr(validation, "MEMBERS", 1)


def fingerprint(folder, name):
    return finefield.load_model(folder / f"{name}.safetensors").fingerprint


def test_training_leaves_a_checkpoint_curves_pictures_and_a_verdict(folder, run, capsys):
    assert run() == 0
    config = load_checkpoint(folder / "model.safetensors").config
    assert "fine.nc: 8 fields, 2021-12-24 to 2021-12-31" in config.training_data[0]
    assert (config.step_hours, config.factors) == ((24, 24), (4, 32))
    assert config.cell_km == pytest.approx((4.1, 4.1), abs=0.1)
    assert pd.read_csv(folder / "model.run/stage1.csv")["step"].tolist() == [3, 6]
    for picture in ("stage1.png", "stage1-step3.png", "stage2-step6.png"):
        assert (folder / "model.run" / picture).read_bytes().startswith(b"\x89PNG")
    verdict = (folder / "model.run/verdict.txt").read_text()
    assert "drift-kriging" in verdict
    assert verdict in capsys.readouterr().out
    assert run() == 2
    assert "--overwrite" in capsys.readouterr().err


@pytest.mark.usefixtures("windows_rules")
def test_a_run_killed_in_mid_stage_resumes_to_the_same_weights(folder, run, monkeypatch, capsys):
    assert run("calm") == 0
    descend, taken = loop._descend, []

    def fragile(state, stage, loss):
        taken.append((stage.network, state.step))
        if len(taken) in (5, 10):
            raise KeyboardInterrupt
        descend(state, stage, loss)

    monkeypatch.setattr(loop, "_descend", fragile)
    monkeypatch.setattr(loop, "SAVE_SECONDS", 0)
    assert [run(), run()] == [130, 130]
    assert not (folder / "model.safetensors").exists()
    assert run("model", "--steps", "13") == 2
    assert "another recipe" in capsys.readouterr().err
    assert run() == 0
    assert len(taken) == 12 + 2
    assert fingerprint(folder, "model") == fingerprint(folder, "calm")


def test_the_weights_with_the_lowest_validation_crps_are_kept(folder, run, monkeypatch):
    scores, seen = iter([1.0, 2.0, 1.0]), []

    def score(self, model, network):
        seen.append(model.background.stem.weight.detach().to("cpu", copy=True))
        return next(scores), []

    monkeypatch.setattr(validation.Validation, "score", score)
    assert run() == 0
    kept = load_checkpoint(folder / "model.safetensors").background.stem.weight
    assert torch.equal(kept, seen[0])
    assert not torch.equal(kept, seen[1])


def test_the_verdict_names_the_baseline_that_wins():
    rows = [(0, False, "own", 1.0), (0, False, "b", 2.0), (0, True, "own", 1.0)]
    rows += [(0, True, "b", 3.0), (0, True, "c", 0.5)]
    table = pd.DataFrame(rows, columns=["patch", "stations", "method", "crps"])
    lines = validation.verdict(table, "K").splitlines()
    assert "Without stations, the model beats the baselines" in lines[0]
    assert "does NOT beat c" in lines[2]


def test_fine_tuning_on_real_pairs_learns_the_coarse_models_bias(folder, fine, model):
    (folder / "few.toml").write_text(
        'start = "temperature"\nvalidation_cases = 2\n'
        '[[stages]]\nnetwork = "background"\nsteps = 20\nbatch = 2\nvalidations = 1\n'
    )
    files = ["--truth", "fine.nc", "--terrain", "terrain.nc", "--coarse", "coarse.nc"]
    out = folder / "tuned.safetensors"
    arguments = [str(folder / "few.toml"), "--data", str(folder), *files, "--out", str(out)]
    assert main(["train", *arguments, "--validate-from", "2022-01-01"]) == 0
    tuned = finefield.load_model(out)
    config = tuned.model.config
    assert (config.coarse_error, config.factors) == (2.0, (8, 8))
    assert config.training_data[0] == f"fine-tuned from {model.fingerprint}"
    inputs = xr.load_dataarray(folder / "coarse.nc")[-1], xr.load_dataarray(folder / "terrain.nc")
    before, after = (
        float((m.downscale(*inputs, members=1).posterior_mean - fine[-1]).mean())
        for m in (model, tuned)
    )
    assert before == pytest.approx(-2, abs=0.2)
    assert abs(after) < 1


def test_a_new_channel_starts_without_effect():
    old = finefield.load_model(device="cpu").model
    new = Model(ModelConfig(channels=("sun", *reversed(old.config.channels))))
    take_weights(new, old)
    channels, scalars = torch.randn(1, 12, 16, 16), torch.rand(1, 7)
    shuffled = torch.cat([torch.randn(1, 1, 16, 16), channels.flip(1)], dim=1)
    ours, theirs = new.background(shuffled, scalars), old.background(channels, scalars)
    torch.testing.assert_close(ours.correction, theirs.correction, atol=0.05, rtol=0.05)


def test_two_processes_under_torchrun_share_the_work(folder, command, run, torchrun):
    launch = "--nproc-per-node", "2", "-m", "finefield.app"
    said = torchrun(*launch, *command("both", "--steps", "1"))
    assert said.count("Wrote") == 1
    # The first process has the same batches as a lone one, so any difference is the second's.
    assert run("alone", "--steps", "1") == 0
    alone, both = (load_checkpoint(folder / f"{n}.safetensors") for n in ("alone", "both"))
    assert (alone.background.stem.weight - both.background.stem.weight).abs().max() > 1e-4


@pytest.mark.parametrize(("name", "method"), [("sda-paper", "sda"), ("alpine-paper", "edm")])
def test_each_papers_recipe_trains_and_samples(folder, fine, name, method, monkeypatch):
    source = {"truth": "fine.nc", "terrain": "terrain.nc"}
    source |= {"coarse": "coarse.nc"} if name == "sda-paper" else {}
    recipe = load_recipe(name, sources=[source], validation_cases=1)
    narrow = recipe.architecture.model_copy(update={"denoiser_widths": (4, 4, 8), "blocks": 1})
    short = {"steps": 3, "crop": 64, "batch": 2, "validations": 1}
    stages = tuple(stage.model_copy(update=short) for stage in recipe.stages)
    monkeypatch.setattr(exercises, "MEASURED_PATCHES", 4)
    monkeypatch.setattr(validation, "BASELINES", {})
    monkeypatch.setattr(exercises, "verdict", lambda *_: "")
    out = folder / "paper.safetensors"
    training.train(
        recipe.model_copy(update={"architecture": narrow, "stages": stages}), folder, out
    )

    model = finefield.load_model(out)
    inputs = xr.load_dataarray(folder / "coarse.nc")[-1], xr.load_dataarray(folder / "terrain.nc")
    options = {"method": method, "members": 2}
    if name == "sda-paper":
        with pytest.raises(finefield.InputError, match="needs a climatology"):
            model.downscale(*inputs, **options)
        table = xr.load_dataarray(folder / "paper.run/climatology1.nc")
        np.testing.assert_allclose(table.sel(month=12), fine[:8].mean("time"), atol=1e-4)
        assert table["month"].values.tolist() == [12]  # January is held out
        options["climatology"] = table
    result = model.downscale(*inputs, **options)
    # Untrained, the denoiser is that of white noise with the target's deviation.
    spread = float((result.spread**2).mean() ** 0.5)
    assert spread == pytest.approx(model.model.config.deviation, rel=0.3)
    with pytest.raises(finefield.InputError, match="sda or edm"):
        model.downscale(*inputs, **options | {"method": "kalman-sda"})


def test_the_first_papers_network_has_its_size_and_attends_at_32_cells():
    recipe = load_recipe("sda-paper")
    with torch.device("meta"):
        model = Model(
            ModelConfig(**recipe.model_dump(include={"target", "channels", "architecture"}))
        )
    assert sum(p.numel() for p in model.parameters()) == pytest.approx(69_324_125, rel=0.02)
    assert len(recipe.channels) == 12
    sides = set()
    for module in model.modules():
        if type(module).__name__ == "Attention":
            module.register_forward_hook(lambda _, maps, __: sides.add(maps[0].shape[2:]))
    crop = recipe.stages[0].crop
    maps = torch.empty(1, recipe.architecture.denoiser_widths[0], crop, crop, device="meta")
    model.denoiser.unet(maps, torch.empty(1, 15, device="meta"))
    assert sides == {(32, 32)}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("batch", "bach", r"stages.0.bach"),
        ("validation_cases", 'channels = ["mask", "snow"]\nseed', "there is no 'snow'"),
        ("validation_cases", 'variable = "wind"\nseed', "there is no 'wind'"),
        ("validation_cases", 'target = "anomaly"\nseed', "no background network"),
        ("validation_cases", 'transform = "log"\nseed', "can be negative"),
        ("validation_cases", 'start = "temperature"\nseed', "its own architecture"),
        ('"fine.nc"', '"absent.nc"', "no file"),
        ('"fine.nc"', '"fine.nc"\nvalidation.dates = [2020-01-01]', "validation day 2020-01-01"),
        ('"fine.nc"', '"fine.nc"\ntraining.last = 2020-01-01', "no day left"),
        ('"fine.nc"', '"fine.nc"\ntruth-units = "K"', "runs from"),
    ],
)
def test_a_faulty_recipe_gets_a_message_that_names_the_cause(
    folder, run, capsys, old, new, message
):
    path = folder / "recipe.toml"
    path.write_text(path.read_text().replace(old, new))
    assert run() == 2
    assert message in capsys.readouterr().err


def test_the_joint_loss_has_the_gradient_of_a_multivariate_normal():
    torch.manual_seed(0)
    shapes = (1, 2, 8, 8), (1, 8, 8), (1, 8, 8), (2,)
    inputs = amplitudes, nugget, error, lengths = [
        (torch.rand(s) + 0.5).requires_grad_() for s in shapes
    ]
    cells = torch.tensor([[0, 0], [1, 3], [2, 2], [7, 5], [4, 4]])
    ours = losses.joint_loss(
        Prediction(error, amplitudes, nugget),
        error,
        torch.ones(1, 8, 8),
        lengths,
        cells[None],
        0.8,
        0.04,
    )

    at, apart = cells.unbind(1), distances(cells, 0.8)
    covariance = torch.diag(nugget[0][at] ** 2 + 0.04**2)
    for phi, length in zip(amplitudes[0], lengths, strict=True):
        covariance = covariance + torch.outer(phi[at], phi[at]) * matern(apart, length)
    normal = torch.distributions.MultivariateNormal(torch.zeros(5), covariance)
    weight = covariance.det().detach() ** (1 / 20) / 5
    expected = torch.autograd.grad(-weight * normal.log_prob(error[0][at]), inputs)
    torch.testing.assert_close(torch.autograd.grad(ours, inputs), expected, atol=1e-5, rtol=1e-3)


def test_the_shipped_station_network_names_its_recipe_and_no_swiss_station():
    recipe, config = load_recipe("thermometers"), finefield.load_model().model.config
    same = {"start": recipe.start, "guidance": recipe.guidance, "flow_network": config.flow_network}
    stored = Recipe.model_validate(config.recipe).model_copy(update=same)
    assert stored.model_dump(mode="json") == recipe.model_dump(mode="json")
    assert not [text for text in config.training_data if "alps" in text or "croatia" in text]


def test_the_shipped_rain_model_names_its_recipe():
    recipe, config = (
        load_recipe("precipitation"),
        finefield.load_model("precipitation").model.config,
    )
    assert config.recipe | {"guidance": []} == recipe.model_dump(mode="json") | {"guidance": []}
    assert not [text for text in config.training_data if " 2003-" in text or "cance" in text]


@pytest.mark.parametrize("name", ["temperature", "precipitation"])
def test_the_shipped_recipes_train_on_no_test_grids(name):
    recipe = load_recipe(name)
    assert finefield.load_model(name).model.config.guidance == recipe.guidance
    for source in recipe.sources:
        (path,) = (path.as_posix() for path in source.truth.paths)
        is_oregon = path.startswith("oregon") and source.training.days_of_month == (1, 20)
        assert is_oregon or path.startswith(
            ("conus/train/", "conus/precipitation-train/", "rain/radolan-", "derived/")
        )


def test_a_model_that_is_too_sure_of_itself_is_widened(folder, run):
    narrow = finefield.load_model().model
    narrow.background.widen(0.2)
    save_checkpoint(narrow, folder / "narrow.safetensors")
    recipe = folder / "recipe.toml"
    recipe.write_text(re.sub(r"\[architecture\].*?\n\n", "", recipe.read_text(), flags=re.S))
    assert run("model", "--model", str(folder / "narrow.safetensors"), "--steps", "1") == 0
    tuned = load_checkpoint(folder / "model.safetensors")
    shares = tuned.background.error_shares.detach() / narrow.background.error_shares.cpu()
    assert shares.min() > 1.3
    assert f"multiplied by {shares.mean():.1f}" in (folder / "model.run/verdict.txt").read_text()


@pytest.mark.parametrize(
    ("name", "day"), [("fine.nc", 4), ("fine.nc", 9), ("coarse.nc", 4), ("terrain.nc", 0)]
)
def test_training_does_not_resume_once_any_value_has_changed(folder, run, capsys, name, day):
    recipe = folder / "recipe.toml"
    recipe.write_text(recipe.read_text().replace("truth =", 'coarse = "coarse.nc"\ntruth ='))
    assert run("model", "--steps", "1") == 0
    (folder / "model.safetensors").unlink()
    field = xr.load_dataarray(folder / name)
    field[day, 3] += 1
    field.to_netcdf(folder / "changed.nc")
    (folder / "changed.nc").replace(folder / name)
    assert run("model", "--steps", "1") == 2
    assert "other data" in capsys.readouterr().err


def test_a_model_tuned_on_minima_alone_refuses_maxima(folder, fine, run, capsys):
    fine.assign_attrs(cell_methods="time: minimum").to_netcdf(folder / "fine.nc")
    assert run("model", "--steps", "1") == 0
    assert load_checkpoint(folder / "model.safetensors").config.statistics == ("minimum",)
    said = capsys.readouterr().out
    assert "Read truth: " in said
    assert "Read terrain: " in said
    tuned = finefield.load_model(folder / "model.safetensors")
    maxima, terrain = (xr.load_dataarray(folder / name) for name in ("coarse.nc", "terrain.nc"))
    with pytest.raises(finefield.InputError, match="minimum"):
        tuned.downscale(maxima[0], terrain)
    tuned.downscale(maxima[0].assign_attrs(cell_methods="time: minimum"), terrain, members=1)


@pytest.mark.parametrize(
    ("sources", "served"),
    [
        ([{"statistic": "minimum"}], ("minimum",)),
        ([{"statistic": None, "preparation": {"daily": "maximum"}}], ("maximum",)),
        ([{"statistic": "minimum"}, {"statistic": None}], None),
        ([{"statistic": s} for s in KNOWN_STATISTICS], ("maximum", "mean", "minimum", "point")),
    ],
)
def test_a_checkpoint_of_format_1_serves_what_its_recipe_names(tmp_path, model, sources, served):
    config = model.model.config.model_dump(exclude={"statistics"})
    config |= {"format_version": 1, "recipe": {"sources": sources}}
    weights = {name: value.contiguous() for name, value in model.model.state_dict().items()}
    safetensors.torch.save_file(weights, tmp_path / "old", {"finefield": json.dumps(config)})
    assert load_checkpoint(tmp_path / "old").config.statistics == served


def test_a_missing_fact_is_asked_for_as_a_key_or_as_a_flag(folder, fine, run, capsys):
    fine.drop_attrs(deep=False).to_netcdf(folder / "fine.nc")
    assert run() == 2
    assert "the recipe's key `truth-units`" in capsys.readouterr().err
    assert run("model", "--truth", "fine.nc", "--terrain", "terrain.nc") == 2
    assert "--truth-units" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["fine.nc", "recipe.toml", "start.safetensors"])
def test_training_never_writes_over_its_inputs(folder, run, model, capsys, name):
    save_checkpoint(model.model, folder / "start.safetensors")
    flags = "--model", str(folder / "start.safetensors"), "--out", str(folder / name), "--overwrite"
    assert run("model", *flags) == 2
    assert "an input of this run" in capsys.readouterr().err
