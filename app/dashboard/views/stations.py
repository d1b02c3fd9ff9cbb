"""The sidebar's part on stations: where they come from, and a visitor's changes to them."""

import html
from collections.abc import Iterator
from functools import partial

import pandas as pd
import panel as pn
from panel import widgets

from finefield.app.dashboard.request import Request
from finefield.app.dashboard.runner import Ticket
from finefield.app.dashboard.service import Service
from finefield.app.dashboard.views.facts import PLACES, FactBox, facts_of, note_pane, problem
from finefield.app.dashboard.views.uploader import Uploader
from finefield.app.dashboard.views.widgets import button, control, explained, small_print, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots.layers import Display
from finefield.data.tables import Hints, Upload, read_stations
from finefield.errors import InputError, Option
from finefield.experiments.roster import Roster, roster
from finefield.experiments.trial import Table
from finefield.runs.result import DOUBTED

MOST_NAMED = 4  # stations for each reason
TABLE_HELP = "Text or Parquet: lon, lat, value and perhaps time. It is not saved or shared."


class UploadView(pn.viewable.Viewer):
    """A visitor's own table, and a control for each fact that it lacks."""

    def __init__(self, visit: Visit) -> None:
        super().__init__()
        self.visit, self.variable = visit, visit.state.source.variable
        self.file: Upload | None = None
        self._last_name, self._refusal = "", list[Option]()
        self.uploader = Uploader("upload", "Table of stations", TABLE_HELP, self._take)
        self.note = note_pane("note-upload")
        self.facts = FactBox("upload", facts_of("stations", self.variable), {}, self._read)
        more = explained("upload-more", "Show all that you can say about the table.")
        self.more = widgets.Checkbox(label="More options", **more)
        self.more.param.watch(self._ask, "value")
        visit.param.watch(self._ask, "work")

    def __panel__(self) -> pn.viewable.Viewable:
        parts = self.uploader, self.note, self.facts, self.more
        return pn.Column(*parts, sizing_mode="stretch_width")

    def _ask(self, *_: object) -> None:
        later = [option for error in self.visit.errors for option in error.options]
        self.facts.ask(self._refusal + later, self.more.value)

    def _take(self, files: list[Upload]) -> None:
        """A corrected table of the same name keeps the facts that were given."""
        self.file = files[0] if files else None
        if self.file and self.file.name != self._last_name:
            self._last_name = self.file.name
            self.facts.forget()
        self._read()

    def _table(self, file: Upload) -> Table:
        answers = self.facts.given()
        places = answers.pop(PLACES, None)
        given = {option.name: value for option, value in answers.items()}
        rows = read_stations(file, Hints(**given), variable=self.variable, places=places)
        hints = ", ".join(f"{name}={value!r}" for name, value in given.items())
        arguments = f"Path({file.name!r}), Hints({hints}), variable=data.variable"
        if places:
            arguments += f", places=Path({places.name!r})"
        table = Table.of(rows, f"Table.of(read_stations({arguments}))")
        runner, digest = self.visit.service.runner, table.digest
        pn.state.on_session_destroyed(lambda _: runner.forget(digest))
        return table

    def _read(self) -> None:
        table, self._refusal, self.note.object = None, [], ""
        try:
            table = self._table(self.file) if self.file else None
        except InputError as error:
            self._refusal, self.note.object = error.options, problem(error, "stations")
        self.visit.state.upload = table
        self._ask()


def list_stations(service: Service, request: Request, ticket: Ticket) -> Iterator[Roster]:
    request = request.with_(method="first-guess")
    task = service.task(request, ticket)
    yield service.get(
        ("roster", request), lambda _: roster(task, request.network, request.edits), "quick", ticket
    )


def _named(title: str, names: pd.Series) -> str:
    more = f"; and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    shown = "; ".join(name[:60] for name in names[:MOST_NAMED])
    return f"<b>{title}:</b> {html.escape(shown)}{more}."


def _unused(rows: pd.DataFrame, display: Display) -> str:
    """A line for each reason why stations were not used, and one for those that lost weight."""
    unused = rows[(rows["reason"] != "") & rows["weight"].isna()].groupby("reason", sort=False)[
        "name"
    ]
    lines = [_named(f"Not used, {reason}", names) for reason, names in unused]
    if len(doubted := rows[rows["weight"] < DOUBTED].sort_values("weight")):
        values, units = display.shown(doubted["value"], "value"), display.units("value")
        facts = values.map("{:.1f}".format) + doubted["weight"].map(
            f" {units}, weight {{:.2f}}".format
        )
        lines.append(_named("Lost weight", doubted["name"] + ", " + facts))
    return "<br>".join(lines)


def station_controls(visit: Visit) -> pn.Column:
    state, choice = visit.state, visit.state.param
    unused = small_print(css_classes=["outliers"], visible=False)
    uploading, adding = (pn.Column(sizing_mode="stretch_width") for _ in range(2))

    def suit_choices(*_: object) -> None:
        """Controls that few visitors need are made when they are needed."""
        uploading.visible, adding.visible = state.stations == "Uploaded", state.click == "add"
        if uploading.visible and not uploading:
            uploading.append(UploadView(visit))
        if adding.visible and not adding:
            adding.append(control(widgets.FloatSlider, choice.offset))

    def doubtful_request() -> Request | None:
        """Synthetic stations are all sound, until a visitor adds one."""
        is_doubtful = isinstance(state.network, Table) or state.added
        return state.request if is_doubtful and visit.main_follower.visible else None

    def show_unused(*_: object) -> None:
        is_current = listing.result and not listing.stale and doubtful_request()
        text = _unused(listing.result.rows, state.display) if is_current else ""
        unused.param.update(object=text, visible=bool(text))

    def undo() -> None:
        choice.update(added=(), removed=())

    steps = partial(list_stations, visit.service)
    listing = visit.follower("Listing the stations", doubtful_request, steps)
    listing.param.watch(show_unused, ["result", "stale"])
    listing.visible = True
    visit.main_follower.param.watch(listing.follow, "visible")
    state.watch(suit_choices, ["stations", "click"])
    state.watch(show_unused, ["fahrenheit", "stations", "upload", "added"])
    suit_choices()
    return pn.Column(
        toolbar(control(widgets.Select, choice.stations), control(widgets.Toggle, choice.suggest)),
        uploading,
        unused,
        toolbar(
            control(widgets.RadioButtonGroup, choice.click),
            button("undo", "Undo all", "Take back every station that you added or removed.", undo),
        ),
        adding,
        sizing_mode="stretch_width",
    )
