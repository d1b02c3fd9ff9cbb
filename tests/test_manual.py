"""The manual's snippets and commands, in the order of each page; long ones at a reduced size."""

import re
import shlex
from pathlib import Path

import panel.command
import pytest

from finefield.app import hosting
from finefield.app.cli import main

ROOT = Path(__file__).parents[1]
REDUCED = {"train": ["quick.toml", "--steps", "2"], "serve": ["--port", "0", "--cache", "cache"]}


def blocks(page):
    return re.findall(r"```(python|sh)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Holds the tutorial's files. `serve` does all but listen, which the browser tests cover."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["finefield"])
    monkeypatch.setattr(panel.command, "main", lambda: None)
    monkeypatch.setattr(hosting, "warm_scenes", lambda _: None)
    monkeypatch.setattr(hosting, "_hosted", {})
    monkeypatch.setattr(hosting, "finished", [])
    Path("quick.toml").write_text('start = "temperature"\nvalidation_cases = 2\n')
    exec(blocks("docs/tutorial.md")[0][1], {})
    return tmp_path


@pytest.mark.parametrize(
    ("page", "written"),
    [
        ("README.md", []),
        ("docs/tutorial.md", ["shipped.nc", "mine.run/verdict.txt", "mine.tif"]),
        ("docs/your-data.md", ["result.nc"]),
        ("docs/hazards.md", ["hazard.nc"]),
        ("docs/dashboard.md", ["cache"]),
        ("docs/evaluation.md", []),
    ],
)
def test_the_page_runs(folder, page, written):
    ran = 0
    for language, text in blocks(page):
        if language == "python":
            exec(text, names := {})
            assert "result" not in names or 10 < names["result"].posterior_mean.mean() < 45
            ran += 1
        for line in text.replace("\\\n", " ").splitlines() if language == "sh" else ():
            if line.startswith("finefield "):
                _, command, *flags = shlex.split(line, comments=True)
                assert main([command, *REDUCED.get(command, []), *flags]) == 0
                ran += 1
    assert ran
    assert all((folder / name).exists() for name in written)
