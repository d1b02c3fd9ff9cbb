"""Figures of a projection."""

from dataclasses import dataclass

import holoviews as hv
import numpy as np
import pandas as pd
from bokeh import palettes

from finefield.app.plots import drawing, palette
from finefield.app.plots import projection_tables as tables
from finefield.app.plots.geography import Chart
from finefield.app.plots.layers import Display
from finefield.app.plots.maps import field_map
from finefield.data.grids import Curvilinear, Geographic
from finefield.projections.assessment import Assessment
from finefield.projections.periods import Period
from finefield.projections.tally import FIELDS


def _chart(lon: np.ndarray, lat: np.ndarray) -> Chart:
    if np.allclose(lon, lon[:1]) and np.allclose(lat, lat[:, :1]):
        return Chart.of(Geographic(lat[:, 0], lon[0]))
    rows, columns = (np.arange(size, dtype=float) for size in lon.shape)
    return Chart.of(Curvilinear(rows, columns, lon, lat))


@dataclass(frozen=True)
class ProjectionFigures:
    assessment: Assessment
    fahrenheit: bool = False
    prefix: str = ""  # of every map's title

    @property
    def colours(self) -> dict[str, str]:
        """By period: grey for the reference, then from purple to orange, which suit both themes."""
        names = [period.name for period in self.assessment.periods]
        later = palettes.linear_palette(palettes.Plasma256[80:215], len(names) - 1)
        return dict(zip(names, (palette.GUIDE, *later), strict=True))

    def _units(self, quantity: str) -> str:
        return tables.units(self.assessment, quantity, self.fahrenheit)

    @property
    def _display(self) -> Display:
        return Display(self.assessment.variable, self.fahrenheit)

    def _change_colouring(self, values: np.ndarray) -> palette.Colouring:
        """Red is warmer or drier. A change of one sign gets only that half of the colours."""
        colours = palette.DIVERGING[::-1] if self.assessment.is_amount else palette.DIVERGING
        span = palette.spanning(values, colours, self._units("difference"))
        middle = len(colours) // 2
        if span.low > 0:
            return span._replace(colours=colours[middle:])
        if span.high < 0:
            return span._replace(colours=colours[:middle])
        reach = max(-span.low, span.high)
        return span._replace(low=-reach, high=reach)

    def _maps(self, fields: dict[str, np.ndarray], quantity: str) -> list[hv.Overlay]:
        """Maps by title, on one colour scale."""
        shown = self._display.shown(np.stack(list(fields.values())), quantity)
        if quantity == "difference":
            colouring = self._change_colouring(shown)
        else:
            colours = self._display.colours("field")
            colouring = palette.spanning(shown, colours, self._units("value"))
        chart = _chart(self.assessment.lon, self.assessment.lat)
        return [
            field_map(chart, values, self.prefix + title, colouring)
            for title, values in zip(fields, shown, strict=True)
        ]

    def change(self, period: Period) -> list[hv.Overlay]:
        """The change since the reference: interpolated, downscaled, and their difference."""
        change = self.assessment.change(period)
        both = {f"Change by {period.name}: {name}": change[name] for name in FIELDS[1:]}
        title = "Downscaled minus interpolated"
        if not self.assessment.is_exact:
            title += ", beyond noise"
        difference = {title: self.assessment.beyond_noise(period)}
        return self._maps(both, "difference") + self._maps(difference, "difference")

    def member_changes(self, period: Period) -> list[hv.Overlay]:
        """The least, the mean and the greatest of the coarse members' changes, in each cell."""
        changes = self.assessment.member_changes(period)
        ends = {"least": changes.min(0), "mean": changes.mean(0), "greatest": changes.max(0)}
        return self._maps(
            {f"Change by {period.name}: {k}": v for k, v in ends.items()}, "difference"
        )

    def highest(self, period: Period | None = None) -> list[hv.Overlay]:
        """The hottest or the wettest time: native, interpolated and downscaled."""
        titles = [f"{tables.highest_title(self.assessment, period)}, {name}" for name in FIELDS]
        fields = self.assessment.highest(period).fields()
        return self._maps(dict(zip(titles, fields, strict=True)), "value")

    def means(self, period: Period) -> list[hv.Overlay]:
        titles = [f"Mean of {period.name}: {name}" for name in FIELDS[1:]]
        means = self.assessment.tallies[period].means[1:]
        return self._maps(dict(zip(titles, means, strict=True)), "value")

    def corrections(self, periods: list[Period]) -> list[hv.Overlay]:
        fields = {f"Mean correction in {p.name}": self.assessment.correction(p) for p in periods}
        return self._maps(fields, "difference")

    def _by_period(self, downscaled: pd.DataFrame, native: pd.DataFrame) -> list[hv.Element]:
        """A solid line for each period's downscaled column, and a dotted one for its native one."""
        colours = self.colours | {f"{name}, native": own for name, own in self.colours.items()}
        solid, dotted = dict(downscaled.items()), dict(native.add_suffix(", native").items())
        layers = drawing.curves(solid, colours, markers=False, dash="solid")
        return layers + drawing.curves(dotted, colours, markers=False, dash="dotted")

    def _percent(self, shares: pd.DataFrame, quantity: str) -> pd.DataFrame:
        return 100 * shares.set_axis(self._display.shown(shares.index, quantity))

    def distributions(self) -> hv.Overlay:
        shares = [
            self._percent(self.assessment.distributions(field), "value")
            for field in ("downscaled", "native")
        ]
        options = {}
        if self.assessment.is_amount:
            shares = [table.where(table > 0) for table in shares]
            options = drawing.log_axis("y", shares)
        xlabel = f"{self.assessment.variable.name.capitalize()} ({self._units('value')})"
        return drawing.graph(self._by_period(*shares), "", xlabel, "Values (%)", **options)

    def shifts(self) -> hv.Overlay:
        shifts = [
            self._display.shown(self.assessment.shifts(field), "difference").rename("{:g}".format)
            for field in ("downscaled", "native")
        ]
        places = drawing.named_places(list(shifts[0].index), 7)
        ylabel = f"Shift ({self._units('difference')})"
        return drawing.graph(self._by_period(*shifts), "", "Percentile", ylabel, **places)

    def spreads(self, bins: int = 20) -> hv.Overlay:
        shares = self._percent(self.assessment.spreads(bins), "difference")
        xlabel = f"Spread ({self._units('difference')})"
        ylabel = f"{self.assessment.time_step.capitalize()}s (%)"
        table = dict(shares.items())
        layers = drawing.curves(table, self.colours, interpolation="steps-mid")
        return drawing.graph(layers, "", xlabel, ylabel)

    def offsets(self) -> hv.Overlay:
        offsets = self.assessment.offsets().add_prefix("downscaled minus ")
        colours = dict(zip(offsets, palettes.Colorblind8, strict=False))
        layers = drawing.curves(dict(offsets.items()), colours)
        layers.append(drawing.line([-0.5, len(offsets) - 0.5], [0, 0], palette.GUIDE))
        places = drawing.named_places(list(offsets.index), len(offsets))
        return drawing.graph(layers, "", "", f"Offset ({self._units('offset')})", **places)
