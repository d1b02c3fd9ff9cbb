"""The sidebar's part on stations: where they come from, and a visitor's changes to them."""

import html

import panel as pn
from panel import widgets

from finefield.app.dashboard.views.widgets import button, control, explained, small_print, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.data.tables import Hints, Upload

UNSTATED = "From its header"


class UploadView(pn.viewable.Viewer):
    """The table stays in this visitor's page and the server's memory."""

    def __init__(self, visit: Visit) -> None:
        super().__init__()
        self.visit, wide = visit, {"sizing_mode": "stretch_width"}
        units = [UNSTATED, *visit.state.source.variable.station_units]
        table = (
            "A table of lon, lat, value and perhaps time. Nobody else sees it, and it is not saved."
        )
        self.file = widgets.FileInput(**explained("upload", table, **wide))
        self.units = widgets.Select(
            label="Its units",
            options=units,
            **explained("upload-units", "Units are never guessed.", **wide),
        )
        column = (
            "The heading of the readings, if the table has several columns that could hold them."
        )
        self.value = widgets.TextInput(
            label="Its column", **explained("upload-value", column, **wide)
        )
        zone = "That of times without an offset, such as UTC, UTC-5 or Europe/Zurich."
        self.zone = widgets.TextInput(
            label="Its time zone", **explained("upload-zone", zone, **wide)
        )
        for widget in (self.file, self.units, self.value, self.zone):
            widget.param.watch(self._read, "value")

    def __panel__(self) -> pn.viewable.Viewable:
        return pn.Column(
            self.file, self.units, toolbar(self.value, self.zone), sizing_mode="stretch_width"
        )

    def _read(self, *_: object) -> None:
        if self.file.value is not None:
            units = None if self.units.value == UNSTATED else self.units.value
            table = Upload(self.file.filename or "The table", self.file.value)
            hints = Hints(units, self.value.value or None, time_zone=self.zone.value or None)
            self.visit.upload(table, hints)


class StationsView(pn.viewable.Viewer):
    def __init__(self, visit: Visit) -> None:
        super().__init__()
        self.visit, self.state = visit, visit.state
        choice = self.state.param
        self.density = control(widgets.DiscreteSlider, choice.density)
        self.count = small_print(css_classes=["stations"], height=15)
        self.uploading, self.adding = (pn.Column(sizing_mode="stretch_width") for _ in range(2))
        visit.session.param.watch(self._count, "result")
        self.state.watch(self._suit, ["stations", "click"])
        self._count()
        self._suit()

    def __panel__(self) -> pn.viewable.Viewable:
        choice = self.state.param
        undo = button(
            "undo",
            "Undo all",
            "Take back every station that you added or removed.",
            lambda: choice.update(added=(), removed=()),
        )
        return pn.Column(
            toolbar(
                control(widgets.Select, choice.stations), control(widgets.Toggle, choice.suggest)
            ),
            self.uploading,
            self.density,
            self.count,
            toolbar(control(widgets.RadioButtonGroup, choice.click), undo),
            self.adding,
            sizing_mode="stretch_width",
        )

    def _suit(self, *_: object) -> None:
        """Controls that few visitors need are made when they are needed."""
        state = self.state
        self.density.visible = state.stations == "Synthetic"
        self.uploading.visible, self.adding.visible = (
            state.stations == "Uploaded",
            state.click == "add",
        )
        if self.uploading.visible and not self.uploading:
            self.uploading.append(UploadView(self.visit))
        if self.adding.visible and not self.adding:
            self.adding.append(control(widgets.FloatSlider, state.param.offset))

    def _count(self, *_: object) -> None:
        if self.visit.shown:
            outcome = self.visit.shown.outcome
            count = len(outcome.stations)
            text = (
                f"{count:,} stations, about {outcome.spacing:.0f} km apart"
                if count > 1
                else ("No stations", "1 station")[count]
            )
            self.count.param.update(
                object=html.escape(f"{text}. {outcome.set_aside}" if outcome.set_aside else text),
                height=None if outcome.set_aside else 15,
            )
