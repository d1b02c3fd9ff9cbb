"""Does bias adjustment remove a known bias and keep the change signal? Do seeds move change maps?

python benchmarks/bias.py DATA/iberia-cordex

The CORDEX winters are the truth, and their 2 x 2 block means with a bias added are the model. The
first ten winters are the reference, and the next ten are held out.
"""

import dataclasses
import sys
from pathlib import Path

import numpy as np
import xarray as xr

import finefield
from finefield.data import fields
from finefield.projections import sample
from finefield.projections.run import DEFAULTS, project

REFERENCE, HELD_OUT = slice("1982-12", "1992-02"), slice("1992-12", "2002-02")
PAST, FUTURE = slice("1982", "2002"), slice("2080", "2100")
LEVELS = np.linspace(0.05, 0.95, 19)
MOST_LEFT, MOST_MOVED = 0.1, 0.05  # of the bias; K


def with_bias(truth: xr.DataArray, past: xr.DataArray) -> xr.DataArray:
    """From -3 to +3 K across the domain, and 2 to 4 K more on the warmest days than the coldest.

    A value's quantile is taken in `past`, so the same value has the same bias in every year.
    """
    ordered = np.sort(past.values, axis=0)
    quantile = np.empty(truth.shape)
    for cell in np.ndindex(truth.shape[1:]):
        quantile[:, *cell] = np.searchsorted(ordered[:, *cell], truth.values[:, *cell]) / len(past)
    north, east = np.meshgrid(*(np.linspace(-1, 1, n) for n in truth.shape[1:]), indexing="ij")
    return truth + 3 * np.sin(2 * east + north) + (3 + north) * (quantile - 0.5)


def quantile_error(field: xr.DataArray, truth: xr.DataArray) -> float:
    """The RMS over cells and quantiles, in the held-out winters."""
    ours, true = (np.quantile(f.sel(time=HELD_OUT), LEVELS, axis=0) for f in (field, truth))
    return float(np.sqrt(np.mean((ours - true) ** 2)))


def signal(field: xr.DataArray) -> np.ndarray:
    return (field.sel(time=FUTURE).mean("time") - field.sel(time=PAST).mean("time")).values


def opened(folder: Path, prefix: str, name: str) -> tuple[xr.DataArray, ...]:
    """The fine truth, its block means, and a flat terrain."""
    fine = fields.canonical(
        finefield.open_field(folder / f"{prefix}_EUR-44_*.nc", name), name
    ).load()
    flat = xr.zeros_like(fine.isel(time=0, drop=True))
    flat.attrs = {"units": "m"}
    return fine, fine.coarsen(y=2, x=2).mean(keep_attrs=True), flat


def temperature(folder: Path) -> bool:
    fine, truth, flat = opened(folder, "tas", "temperature")
    model = with_bias(truth, truth.sel(time=PAST)).assign_attrs(truth.attrs)
    found = finefield.adjust_bias(model, flat, fine.sel(time=REFERENCE))["tas"]
    shift = (truth - fields.read_values(truth, "degC", "The truth")).mean().item()
    before, after = quantile_error(model, truth), quantile_error(found + shift, truth)
    moved = abs(signal(found) - signal(model))
    print(f"Held-out error of the quantiles: {before:.3f} K, and {after:.3f} K once adjusted")
    print(f"  {1 - after / before:.1%} of the bias is removed; at least {1 - MOST_LEFT:.0%}")
    print(f"The change signal moves by {moved.max():.4f} K at most; under {MOST_MOVED}")
    distortion = abs(signal(model) - signal(truth)).mean()
    print(f"  The bias itself had moved it by {distortion:.2f} K on average, and that is kept")
    return after < MOST_LEFT * before and moved.max() < MOST_MOVED


def rain(folder: Path) -> None:
    fine, truth, flat = opened(folder, "pr", "precipitation")
    truth = truth.copy(data=fields.read_values(truth, "mm", "The truth")).assign_attrs(units="mm")
    model = (np.linspace(0.6, 1.8, truth.shape[2]) * truth**0.85 + 0.2).assign_attrs(truth.attrs)
    options = {"variable": "precipitation"}
    found = finefield.adjust_bias(model, flat, fine.sel(time=REFERENCE), **options)["pr"]
    before, after = quantile_error(model, truth), quantile_error(found, truth)
    changes = [100 * signal(f) / f.sel(time=PAST).mean("time").values for f in (model, found)]
    print(f"Rain's held-out error: {before:.3f} mm, and {after:.3f} mm once adjusted")
    moved = abs(changes[1] - changes[0]).mean()
    print(f"  Its mean's change of {changes[0].mean():+.1f}% moves by {moved:.1f} points in a cell")


def seeds() -> bool:
    model, inputs, maps = finefield.load_model(), sample.load_projection(), []
    periods = sample.PERIODS[0], sample.PERIODS[-1]
    for seed in (0, 1):
        found = project(model, inputs, periods, dataclasses.replace(DEFAULTS, seed=seed))
        maps.append(found.beyond_noise(periods[1]).ravel())
    gap = abs(maps[0] - maps[1]).max()
    print(f"Two seeds' downscaled minus interpolated change, of deviation {maps[0].std():.3f} K:")
    print(f"  they correlate at {np.corrcoef(maps)[0, 1]:.4f}, and differ by {gap:.1e} K at most")
    return gap < 1e-4


if __name__ == "__main__":
    met = temperature(Path(sys.argv[1]))
    rain(Path(sys.argv[1]))
    sys.exit(int(not (seeds() and met)))
