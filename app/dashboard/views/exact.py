"""The tab that sets each guidance scheme against an exact posterior."""

from functools import partial

import panel as pn

from finefield.app.dashboard.laboratory import exact_errors
from finefield.app.dashboard.request import SAMPLER_OPTIONS
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.tab import Tab
from finefield.app.dashboard.views.widgets import small_print
from finefield.app.dashboard.visit import Visit
from finefield.app.plots.sweep import EXACT_SCORES, exact_curves
from finefield.experiments.exact import METHODS
from finefield.settings import Settings

MEMBERS = 128
NOTE = (
    "A Gaussian prior on 32 × 32 cells of the Rockies, with its exact denoiser and stations that "
    "err by 0.5 K. The posterior is known, so any error is the scheme's own. 1 case, "
    f"{MEMBERS} members, λ = {{:g}}. The grey lines are what a perfect sampler would reach."
)


class ExactView(Tab):
    controls = frozenset({"guidance"})

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        steps = partial(exact_errors, self.service)
        self.errors = self.follow("Sampling", self._settings, steps, plots.REDRAW_INTERVAL)
        self.canvases = {score: plots.Canvas(score) for score in EXACT_SCORES}
        self.note = small_print(css_classes=["exact-note"])

    def __panel__(self) -> pn.viewable.Viewable:
        cells = [(canvas.box, 0, column) for column, canvas in enumerate(self.canvases.values())]
        return pn.Column(self.note, plots.grid(cells), sizing_mode="stretch_both")

    def _settings(self) -> Settings:
        sampler = {name: getattr(self.state, name) for name in SAMPLER_OPTIONS}
        guidance = 1.0 if self.state.automatic else self.state.guidance
        return Settings(members=MEMBERS, guidance=guidance, **sampler)

    def methods(self) -> list[str]:
        return list(METHODS)

    def draw(self) -> None:
        if self.errors.result is not None:
            settings, table = self.errors.result
            self.note.object = NOTE.format(settings.guidance)
            for score, canvas in self.canvases.items():
                canvas.draw(exact_curves, table, score, MEMBERS)
