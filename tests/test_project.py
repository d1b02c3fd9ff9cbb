"""The design's rules: imports run one way, and a new thing is one entry in one table."""

import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from finefield.app.dashboard.runner import Runner, Ticket
from finefield.app.dashboard.service import Service
from finefield.app.dashboard.sources import sample_source
from finefield.app.dashboard.state import State
from finefield.app.plots import layers
from finefield.methods import METHODS, Method
from finefield.methods.baselines import on_residuals

ROOT = Path(__file__).parents[1]
PAGES = ("panel", "bokeh", "finefield.app")
LABELLED = ("xarray", "finefield.data")
CORE = [*ROOT.glob("engine/core/**/*.py"), *ROOT.glob("engine/methods/*.py")]


def imports_of(paths):
    for path in paths:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    ("paths", "banned"),
    [
        (list(ROOT.glob("engine/**/*.py")), (*PAGES, "matplotlib", "finefield.training")),
        (list(ROOT.glob("training/**/*.py")), PAGES),
        (CORE, (*LABELLED, "finefield.runs", "finefield.experiments")),
    ],
    ids=["engine", "training", "numerical core"],
)
def test_imports_run_one_way(paths, banned):
    names = set(imports_of(paths))
    assert "torch" in names
    assert not [name for name in names if name.startswith(banned)]


def sources(*folders):
    """Each module's name, and its file."""
    for folder in folders:
        for path in (ROOT / folder).rglob("*.py"):
            parts = path.relative_to(ROOT).with_suffix("").parts
            name = ".".join(["finefield", *(parts[1:] if folder == "engine" else parts)])
            yield name.removesuffix(".__init__"), path


def test_no_imports_run_in_a_circle():
    """Those inside functions and under TYPE_CHECKING count too."""
    modules = dict(sources("engine", "training", "app"))

    def module_of(name):
        return name if name in modules else name.rpartition(".")[0]

    graph = {name: set(map(module_of, imports_of([path]))) for name, path in modules.items()}
    assert "finefield.runs.job" in graph["finefield.downscaler"]
    graphlib.TopologicalSorter(graph).prepare()  # raises CycleError, with the circle


def flags_in(source):
    """In any string but a docstring."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    strings = [
        n for n in nodes if isinstance(n, ast.Constant | ast.JoinedStr) and n not in docstrings
    ]
    return {
        flag for n in strings for flag in re.findall(r"(?<![\w-])--[a-z{][\w-]*", ast.unparse(n))
    }


def test_the_engine_and_training_spell_no_flags():
    assert flags_in('"""See --help."""; a = f"Pass --units or --{name}."') == {"--units", "--{name"}
    found = {
        name: flags_in(path.read_text("utf-8")) for name, path in sources("engine", "training")
    }
    assert not {name: flags for name, flags in found.items() if flags}


def test_help_imports_nothing_slow():
    code = "import sys, finefield.app.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "finefield.app.cli" in loaded.split()
    assert not {"torch", "numpy", "panel"} & set(loaded.split())


def test_the_first_map_waits_for_no_library_that_it_does_not_use():
    modules = "finefield.app.commands.serve, finefield.app.dashboard.views.maps"
    code = f"import sys, finefield, {modules}; finefield.load_sample(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    unused = {"matplotlib", "datashader", "metpy", "zarr", "scipy.stats", "xclim"}
    assert "panel" in loaded.split() and not unused & set(loaded.split())


def test_a_method_is_one_entry(monkeypatch, model, coarse, terrain, stations):
    def offset(problem):
        return problem.stations.residuals.values.mean().expand_as(problem.case.bilinear)

    method = Method("The mean residual.", on_residuals(offset))
    monkeypatch.setitem(METHODS, "offset", method)
    warm = stations.assign(value=stations.value + 2)
    guess = model.downscale(coarse, terrain, method="first-guess").posterior_mean
    for tile in (512, 64):
        result = model.downscale(coarse, terrain, observations=warm, method="offset", tile=tile)
        np.testing.assert_allclose(result.posterior_mean - guess, 2, atol=0.3)


def test_a_layer_is_one_entry(monkeypatch):
    def highest(outcome, _):
        return outcome.estimate.members.numpy().max(0)

    layer = layers.Layer("Highest", "field", highest, needs_members=True)
    monkeypatch.setitem(layers.LAYERS, "highest", layer)
    state = State(sample_source())
    state.param.update(region="Puget Sound", members=3)
    outcome = Service(state.source, Runner()).outcome(state.request, Ticket())
    top, mean = (layers.picture(key, outcome, state.display) for key in ("highest", "mean"))
    assert top.title == "Highest"
    assert np.nanmean(top.values - mean.values) > 0.1


NEW_VARIABLE = """
import dataclasses, pathlib
from finefield import variables
variables.VARIABLES["pressure"] = dataclasses.replace(
    variables.TEMPERATURE, name="pressure", standard_names=("surface_air_pressure",),
    units="hPa", difference_units="hPa", coarse_error_units="hPa", plausible=(300, 1100),
    usual_names=("sp",), headings="pressure", heading_units="hpa|pa", station_units=("hPa", "Pa"),
)

import finefield, xarray as xr
from finefield.app.plots import layers
from finefield.app.cli import main
sample = finefield.load_sample()
terrain = sample.terrain[304:368, 416:480]
days = xr.concat(map(sample.truth, range(4)), "time")[:, 304:368, 416:480]
fine = (100 * (1000 - terrain / 10 + days / 5)).transpose(*days.dims).rename("sp")
fine.attrs = {"units": "Pa"}
fine.to_netcdf("fine.nc"), terrain.to_netcdf("terrain.nc")
fine.coarsen(lat=8, lon=8).mean(keep_attrs=True).to_netcdf("coarse.nc")
fine[:, ::9, ::9].to_dataframe("Pressure (Pa)").to_csv("stations.csv")
pathlib.Path("recipe.toml").write_text('''
variable = "pressure"
validation_cases = 1
sources = [{ truth = "fine.nc", terrain = "terrain.nc" }]
stages = [{ network = "background", steps = 2, validations = 1 }]
''')
files = "--coarse coarse.nc --terrain terrain.nc --stations stations.csv"
assert main("train recipe.toml --out p.safetensors".split()) == 0
assert main(f"downscale --model p.safetensors {files} --members 2 --out p.nc".split()) == 0
result = finefield.open_result("p.nc")
assert result.ensemble.units == "hPa" and "Used 256 of 256" in result.notes, result.notes
assert abs(result.posterior_mean - fine / 100).mean() < 10
assert finefield.hazard(result, 750).chance.mean() > 0
assert layers.Display(variables.VARIABLES["pressure"]).colours("field")
"""


def test_a_variable_is_one_entry(tmp_path):
    subprocess.run([sys.executable, "-c", NEW_VARIABLE], cwd=tmp_path, check=True)
