"""The embedded projection: does downscaling keep its change signal?"""

import functools
import html
from collections.abc import Iterator

import numpy as np
import pandas as pd
import panel as pn
from bokeh import models
from panel import widgets

from finefield.app.dashboard.layers import Display
from finefield.app.dashboard.runner import Errand
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.map_plot import BORDER, degree_labels
from finefield.app.dashboard.views.tab import Tab
from finefield.app.dashboard.views.widgets import control, small_print, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots import palette
from finefield.app.plots import projection_style as style
from finefield.downscaler import load_model
from finefield.progress import Progress
from finefield.projections.assessment import PERCENTILES, Assessment
from finefield.projections.periods import Period
from finefield.projections.run import project
from finefield.projections.sample import NOTE, PERIODS, load_projection
from finefield.projections.tally import FIELDS

Panels = list[tuple[str, np.ndarray, style.Scale]]  # three maps, with titles
PREVIEW = 7  # years from one to the next in the first, quick look
GRAPHS = {
    "distributions": "Share of values (%) by temperature ({value})",
    "shifts": "Shift ({difference}) by percentile",
    "spreads": "Share of years (%) by their spread ({difference})",
}
TABLES = """
.tables { display: flex; flex-wrap: wrap; gap: 0 2em; color: var(--ink); font-size: 11.5px }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; line-height: 1.25 }
th, td { padding: 0 6px; text-align: right; font-weight: 400; border-bottom: 1px solid var(--edge) }
"""


def _change(assessment: Assessment, period: Period, display: Display) -> Panels:
    maps = {name: display.shown(v, "difference") for name, v in assessment.change(period).items()}
    both = style.change_scale(assessment, [maps["interpolated"], maps["downscaled"]])
    scales = both, both, style.change_scale(assessment, [maps["difference"]])
    units = display.units("difference")
    titles = (f"Change since {PERIODS[0].name}: {name} ({units})" for name in maps)
    return list(zip(titles, maps.values(), scales, strict=True))


def _hottest(assessment: Assessment, _: Period, display: Display) -> Panels:
    maps, units = display.shown(assessment.highest().fields(), "value"), display.units("value")
    scale = style.value_scale(assessment, maps)
    titles = (f"{style.highest_title(assessment)}, {name} ({units})" for name in FIELDS)
    return [(title, values, scale) for title, values in zip(titles, maps, strict=True)]


def _correction(assessment: Assessment, period: Period, display: Display) -> Panels:
    means, units = display.shown(assessment.tallies[period].means, "value"), display.units("value")
    correction = display.shown(assessment.correction(period), "difference")
    scale = style.value_scale(assessment, means)
    title = f"The mean correction ({display.units('difference')})"
    return [
        (f"Mean of {period.name}: interpolated ({units})", means[1], scale),
        (f"Mean of {period.name}: downscaled ({units})", means[2], scale),
        (title, correction, style.change_scale(assessment, [correction])),
    ]


MAPS = {"Change signal": _change, "Hottest year": _hottest, "Mean correction": _correction}


def _project(scenario: str, every: int, progress: Progress) -> Assessment:
    """The sample is of temperature, whatever model the server was started with."""
    model, inputs = load_model("temperature"), load_projection(scenario)
    return project(model, inputs, PERIODS, every=every, progress=progress)


class Map:
    def __init__(self, name: str) -> None:
        self.plot = plots.graph(name, match_aspect=True, min_border_right=BORDER)
        self.plot.grid.visible = False
        self.plot.xaxis.formatter, self.plot.yaxis.formatter = map(degree_labels, ("EW", "NS"))
        self.plot.x_range.range_padding = self.plot.y_range.range_padding = 0
        self.source = plots.source("image", "x", "y", "dw", "dh")
        self.colours = models.LinearColorMapper(
            list(palette.DIVERGING), low=0, high=1, nan_color=palette.MISSING
        )
        self.plot.image(source=self.source, color_mapper=self.colours)
        bar = models.ColorBar(color_mapper=self.colours, width=9, padding=3)
        self.plot.add_layout(bar, "right")
        self.plot.add_tools(models.HoverTool(tooltips="@image{0.00}"))

    def show(
        self, assessment: Assessment, title: str, values: np.ndarray, scale: style.Scale
    ) -> None:
        lon, lat = assessment.lon[0], assessment.lat[:, 0]
        dx, dy = lon[1] - lon[0], lat[1] - lat[0]
        self.plot.title.text = title
        self.plot.aspect_scale = float(np.cos(np.radians(lat.mean())))
        self.colours.update(palette=list(scale.colours), low=scale.low, high=scale.high)
        place = {
            "x": lon[0] - dx / 2,
            "y": lat[0] - dy / 2,
            "dw": dx * len(lon),
            "dh": dy * len(lat),
        }
        image = {"image": [np.ascontiguousarray(values, "f4")]}
        plots.send(self.source, image | {key: [float(value)] for key, value in place.items()})


class ProjectionsView(Tab):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.work = self.follow("Projecting", lambda: self.state.scenario, self._steps)
        self.depends("projected", "diagnostic", "fahrenheit", on_session=False)
        self.maps = [Map(f"projection-map-{place}") for place in range(3)]
        self.graphs = {name: plots.graph(f"projection-{name}") for name in GRAPHS}
        self.curves = {name: plots.source("xs", "ys", "colour") for name in GRAPHS}
        for name, plot in self.graphs.items():
            plot.multi_line(source=self.curves[name], color="colour", line_width=2)
            plot.yaxis.minor_tick_line_color = None
        self.key = small_print(css_classes=["projection-key"])
        self.tables = pn.pane.HTML(
            stylesheets=[TABLES],
            css_classes=["projection-tables"],
            sizing_mode="stretch_width",
            min_height=100,
            margin=(2, 5),
            disable_math=True,
        )

    def __panel__(self) -> pn.viewable.Viewable:
        buttons = (
            control(widgets.RadioButtonGroup, self.state.param[name], width=width)
            for name, width in (("scenario", 100), ("projected", 250), ("diagnostic", 320))
        )
        cells = [(view.plot, 0, place, 3, 1) for place, view in enumerate(self.maps)]
        cells += [(plot, 3, place, 2, 1) for place, plot in enumerate(self.graphs.values())]
        caveats = " ".join([NOTE, *(f"{lead} {text}" for lead, text in style.CAVEATS.items())])
        parts = toolbar(*buttons), plots.grid(cells), self.key, self.tables, small_print(caveats)
        return pn.Column(*parts, sizing_mode="stretch_both")

    def _steps(self, scenario: str, errand: Errand) -> Iterator[tuple[str, Assessment]]:
        """A few years first, unless all of them are known."""
        runner = self.service.runner
        for every in (1,) if runner.cached(("projection", scenario, 1)) else (PREVIEW, 1):
            work = functools.partial(_project, scenario, every)
            yield scenario, runner.get(("projection", scenario, every), work, "slow", errand)

    @property
    def _period(self) -> Period:
        return next(period for period in PERIODS if period.name == self.state.projected)

    def _draw_curves(self, assessment: Assessment, display: Display) -> None:
        colours, shifts = style.period_colours(assessment), assessment.shifts()
        units = {quantity: display.units(quantity) for quantity in ("value", "difference")}

        def shares(table: pd.DataFrame, quantity: str) -> pd.DataFrame:
            return 100 * table.set_axis(display.shown(table.index, quantity))

        for name, table in {
            "distributions": shares(assessment.distributions(), "value"),
            "shifts": display.shown(shifts.loc[PERCENTILES[PERCENTILES <= 99]], "difference"),
            "spreads": shares(assessment.spreads(6), "difference"),
        }.items():
            self.graphs[name].title.text = GRAPHS[name].format(**units)
            curves = {
                "xs": [table.index.to_numpy()] * table.shape[1],
                "ys": list(table.to_numpy().T.copy()),
                "colour": [colours[period] for period in table],
            }
            plots.send(self.curves[name], curves)

    def _draw_key(self, scenario: str, assessment: Assessment, display: Display) -> None:
        period, colours = self._period, style.period_colours(assessment)
        noise = display.shown(assessment.sampling_noise(period), "difference")
        lines = (f'<b style="color: {colour}">━</b> {name}' for name, colour in colours.items())
        self.key.object = (
            f"{' &nbsp; '.join(lines)} &nbsp;·&nbsp; {scenario}, from "
            f"{assessment.tallies[period].steps} years of each period. A period's mean map has "
            f"{noise:.2f} {display.units('difference')} of sampling noise."
        )

    def draw(self) -> None:
        if self.work.result is None:
            return
        scenario, assessment = self.work.result
        display = Display(assessment.variable, self.state.fahrenheit)
        self._draw_key(scenario, assessment, display)
        panels = MAPS[self.state.diagnostic](assessment, self._period, display)
        for view, panel in zip(self.maps, panels, strict=True):
            view.show(assessment, *panel)
        self._draw_curves(assessment, display)
        tables = style.mean_tables(assessment, display.fahrenheit)
        if MAPS[self.state.diagnostic] is _hottest:
            year = assessment.highest_table().apply(
                lambda column: display.shown(
                    column, "value" if column.name in FIELDS else "difference"
                )
            )
            tables = {f"That year ({display.units('value')})": style.as_html(year)}
        parts = (
            f"<div><b>{html.escape(title)}</b>{table}</div>" for title, table in tables.items()
        )
        self.tables.object = f'<div class="tables">{"".join(parts)}</div>'
