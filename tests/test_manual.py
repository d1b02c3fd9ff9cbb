"""The manual's snippets and commands, in the order of each page; long ones at a reduced size."""

import re
import shlex
from pathlib import Path

import panel.command
import pytest
import xarray as xr

import finefield
from finefield.app.cli import main, parse
from finefield.app.dashboard import hosting
from finefield.data import fields
from finefield.data.grids import grid_of
from finefield.data.resampling import onto
from finefield.data.tables import Upload, read_stations

ROOT = Path(__file__).parents[1]
REDUCED = {
    "train": "quick.toml --steps 2",
    "serve": "--port 0 --cache cache",
}
SMALL_SWEEP = "--regions Small=-107,38,-106,39 --densities 1 --guidance 1 --members 1"
INSTALLING = ("make ", "python -m venv ", ". .venv", "pip install ")  # `make test` has done these
WRITTEN = {
    "tutorial.md": ["indices.csv", "degree-days.nc"],
    "practice.md": ["shipped.nc"],
    "zones.md": ["means.csv", "indices.parquet", "hot-days.nc", "direct.csv"],
    "your-data.md": ["result.nc", "alone.nc.points.csv"],
    "hazards.md": ["hazard.nc"],
    "dashboard.md": ["cache"],
    "evaluation.md": ["study/report.html", "trade-off/scores.csv"],
    "scale.md": ["run.zarr"],
    "training.md": ["mine.run/verdict.txt", "mine.tif", "shared.safetensors"],
}


def blocks(page, languages="python|sh"):
    return re.findall(rf"```({languages})\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ELSEWHERE = ("fetch.md", "projections.md", "stations.md")  # run by their features' own tests
RUNNABLE = [page for page in PAGES if blocks(page) and page.name not in ELSEWHERE]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Holds the files that the pages name. `serve` does all but listen: the browser tests do."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["finefield"])
    monkeypatch.setattr(panel.command, "main", lambda: None)
    monkeypatch.setattr(hosting, "warm_scenes", lambda _: None)
    monkeypatch.setattr(hosting, "_hosted", {})
    monkeypatch.setattr(hosting, "results", [])
    Path("quick.toml").write_text('start = "temperature"\nvalidation_cases = 1\n')
    exec(blocks(ROOT / "docs/practice.md")[0][1], {})
    return tmp_path


def as_if_fetched(real):
    """Real ERA5 and terrain, for five days. The stations are cells of HadUK-Grid, for three."""
    (folder := Path("data/era5")).mkdir(parents=True)
    era5 = real / "era5_-7_-3_49.5_51.5_may_2018.nc"
    hours = xr.load_dataset(era5).sel(time=slice("2018-05-01", "2018-05-07")).drop_encoding()
    hours[["t2m"]].to_netcdf(folder / "temperature-2018-05.nc")
    hours[["lsm"]].isel(time=0).to_netcdf("data/era5-land.nc")
    terrain = fields.static(finefield.open_field(real / "dtmm.tif", "height", units="m"), "")
    terrain.drop_encoding().to_netcdf("data/terrain.nc")
    lon, lat = (axis[::9, ::9].ravel() for axis in grid_of(terrain).lonlat())
    for name in ("tmin", "tmax"):
        truth = finefield.open_field(real / f"tas{name[1:]}1km.tif")
        cells = onto(truth, terrain, name)[1:4, ::9, ::9]
        table = cells.to_dataframe(f"{name}_degC").reset_index()[["time", f"{name}_degC"]]
        table = table.assign(lon=[*lon] * 3, lat=[*lat] * 3).dropna()
        table.to_csv(f"data/ghcn-{name}.csv", index=False)


def run_line(line, torchrun):
    program, *words = shlex.split(line, comments=True)
    if program == "torchrun":
        at = words.index("train") + 1
        return torchrun(*words[:at], *REDUCED["train"].split(), *words[at:])
    assert program == "finefield", f"Nothing runs {line}"
    if words[0] == "fetch":  # test_fetch.py runs it, against local copies of the archives
        return parse(words)
    last = SMALL_SWEEP.split() if "sda" in words else []
    assert main([words[0], *REDUCED.get(words[0], "").split(), *words[1:], *last]) == 0


def numbers(text):
    return [float(number) for number in re.findall(r"\d+\.?\d*", text)]


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.name)
def test_the_page_runs(folder, page, capsys, torchrun, request):
    if page.name == "tutorial.md":
        as_if_fetched(request.getfixturevalue("shared") / "cornwall-2018-05")
    for language, text in blocks(page, "python|sh|text"):
        if language == "python":
            capsys.readouterr()
            exec(text, names := {})
            assert "result" not in names or 10 < names["result"].posterior_mean.mean() < 45
        elif language == "text":
            assert numbers(capsys.readouterr().out) == pytest.approx(numbers(text), abs=0.021)
        else:
            for line in text.replace("\\\n", " ").splitlines():
                if not line.startswith(INSTALLING):
                    run_line(line, torchrun)
    assert all((folder / name).exists() for name in WRITTEN.get(page.name, []))


def test_the_workshops_table_has_one_reading_to_leave_out(model, sample):
    ((_, text),) = blocks(ROOT / "docs/workshop.md", "csv")
    for reading, used in (("79.0", 3), ("26.0", 4)):
        table = read_stations(Upload("mine.csv", text.replace("79.0", reading).encode()))
        result = model.downscale(sample.coarse(0), sample.terrain, (-109, 37, -104, 41), table)
        assert f"Used {used} of 4" in result.notes


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    text = page.read_text("utf-8")
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    for script in re.findall(r"benchmarks/\w+\.\w+", text):
        assert (ROOT / script).exists()
