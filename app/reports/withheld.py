"""Scores at withheld stations as one self-contained HTML page."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from finefield.app.plots import drawing
from finefield.app.plots.printing import print_graphs
from finefield.app.reports.page import data_url, write_page
from finefield.data.inputs import Inputs
from finefield.diagnostics.comparison import method_labels
from finefield.diagnostics.skill import rmse
from finefield.experiments.withheld import Withholding, pooled_scores
from finefield.runs.job import LoadedModel
from finefield.settings import Settings

BANDS = 6  # of elevation, with equal numbers of readings
WORST = 10  # stations
MOST_MARKED = 40  # times
HEADINGS = {
    "rmse": "RMSE",
    "mae": "MAE",
    "bias": "Bias",
    "crps": "Fair CRPS",
    "spread_skill": "Spread / skill",
    "coverage": "In the 90% interval",
    "ratio": "RMSE ratio",
    "ratio_low": "from",
    "ratio_high": "to",
    "readings": "Readings",
    "times": "Times",
}


def _html(table: pd.DataFrame) -> str:
    return table.to_html(float_format="{:.3f}".format, na_rep="", border=0, index_names=False)


def _figure(errors: pd.DataFrame, units: str) -> Figure:
    """Each method's RMSE by time, and by band of elevation."""
    bands = (errors["elevation"].rank(pct=True) * BANDS).clip(upper=BANDS - 1) // 1
    errors = errors.assign(band=errors["elevation"].groupby(bands).transform("median"))
    by_time, by_band = (
        errors.pivot_table("error", by, "method", aggfunc=rmse)[errors["method"].unique()]
        for by in ("date", "band")
    )
    ylabel, dates = f"RMSE ({units})", drawing.named_places(list(by_time.index), 3)
    in_time = drawing.curves(dict(by_time.items()), markers=len(by_time) <= MOST_MARKED)
    panels = [
        drawing.graph(in_time, "", "Time", ylabel, **dates),
        drawing.graph(drawing.curves(dict(by_band.items())), "", "Elevation (m)", ylabel),
    ]
    return print_graphs(panels, size=(5.2, 3.8))


def _worst_stations(errors: pd.DataFrame) -> pd.DataFrame:
    first = errors[errors["method"] == errors["method"].iloc[0]]
    stations = first.groupby(["name", "lon", "lat", "elevation"], dropna=False, observed=True)
    table = stations["error"].agg(rmse=rmse, bias="mean", readings="size").nlargest(WORST, "rmse")
    return table.reset_index().astype({"elevation": int}).set_index("name").rename(columns=HEADINGS)


def write_report(
    path: Path,
    scores: pd.DataFrame,
    models: Mapping[str, LoadedModel],
    inputs: Inputs,
    settings: Settings,
    withholding: Withholding,
) -> None:
    errors = scores.assign(method=method_labels(scores), error=scores["mean"] - scores["value"])
    units = inputs.variable.difference_units
    write_page(
        "withheld.html",
        path,
        models=models,
        inputs=inputs,
        settings=settings,
        withholding=withholding,
        units=units,
        first=errors["method"].iloc[0],
        pooled=_html(pooled_scores(scores).rename(columns=HEADINGS)),
        figure=data_url(_figure(errors, units)),
        worst=_html(_worst_stations(errors)),
    )
