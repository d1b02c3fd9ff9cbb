import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from finefield.core.conditioning import condition
from finefield.core.regrid import CoarseMap


@given(st.floats(2, 20), st.floats(2, 20), st.integers(0, 100))
def test_conserving_gives_the_coarse_means_on_any_grid(factor_y, factor_x, seed):
    torch.manual_seed(seed)
    grid = CoarseMap.of_blocks((45, 58), (factor_y, factor_x))
    fine = torch.randn(45, 58).where(torch.rand(45, 58) > 0.2, torch.nan)
    coarse = torch.randn(grid.shape) + 0 * grid.block_mean(fine)
    conserved = grid.conserve(fine, coarse)
    torch.testing.assert_close(
        grid.block_mean(conserved), coarse, equal_nan=True, atol=1e-4, rtol=0
    )
    assert torch.equal(conserved.isnan(), fine.isnan())


def test_block_means_equal_average_pooling():
    fine = torch.arange(24.0 * 30).reshape(24, 30) ** 0.5
    expected = torch.nn.functional.avg_pool2d(fine[None], (4, 6))[0]
    torch.testing.assert_close(CoarseMap.of_blocks((24, 30), (4, 6)).block_mean(fine), expected)


@pytest.mark.parametrize("lapse", [-8.0, 3.0])
def test_the_first_guess_finds_a_uniform_lapse_rate_or_an_inversion(terrain, lapse):
    heights = torch.from_numpy(terrain.values).float()
    truth, grid = 20 + lapse * heights / 1000, CoarseMap.of_blocks(terrain.shape, (8, 8))
    found = condition(grid, grid.block_mean(truth), heights, coarse_error=0, statistic="mean")
    assert found.lapse.median() == pytest.approx(lapse, abs=0.3)
    assert (found.guess - truth).std() < 0.1


def test_a_climatology_that_is_the_truth_plus_a_constant_makes_the_guess_exact(terrain, truth):
    heights, values = torch.from_numpy(terrain.values).float(), torch.from_numpy(truth.values)
    grid = CoarseMap.of_blocks(terrain.shape, (16, 16))
    options = {"coarse_error": 0, "statistic": "maximum", "climatology": values - 7}
    found = condition(grid, grid.block_mean(values), heights, **options)
    torch.testing.assert_close(found.guess, values, atol=1e-3, rtol=0)
