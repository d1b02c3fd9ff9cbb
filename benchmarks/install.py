"""Installs Finefield as a new user would, and uses it: python benchmarks/install.py [wheel git]

Each way gets an empty environment outside the checkout, and the newest releases that
pyproject.toml allows. It installs the last commit, and needs the test extra and Chromium.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import numpy as np
import xarray as xr
from browser import CHROMIUM, Visitor, serving
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parents[1]
FILES = "--coarse coarse.nc --terrain terrain.nc --stations stations.csv --station-units degC"


def run(*line: object) -> None:
    subprocess.run([str(word) for word in line], check=True)


def wheel() -> object:
    run("git", "clone", "--quiet", ROOT, "clone")
    run(sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "./clone")
    return next(Path.cwd().glob("finefield-*.whl"))


def git() -> object:
    return f"git+{ROOT.as_uri()}"


def check(requirement: object) -> str:
    venv.create("env", with_pip=True)
    scripts = Path("env", "Scripts" if os.name == "nt" else "bin").absolute()
    run(scripts / "python", "-m", "pip", "install", "--quiet", requirement)
    practice = (ROOT / "docs" / "practice.md").read_text("utf-8")
    run(scripts / "python", "-c", re.findall(r"```python\n(.*?)```", practice, re.DOTALL)[0])
    run(scripts / "finefield", "downscale", *FILES.split(), "--out", "result.nc")
    result, truth = xr.load_dataset("result.nc"), xr.load_dataarray("fine.nc")
    error = float(abs(result["posterior_mean"] - truth).mean())
    assert error < 1, f"The result is {error:.2f} K from the truth."
    with (
        serving(Path.cwd(), "finefield.app", "serve", python=scripts / "python") as server,
        sync_playwright() as playwright,
    ):
        visitor = Visitor(playwright.chromium.launch(executable_path=CHROMIUM), server).open()
        spread = np.nanmean(visitor.image("spread"))
        assert not (faults := visitor.faults or server.faults), faults
        assert spread > 0.1, "The map of the spread is blank."
    return f"the result's MAE is {error:.2f} K, and the page shows a spread of {spread:.2f} K"


if __name__ == "__main__":
    os.environ.pop("PYTHONPATH", None)
    for way in sys.argv[1:] or ("wheel", "git"):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            print(f"From {way}: {check({'wheel': wheel, 'git': git}[way]())}")
