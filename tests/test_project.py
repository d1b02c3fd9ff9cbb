import ast
import re
import shlex
from pathlib import Path

import pytest

from finefield.app.cli import main

ROOT = Path(__file__).parents[1]
PLOTTING = ("panel", "bokeh", "holoviews", "matplotlib", "finefield.app")


def imports_of(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    ("folder", "banned"), [("engine", (*PLOTTING, "finefield.training")), ("training", PLOTTING)]
)
def test_imports_run_one_way(folder, banned):
    names = set(imports_of(folder))
    assert "torch" in names
    assert not [name for name in names if name.startswith(banned)]


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize("page", ["README.md", "docs/your-data.md"])
def test_the_manuals_python_runs(page):
    for block in blocks(page, "python"):
        exec(block, names := {})
        assert 10 < names["result"].posterior_mean.mean() < 35


@pytest.mark.parametrize("page", ["docs/your-data.md", "docs/evaluation.md"])
def test_the_manuals_commands_run(page, tmp_path, monkeypatch, coarse, terrain, stations):
    monkeypatch.chdir(tmp_path)
    coarse.to_netcdf("coarse.nc")
    terrain.to_netcdf("terrain.nc")
    stations.to_csv("stations.csv", index=False)
    for command in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        assert main(shlex.split(command)[1:]) == 0
