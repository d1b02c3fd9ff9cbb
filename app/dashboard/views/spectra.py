"""Power spectra."""

from bokeh import models

from finefield.app.dashboard.layers import Display
from finefield.app.dashboard.views import plots
from finefield.app.plots import palette
from finefield.experiments.outcome import Outcome

NOTE = """Members should follow the truth down to the smallest scales. The mean falls below it, as
it averages away the detail that nothing pins down."""


class Spectra:
    def __init__(self) -> None:
        self.plot = plot = plots.graph(
            "spectra",
            "Radially averaged power spectra",
            "Wavelength (km)",
            x_axis_type="log",
            y_axis_type="log",
        )
        plot.x_range.flipped, plot.xaxis.formatter = True, models.PrintfTickFormatter(format="%g")
        self.curves = {
            name: plots.source("x", "y") for name in ("Truth", "Interpolation", "Members", "Mean")
        }
        for name, data in self.curves.items():
            plot.line(
                "x",
                "y",
                source=data,
                color=palette.LINES[name],
                line_width=2,
                legend_label=name,
                name=name,
            )

    def draw(self, outcome: Outcome, display: Display) -> None:
        spectra, square = outcome.spectra(), display.shown(1.0, "difference") ** 2
        self.plot.yaxis.axis_label = f"Power ({display.units('difference')}²)"
        for name, data in self.curves.items():
            wavelength, power = spectra.get(name, ([], []))
            plots.send(
                data, {"x": wavelength, "y": [square * p if p > 0 else float("nan") for p in power]}
            )
