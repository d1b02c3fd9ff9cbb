"""The sidebar's part on stations: where they come from, and a visitor's changes to them."""

import html
import shlex
from dataclasses import fields
from typing import Any

import panel as pn
from panel import widgets

from finefield.app.dashboard.views.widgets import button, control, explained, small_print, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots.layers import Display
from finefield.data.tables import Hints, Upload, read_stations
from finefield.errors import InputError, Option
from finefield.experiments.outcome import Outcome
from finefield.experiments.trial import Table

MOST_NAMED = 4  # outliers
UNSTATED = "From the table"
USUAL_HINTS = ("units", "value", "time_zone")  # the others show once a message asks for them
TABLE_HELP = "Text or Parquet: lon, lat, value and perhaps time. It is not saved or shared."


def label_of(hint: str) -> str:
    unclear = {"value": "Value column", "at": "Coordinates", "places": "Table of places"}
    return unclear.get(hint, hint.replace("_", " ").capitalize())


class UploadView(pn.viewable.Viewer):
    """A visitor's own table, and a control for each field of `Hints`."""

    def __init__(self, visit: Visit) -> None:
        super().__init__()
        self.visit, self.variable = visit, visit.state.source.variable
        self.table = widgets.FileInput(**explained("upload", TABLE_HELP, width=260))
        options = explained("upload-places", "The stations' names and coordinates.", width=260)
        self.places = widgets.FileInput(**options)
        self.hints: dict[str, Any] = {}
        for hint in fields(Hints):
            options = explained(f"upload-{hint.name}", hint.metadata["help"], width=125)
            options["label"] = label_of(hint.name)
            units = self.variable.station_units
            if choices := units if hint.name == "units" else hint.metadata.get("choices"):
                self.hints[hint.name] = widgets.Select(options=[UNSTATED, *choices], **options)
            else:
                self.hints[hint.name] = widgets.TextInput(**options)
        for widget in (self.table, self.places, *self.hints.values()):
            widget.param.watch(self._read, "value")
        clear = button(
            "upload-clear", "Clear", "Stop using the table of places.", self.places.clear
        )
        places = pn.Column(toolbar(small_print(label_of("places")), clear), self.places)
        self.controls, self.asked = self.hints | {"places": places}, set(USUAL_HINTS)
        more = explained("upload-more", "Show all that you can say about the table.", width=125)
        self.more = widgets.Checkbox(label="More options", align="end", **more)
        self.more.param.watch(self._reveal, "value")
        visit.param.watch(self._reveal, ["complaint", "work"])
        self._reveal()

    def __panel__(self) -> pn.viewable.Viewable:
        return pn.FlexBox(self.table, *self.controls.values(), self.more)

    def _reveal(self, *_: object) -> None:
        options = [option for error in self.visit.errors for option in error.options]
        self.asked |= {option.name for option in options if option.input == "stations"}
        for name, widget in self.controls.items():
            widget.visible = self.more.value or name in self.asked

    def _given(self) -> dict[str, Any]:
        given = {}
        for hint in fields(Hints):
            if (text := self.hints[hint.name].value.strip()) in ("", UNSTATED):
                continue
            try:
                kind = hint.metadata.get("type", str)
                given[hint.name] = (
                    list(map(kind, shlex.split(text))) if "nargs" in hint.metadata else text
                )
            except ValueError:
                remedy = ". Put spaces between its values, and quotes around one that has spaces."
                raise InputError("Cannot read ", Option(hint.name, "stations"), remedy) from None
        return given

    def _read(self, *_: object) -> None:
        if self.table.value is None:
            return
        table, places = (
            None if file.value is None else Upload(file.filename or "The table", file.value)
            for file in (self.table, self.places)
        )
        assert table is not None
        try:
            given = self._given()
            rows = read_stations(table, Hints(**given), variable=self.variable, places=places)
        except InputError as error:
            self.visit.state.upload = None
            self.visit.complaint = InputError(*error.args)
            return
        hints = ", ".join(f"{name}={value!r}" for name, value in given.items())
        arguments = f"Path({table.name!r}), Hints({hints}), variable=data.variable"
        if places:
            arguments += f", places=Path({places.name!r})"
        self.visit.state.upload = Table.of(rows, f"Table.of(read_stations({arguments}))")


def _outliers(outcome: Outcome, display: Display) -> str:
    named = []
    for row in outcome.outliers[:MOST_NAMED].fillna({"name": "Unnamed"}).to_dict("records"):
        value = f"{display.shown(row['value'], 'value'):.1f} {display.units('value')}"
        named.append(f"{row['name']}, {value}, weight {row['weight']:.2f}")
    if len(outcome.outliers) > MOST_NAMED:
        named.append(f"and {len(outcome.outliers) - MOST_NAMED:,} more")
    return f"Lost weight: {'; '.join(named)}." if named else ""


def station_controls(visit: Visit) -> pn.Column:
    state, choice = visit.state, visit.state.param
    outliers = small_print(css_classes=["outliers"], visible=False)
    uploading, adding = (pn.Column(sizing_mode="stretch_width") for _ in range(2))

    def suit_choices(*_: object) -> None:
        """Controls that few visitors need are made when they are needed."""
        uploading.visible, adding.visible = state.stations == "Uploaded", state.click == "add"
        if uploading.visible and not uploading:
            uploading.append(UploadView(visit))
        if adding.visible and not adding:
            adding.append(control(widgets.FloatSlider, choice.offset))

    def show_outliers(*_: object) -> None:
        if visit.shown is None:
            return
        outcome = visit.shown.outcome
        text = html.escape(f"{outcome.left_out} {_outliers(outcome, state.display)}".strip())
        outliers.param.update(object=text, visible=bool(text))

    def undo() -> None:
        choice.update(added=(), removed=())

    visit.main_follower.param.watch(show_outliers, "result")
    state.watch(suit_choices, ["stations", "click"])
    state.watch(show_outliers, ["fahrenheit"])
    show_outliers()
    suit_choices()
    return pn.Column(
        toolbar(control(widgets.Select, choice.stations), control(widgets.Toggle, choice.suggest)),
        uploading,
        outliers,
        toolbar(
            control(widgets.RadioButtonGroup, choice.click),
            button("undo", "Undo all", "Take back every station that you added or removed.", undo),
        ),
        adding,
        sizing_mode="stretch_width",
    )
