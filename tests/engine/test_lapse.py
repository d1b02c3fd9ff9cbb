import numpy as np
import pytest
import torch
import xarray as xr

from finefield import Settings, load_model
from finefield.core.conditioning import condition
from finefield.core.regrid import CoarseMap, blur
from finefield.data.inputs import Inputs
from finefield.data.reading import open_field
from finefield.data.scene import Scene
from finefield.settings import Preparation


def lapse_of(truth, terrain, factor, **options):
    grid = CoarseMap.of_blocks(truth.shape, (factor, factor))
    coarse = grid.block_mean(truth)
    return condition(grid, coarse, terrain, coarse_error=0, statistic="mean", **options).lapse


def island():
    """Heights in metres of hills around a crest, and below zero off the shore."""
    y, x = torch.meshgrid(torch.linspace(-1, 1, 96), torch.linspace(-1, 1, 96), indexing="ij")
    return 150 - 300 * (x**2 + 2 * y**2) + 40 * (9 * x).sin() * (7 * y).cos()


@pytest.mark.parametrize("contrast", [-5, 5])
@pytest.mark.parametrize("water", ["missing", "zero", "sea bed", "lake"])
def test_cold_or_warm_water_does_not_pass_for_an_effect_of_height(water, contrast):
    bed = island()
    terrain = {
        "missing": bed.where(bed > 0, torch.nan),
        "zero": bed.relu(),
        "sea bed": bed,
        "lake": bed.relu() + 372,
    }[water]
    truth = 15 - 6.5e-3 * bed.relu() + contrast * (bed <= 0)
    assert lapse_of(truth, terrain, 8)[bed > 0].mean() == pytest.approx(-5, abs=2.5)


def test_an_inversion_comes_through_a_coast():
    bed = 8 * island()
    truth = 5e-3 * bed.relu() + 5 * (bed <= 0)
    assert lapse_of(truth, bed.relu(), 8)[bed > 0].mean() == pytest.approx(5, abs=1)


def test_terrain_cut_to_a_catchment_keeps_the_inversion_of_the_coarse_terrain(terrain):
    heights = torch.from_numpy(terrain.values).float()
    catchment = torch.full_like(heights, torch.nan)
    catchment[36:60, 40:70] = heights[36:60, 40:70]
    orography = CoarseMap.of_blocks(heights.shape, (8, 8)).block_mean(heights)
    lapse = lapse_of(3e-3 * heights, catchment, 8, coarse_terrain=orography)
    assert lapse[36:60, 40:70].mean() == pytest.approx(3, abs=0.5)


@pytest.mark.parametrize("sea", [np.nan, 0])
@pytest.mark.parametrize("source", ["ERA5", "ERA5 and mask", "UKCP18", "UKCP18 and orography"])
def test_maxima_over_cornwall_fall_with_height_on_every_day(shared, source, sea):
    folder = shared / "cornwall-2018-05"
    terrain = open_field(folder / "dtmm.tif", "height", units="m").load()
    options = {}
    if source.startswith("ERA5"):
        path = folder / "era5_-7_-3_49.5_51.5_may_2018.nc"
        options["preparation"] = Preparation(daily="maximum")
    else:
        path = next(folder.glob("tasmax_rcp85_*.nc"))
    if source.endswith("mask"):
        options["coarse_land"] = open_field(path, "land")
    if source.endswith("orography"):
        options["coarse_terrain"] = open_field(next(folder.glob("orog_*.nc")), "height")
    inputs = Inputs.of(open_field(path).load(), terrain.fillna(sea), **options)
    scene = Scene.of(inputs, region=None, stride=8)
    model, means = load_model(device="cpu"), []
    for step in range(scene.steps):
        case = scene.case(model.model, Settings(), step)
        assert case.conditioning.lapse[scene.heights > 0].mean() < -2
        means.append(case.mean)
    heights, mean = (x.where(scene.heights > 0, torch.nan) for x in (scene.heights, sum(means)))
    assert ((heights - blur(heights, 3)) * (mean - blur(mean, 3))).nanmean() < 0


def test_a_real_alpine_inversion_comes_through(shared):
    inca = xr.load_dataset(shared / "inca-tirol" / "inca.nc")
    terrain, hours = (torch.tensor(inca[name].values).float() for name in ("elevation", "tas"))
    relief = (terrain - blur(terrain, 12)).flatten() / 1000
    slopes = [np.polyfit(relief, (hour - blur(hour, 12)).flatten(), 1)[0] for hour in hours]
    lapses = [lapse_of(hour, terrain, 12) for hour in hours]
    assert lapses[np.argmax(slopes)].mean() > 0
    assert np.corrcoef(slopes, [lapse.mean() for lapse in lapses])[0, 1] > 0.9
