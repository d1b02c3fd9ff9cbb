"""Small parts that the plots share. Plots are made once, and updated in place."""

from typing import Any

import numpy as np
import panel as pn
from bokeh import models
from bokeh.plotting import figure


def source(*columns: str) -> models.ColumnDataSource:
    return models.ColumnDataSource({column: [] for column in columns})


def send(target: models.ColumnDataSource, data: dict[str, Any]) -> None:
    """Sending data to the browser costs far more than comparing it."""

    def same(name: str) -> bool:
        old, new = np.asarray(target.data.get(name, [])), np.asarray(data[name])
        return np.array_equal(old, new, equal_nan=old.dtype.kind == new.dtype.kind == "f")

    if not all(map(same, data)):
        target.data = data


def graph(
    name: str, title: str = " ", x_label: str = "", y_label: str = "", **options: Any
) -> figure:
    return figure(
        name=name,
        title=title,
        x_axis_label=x_label,
        y_axis_label=y_label,
        tools="",
        toolbar_location=None,
        sizing_mode="stretch_both",
        **options,
    )


def note_on(plot: figure) -> models.Label:
    """Says why a plot is empty."""
    note = models.Label(
        x=8, y=8, x_units="screen", y_units="screen", text="", padding=4, visible=False
    )
    plot.add_layout(note)
    return note


def say(note: models.Label, text: str) -> None:
    note.update(text=text, visible=bool(text))


def grid(cells: list[tuple], columns: Any = "minmax(0, 1fr)") -> pn.pane.Bokeh:
    """Each cell is a plot, its row and column, and optionally how many of each it spans."""
    box = models.GridBox(
        children=cells, rows="minmax(0, 1fr)", cols=columns, sizing_mode="stretch_both"
    )
    return pn.pane.Bokeh(box, sizing_mode="stretch_both", margin=0)


def legend_below(plot: figure, **options: Any) -> None:
    plot.legend.update(
        orientation="horizontal", margin=0, padding=2, spacing=8, location="center", **options
    )
    plot.add_layout(plot.legend[0], "below")


def label_dates(plot: figure, dates: dict[int, str]) -> None:
    """The x axis counts dates, so that any calendar fits on it."""
    plot.xaxis[0].ticker.ticks = list(dates)[:: -(-len(dates) // 4)]
    plot.xaxis.major_label_overrides = {day: date.replace(" ", "\n") for day, date in dates.items()}
    plot.x_range.update(start=min(dates) - 0.5, end=max(dates) + 0.5)


def dated_graph(name: str) -> figure:
    plot = graph(name, x_range=(0, 1))
    plot.xaxis.ticker = models.FixedTicker()
    return plot
