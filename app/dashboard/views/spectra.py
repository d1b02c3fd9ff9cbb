"""The power spectra of the result on show."""

import pandas as pd

from finefield.app.dashboard.layers import Display
from finefield.app.dashboard.views.plots import Canvas
from finefield.app.plots import ensemble
from finefield.experiments.outcome import Outcome

NOTE = """Members should follow the truth down to the smallest scales. The mean falls below it, as
it averages away the detail that nothing pins down."""


class Spectra:
    def __init__(self) -> None:
        self.canvas = Canvas("spectra")
        self.plot = self.canvas.box

    def draw(self, outcome: Outcome, display: Display) -> None:
        square = display.shown(1.0, "difference") ** 2
        power = {name: pd.Series(square * y, x) for name, (x, y) in outcome.spectra().items()}
        ylabel = f"Power ({display.units('difference')}²)"
        self.canvas.draw(ensemble.spectra, power, "Radially averaged power spectra", "km", ylabel)
