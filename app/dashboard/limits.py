"""What one visitor may ask of a shared server. The commands and Python take far more."""

from finefield.errors import InputError
from finefield.methods import METHODS, flow
from finefield.settings import Settings

FEWEST_CELLS_A_SIDE = 8
MOST_CELLS = 300_000
MOST_MEMBERS = 32
MOST_DATES = 31
MOST_EDITS = 200
# Cells x members x runs. A closed form and its members are some 20 times cheaper than the rest.
MOST_QUICK_WORK = 40_000_000
MOST_SLOW_WORK = 2_100_000
MOST_SLOW_SWEEP = 15_000_000
SLOW_STEPS = 32  # that those two allow for


def is_slow(method: str) -> bool:
    return METHODS[method].is_ensemble and METHODS[method].mean_only is None


def check_region(shape: tuple[int, ...]) -> None:
    size = f"The region has {shape[0]:,} × {shape[1]:,} cells"
    if min(shape) < FEWEST_CELLS_A_SIDE:
        raise InputError(f"{size}; each side needs {FEWEST_CELLS_A_SIDE}. Draw a larger box.")
    if shape[0] * shape[1] > MOST_CELLS:
        raise InputError(
            f"{size}, and this server takes {MOST_CELLS:,} in all. Draw a smaller box, or use "
            "`finefield downscale`."
        )


def check_work(
    cells: int, settings: Settings, runs: int = 1, most_slow: int = MOST_SLOW_WORK
) -> None:
    most = most_slow if is_slow(settings.method) else MOST_QUICK_WORK
    times = f" × {runs} runs" if runs > 1 else ""
    if settings.steps and "steps" in METHODS[settings.method].options:
        usual = SLOW_STEPS if is_slow(settings.method) else flow.STEPS
        most, times = (
            most * usual // max(settings.steps, usual),
            f"{times} in {settings.steps} steps",
        )
    if (work := cells * settings.members * runs) > most:
        raise InputError(
            f"{cells:,} cells × {settings.members} members{times} of {settings.method} is "
            f"{work:,}, and this server takes {most:,}. Choose a smaller region or fewer members."
        )
