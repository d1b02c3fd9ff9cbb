"""The words and tables of a projection, which the report and the dashboard share."""

import numpy as np
import pandas as pd

from finefield.app.plots.layers import Display
from finefield.projections.assessment import Assessment
from finefield.projections.periods import Period

CAVEATS = {
    "Preserved by construction.": (
        "With a coarse error of 0, every member averages back to the coarse field, cell by cell. "
        "So means, mass and their change over whole coarse cells agree with the projection "
        "whatever the model learned. That checks the arithmetic, not the skill."
    ),
    "Not validated.": (
        "No fine truth exists for the future. The model assumes that fine detail follows from a "
        "coarse field as it did in training, so it cannot show local feedbacks such as lost snow. "
        "The spread is that of downscaling, and of any coarse members that were given."
    ),
}


def highest_title(assessment: Assessment, period: Period | None = None) -> str:
    word = assessment.variable.superlative
    date = assessment.highest(period).date[: {"year": 4, "month": 7}.get(assessment.time_step)]
    return f"The {word} {assessment.time_step}: {date}"


def units(assessment: Assessment, quantity: str, fahrenheit: bool = False) -> str:
    """Of a "value", a "difference" or an "offset", which for an amount is relative."""
    own = Display(assessment.variable, fahrenheit).units(quantity.replace("offset", "difference"))
    if not assessment.is_amount:
        return own
    return "%" if quantity == "offset" else f"{own}/{assessment.time_step}"


def as_html(table: pd.DataFrame, digits: int = 2, sign: str = "") -> str:
    """A table with its text escaped, and without negative zeros."""
    shown = table.map(lambda v: v if isinstance(v, str) else f"{v:{sign}z.{digits}f}", "ignore")
    return shown.to_html(na_rep="", border=0)


def periods_table(assessment: Assessment) -> str:
    noise = f"sampling noise ({units(assessment, 'difference')})"
    rows = {
        period.name: {
            "years": period.years,
            "global warming (K)": np.nan if period.warming is None else period.warming,
            f"{assessment.time_step}s downscaled": f"{tally.steps:,}",
            noise: assessment.sampling_noise(period) or np.nan,
        }
        for period, tally in assessment.tallies.items()
    }
    return as_html(pd.DataFrame(rows).T.dropna(axis=1, how="all"))


def mean_tables(assessment: Assessment, fahrenheit: bool = False) -> dict[str, str]:
    shown = Display(assessment.variable, fahrenheit).shown
    quantities = "value", "difference", "offset"
    level, change, offset = (units(assessment, quantity, fahrenheit) for quantity in quantities)
    offsets = as_html(shown(assessment.offsets(), "difference"), 4, "+")
    tables = {
        f"Domain mean ({level})": as_html(shown(assessment.domain_means(), "value"), 3),
        f"Its change ({change})": as_html(shown(assessment.signals(), "difference"), 4, "+"),
        f"Downscaled minus each other field ({offset})": offsets,
    }
    if assessment.member_means:
        signals = shown(assessment.member_signals(), "difference")
        tables[f"Each coarse member's change ({change})"] = as_html(signals, 3, "+")
    if assessment.is_amount:
        tables[f"Mass (Gt/{assessment.time_step})"] = as_html(assessment.masses(), 4)
    return tables
