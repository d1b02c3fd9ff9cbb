"""A study as one self-contained HTML page."""

import pandas as pd

from finefield.app.reports import figures
from finefield.app.reports.page import data_url, write_page
from finefield.diagnostics.comparison import VARIANT, macro_scores, paired
from finefield.experiments.measurements import spectrum_ratios
from finefield.experiments.study import Study, stored_total

REFERENCES = ("height-kriging", "drift-kriging", "nearest")
SCORES = {
    "rmse": "RMSE ({})",
    "mae": "MAE ({})",
    "crps": "Fair CRPS ({})",
    "spread_skill": "Spread / skill",
    "hot_rmse": "RMSE on the highest 5% of cells ({})",
    "hot_crps": "CRPS on the highest 5% of cells ({})",
    "misfit": "RMSE at the stations ({})",
    "diverged": "Runs that diverged",
    "brier": "Fair Brier score",
}


def _density_table(values: pd.Series) -> str:
    """A table with a column per density, from values indexed by variant and perhaps more."""
    rows = values.dropna().rename("value").reset_index()
    names = map(figures.variant_name, rows.pop("method"), rows.pop("guidance"), strict=False)
    rows = rows.assign(method=list(names), density=rows["density"].map("{:g}%".format))
    index = [column for column in rows if column not in ("density", "value")]
    table = rows.pivot_table("value", index, "density", aggfunc="first", sort=False)
    return table.rename_axis(columns=None).to_html(
        float_format="{:.3f}".format, na_rep="", border=0, index_names=False
    )


def comparison(table: pd.DataFrame, reference: str) -> pd.Series:
    """For each variant: its RMSE ratio; the cases won; the mean gain, with its interval."""
    text = "{ratio:.3f}; {wins:.0f}/{cases:.0f}; {gain:+.3f} [{gain_low:+.3f}, {gain_high:+.3f}]"
    return paired(table, reference).apply(lambda row: text.format(**row), axis=1)


def first_models_method(table: pd.DataFrame) -> str:
    """Of several models' runs: the first model's label for a method that the last ran too."""
    return str(table["method"][table["method"].str.contains(",")].iloc[0])


def _ensemble_sections(study: Study, table: pd.DataFrame) -> dict[str, object]:
    ratios = table.groupby(VARIANT, sort=False).apply(
        lambda rows: "{:.2f} to {:.2f}".format(*spectrum_ratios(stored_total(rows, "spectra")))
    )
    levels = [f"{level:g} {study.testbed.variable.units}" for level in study.protocol.thresholds]
    first = table.loc[(table["density"] - 1).abs().idxmin()]
    name = figures.variant_name(first["method"], first["guidance"])
    mapped = table[(table[VARIANT] == first[VARIANT]).all(axis=1)]
    return {
        "spread_skill": data_url(figures.spread_skill_figure(study, table)),
        "ranks": data_url(figures.rank_figure(table)),
        "spectra": data_url(figures.spectra_figure(table)),
        "spectrum_ratios": _density_table(ratios),
        "reliability": {
            level: data_url(figures.reliability_figure(table, place))
            for place, level in enumerate(levels or ["each case's 90th percentile"])
        },
        "error": data_url(figures.error_figure(study, mapped)),
        "mapped": f"{name} at {first['density']:g}%",
    }


def write_report(study: Study, table: pd.DataFrame, most_invalid: float) -> None:
    """`table` may hold several models' runs, whose methods are then labelled apart."""
    macro = macro_scores(table).astype({"diverged": int})
    variable = study.testbed.variable
    titles = {name: title.format(variable.difference_units) for name, title in SCORES.items()}
    for level in study.protocol.thresholds:
        titles[f"brier_{level:g}"] = f"Fair Brier score above {level:g} {variable.units}"
    ensembles = table[table["spread"].notna()]
    methods = set(table["method"])
    references = [name for name in REFERENCES if name in methods and len(methods) > 1]
    if table["model"].nunique() > 1:
        references.insert(0, first_models_method(table))
    write_page(
        "evaluation.html",
        study.folder / "report.html",
        study=study,
        variable=variable,
        models=dict(zip(table["model"], table["fingerprint"], strict=True)),
        cases=len(table.groupby(["series", "date", "region"])),
        seeds=table["mask_seed"].nunique(),
        most_invalid=most_invalid,
        densities=data_url(figures.density_figure(study, table)),
        scores={
            title: _density_table(macro[name])
            for name, title in titles.items()
            if name in macro and macro[name].notna().any()
        },
        comparisons={r: _density_table(comparison(table, r)) for r in references},
        splits={
            by: _density_table(macro_scores(table, [by, *VARIANT])["rmse"])
            for by in ("series", "region")
        },
        ensembles=None if ensembles.empty else _ensemble_sections(study, ensembles),
    )
