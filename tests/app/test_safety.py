"""No command loses a file, and none advises a flag that it lacks."""

import argparse
import ast
import os
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr

from finefield import InputError
from finefield.app import cli
from finefield.app.commands import downscale, own_files
from finefield.data.input_files import FACTS, ROLES
from finefield.errors import Option
from finefield.settings import Settings

ROOT = Path(__file__).parents[2]
RUN = "downscale --coarse coarse.nc --terrain terrain.nc --method bilinear --overwrite"


def run(flags):
    return cli.main(f"{RUN} {flags}".split())


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, coarse, terrain):
    monkeypatch.chdir(tmp_path)
    coarse.to_netcdf("coarse.nc")
    terrain.to_netcdf("terrain.nc")


@contextmanager
def disk_of(size):
    """No file can grow beyond this many bytes."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "flags",
    [
        "--out coarse.nc",
        "--out folder/../terrain.nc",
        "--out link.nc",
        "--out coarse.nc --coarse link.nc",
        "--out hard.nc",
        "--out coarse.nc --coarse coa*.nc",
        "--out other.nc --land other.nc",
        "--out other.nc --stations other.nc",
        "--out other.nc --stations coarse.nc --station-places other.nc",
        "--out other.nc --model other.nc",
        "--out store.zarr --coarse store.zarr",
        "--out store.zarr --coarse store.zarr/inner.nc",
        "--out store.zarr/inner.nc --coarse store.zarr",
    ],
)
def test_a_destination_that_would_damage_an_input_is_refused(flags, capsys):
    for name in ("folder", "store.zarr"):
        Path(name).mkdir()
    for name in ("other.nc", "store.zarr/inner.nc"):
        Path(name).write_text("precious")
    Path("link.nc").symlink_to("coarse.nc")
    os.link("coarse.nc", "hard.nc")
    before = contents()
    assert run(flags) == 2
    assert "an input of this run" in capsys.readouterr().err
    assert contents() == before


@pytest.mark.parametrize("lacking", [1, 6_000, 30_000])
@pytest.mark.parametrize("name", ["out.nc", "out.tif"])
def test_a_full_disk_gives_one_line_and_keeps_the_earlier_file(name, lacking, capfd):
    assert run(f"--out {name}") == 0
    before = contents()
    capfd.readouterr()
    with disk_of(Path(name).stat().st_size - lacking):
        assert run(f"--out {name}") == 1
    printed, error = capfd.readouterr()
    (line,) = error.splitlines()
    assert line.startswith(f"finefield: Cannot write {name}")
    assert line.endswith("cannot resume.")
    assert "Wrote" not in printed
    assert contents() == before


@pytest.mark.parametrize(("share", "failing"), [(0.5, "stage1.safetensors"), (2, "stage1.pt")])
def test_a_full_disk_ends_training_in_one_line(sample, share, failing, capfd):
    xr.concat(map(sample.truth, range(4)), "time")[:, 304:368, 416:480].to_netcdf("fine.nc")
    sample.terrain[304:368, 416:480].to_netcdf("hills.nc")
    Path("quick.toml").write_text('start = "temperature"\nvalidation_cases = 1\n')
    command = "train quick.toml --steps 1 --truth fine.nc --terrain hills.nc --out mine.safetensors"
    with disk_of(int(share * (ROOT / "assets/temperature.safetensors").stat().st_size)):
        assert cli.main(command.split()) == 1
    line = capfd.readouterr().err.splitlines()[-1]
    assert line.startswith(f"finefield: Cannot write {Path('mine.run', failing)}")
    assert line.endswith("Run it again to resume.")


def test_ctrl_c_gives_one_line(monkeypatch, capsys):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(xr.Dataset, "to_netcdf", interrupted)
    assert run("--out out.nc") == 130
    assert capsys.readouterr().err == "finefield: Interrupted. This run cannot resume.\n"


def flags_of(command):
    parser = argparse.ArgumentParser()
    cli._command(command).configure(parser)
    return set(parser._option_string_actions)


@pytest.mark.parametrize("command", cli.COMMANDS)
def test_a_command_that_takes_a_file_takes_all_its_flags(command):
    flags = flags_of(command)
    roles = [role for role in ROLES if cli.flag_of(Option(role)) in flags]
    needed = {cli.flag_of(Option(fact, role)) for role in roles for fact in FACTS}
    if "--stations" in flags:
        needed |= {flag for flag in flags_of("downscale") if flag.startswith("--station-")}
    if "--terrain" in flags:
        needed.add("--statistic")
    assert not needed - flags


def test_every_option_that_the_code_spells_out_is_some_commands_flag():
    flags = set().union(*map(flags_of, cli.COMMANDS))
    paths = [*ROOT.glob("engine/**/*.py"), *ROOT.glob("training/*.py")]
    nodes = (node for path in paths for node in ast.walk(ast.parse(path.read_text("utf-8"))))
    options = [
        Option(*(argument.value for argument in node.args))
        for node in nodes
        if isinstance(node, ast.Call)
        and getattr(node.func, "id", None) == "Option"
        and all(isinstance(argument, ast.Constant) for argument in node.args)
        and {keyword.arg for keyword in node.keywords} <= {"value"}
    ]
    assert options
    assert not set(map(cli.flag_of, options)) - flags


@pytest.mark.parametrize(
    ("option", "words"),
    [
        (Option("units", "coarse_terrain"), "--coarse-terrain-units"),
        (Option("time_zone", "stations"), "--station-time-zone"),
        (Option("running_total", value="day"), "--running-total day"),
        (Option("units", "truth"), "the truth units (which `finefield downscale` does not take)"),
    ],
)
def test_a_message_names_only_flags_of_the_running_command(monkeypatch, capsys, option, words):
    def refuse(_):
        raise InputError("Give ", option, ".")

    monkeypatch.setattr(downscale, "run", refuse)
    assert run("--out out.nc") == 2
    assert capsys.readouterr().err == f"finefield: Give {words}.\n"


def test_serve_takes_the_statistic_that_it_asks_for(sample):
    days = xr.concat(map(sample.coarse, range(2)), "time")
    del days.attrs["cell_methods"]
    days.to_netcdf("days.nc")
    hours = pd.date_range("2011-09-30", periods=48, freq="h", tz="UTC")
    pd.DataFrame({"time": hours, "lon": -107, "lat": 39, "value": 15 + hours.hour / 4}).to_csv(
        "hours.csv", index=False
    )
    files = {"coarse": [Path("days.nc")], "terrain": [Path("terrain.nc")]}
    files |= {"stations": Path("hours.csv"), "station_units": "degC"}

    def readings(**flags):
        source = own_files.open_source(**files, **flags)
        result = source.downscaler.run(source.data, Settings("nearest"), source.stations.rows)
        return result.posterior_mean.sel(lon=-107, lat=39, method="nearest").values

    with pytest.raises(InputError) as refusal:
        readings()
    assert "statistic" in [option.name for option in refusal.value.options]
    assert readings(statistic="maximum") == pytest.approx([20.75, 20.75], abs=0.01)
