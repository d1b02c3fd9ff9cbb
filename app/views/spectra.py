"""Power spectra."""

import holoviews as hv
import panel as pn

from finefield.app import palette
from finefield.app.session import Session
from finefield.app.views.controls import small_print

NOTE = """Members should follow the truth down to the smallest scales. The mean falls below it, as
it averages away the detail that nothing pins down."""


class SpectraView(pn.viewable.Viewer):
    """Drawn only while it is visible."""

    def __init__(self, session: Session, tab: int) -> None:
        super().__init__()
        self.session, self.tab = session, tab
        self.pane = pn.pane.HoloViews(sizing_mode="stretch_both", min_height=400, linked_axes=False)
        session.param.watch(self._draw, "outcome")
        session.state.param.watch(self._draw, "tab")
        self._draw()

    def __panel__(self) -> pn.viewable.Viewable:
        return pn.Column(self.pane, small_print(NOTE), sizing_mode="stretch_both")

    def _draw(self, *_: object) -> None:
        if self.session.outcome is None or self.session.state.tab != self.tab:
            return
        spectra = self.session.outcome.spectra()
        curves = [
            hv.Curve(spectrum, "Wavelength (km)", "Power (K²)", label=name).opts(
                color=palette.LINES[name], line_width=2, tools=["hover"]
            )
            for name, spectrum in spectra.items()
        ]
        self.pane.object = hv.Overlay(curves).opts(
            title="Radially averaged power spectra",
            logx=True,
            logy=True,
            ylim=(spectra["Truth"][1].min() / 100, None),
            invert_xaxis=True,
            responsive=True,
            show_grid=True,
            toolbar=None,
            xformatter="%g",
            legend_position="top_right",
        )
