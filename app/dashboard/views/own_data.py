"""The tab in which a visitor drops their files, sees how they were read, and opens them."""

from functools import partial
from typing import Any

import panel as pn
from panel import widgets

from finefield.app.dashboard import launcher
from finefield.app.dashboard.own_reading import MODEL, WHOLE, Reading, read_form
from finefield.app.dashboard.views.facts import (
    FactBox,
    facts_of,
    label_of,
    note_pane,
    paragraph,
    problem,
)
from finefield.app.dashboard.views.fetching import FetchView
from finefield.app.dashboard.views.tab import Tab
from finefield.app.dashboard.views.uploader import Uploader
from finefield.app.dashboard.views.widgets import explained, small_print, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.dashboard.workspace import Workspace, named_workspace
from finefield.data.input_files import OWN, PROJECTION_ROLES, ROLES
from finefield.data.tables import Upload
from finefield.errors import InputError, Option
from finefield.variables import VARIABLES, Variable

LARGEST_GRIDS = 128 << 20  # bytes in one drop
MAIN = {
    "coarse": "NetCDF, GRIB or GeoTIFF, perhaps zipped. Several files make one series.",
    "terrain": "Heights, on the grid of the maps that you want.",
    "stations": "Text or Parquet: lon, lat, value and perhaps time.",
}
INTRODUCTION = """Give a terrain, with a coarse field, stations or both. Your files are for this
browser alone, and are deleted when you close the page."""
PATH_HELP = "A file or a pattern on the server. Only you, who launched it, can name one."
FADED = ".bk-btn:disabled { filter: grayscale(1); opacity: 0.4 }"
OPEN = """document.cookie = `${name}=${key}; max-age=86400; samesite=lax`
const dark = location.search.includes('dark=true') ? '&dark=true' : ''
location.search = `variable=${name}${dark}`"""


class _Card(pn.viewable.Viewer):
    """One input: its file, how that was read, and the facts that it lacks."""

    def __init__(self, form: OwnDataView, role: str) -> None:
        super().__init__()
        self.form, self.role, self.answers = form, role, form.workspace.answers
        self.names = Option("names", role)  # of the dropped files
        self.meaning = MAIN.get(role) or ROLES[role].meaning
        grids: dict[str, Any] = {"largest": LARGEST_GRIDS, "multiple": True}
        self.uploader = Uploader(
            f"own-{role}",
            label_of(role),
            self.meaning,
            self._take,
            chosen=self.answers.get(self.names, ""),
            **({} if role == "stations" else grids),
        )
        self.path = widgets.TextInput(
            value=self.answers.get(Option("path", role), ""),
            placeholder="or a path on the server",
            **explained(f"own-{role}-path", PATH_HELP, sizing_mode="stretch_width"),
        )
        self.path.param.watch(self._named, "value")
        self.facts = FactBox(f"own-{role}", facts_of(role, form.variable), self.answers, form.read)
        self.note = note_pane(f"note-{role}")
        self.layout = pn.Column(
            self.uploader,
            *([self.path] if form.launch else []),
            self.note,
            self.facts,
            styles={"flex": "1 1 280px", "min-width": "0", "max-width": "480px"},
        )

    def __panel__(self) -> pn.viewable.Viewable:
        return self.layout

    def _replace(self, names: str, option: Option, value: object) -> None:
        """A corrected file of the same name keeps the facts that were given."""
        if names and names != self.answers.get(self.names):
            self.facts.forget()
        for old in (Option(self.role), Option("path", self.role), self.names):
            self.answers.pop(old, None)
        if value:
            self.answers.update({option: value, self.names: self.uploader.chosen})
        self.form.read()

    def _take(self, files: list[Upload]) -> None:
        kept: object = None
        try:
            if files:
                kept = files[0] if self.role == "stations" else self.form.workspace.keep(files)
        except InputError as error:
            self.uploader.param.update(chosen="", refusal=str(error))
        self.path.value = ""
        self._replace(self.uploader.chosen, Option(self.role), kept)

    def clear(self) -> None:
        self.uploader.param.update(chosen="", refusal="")
        self.facts.forget()
        self._take([])

    def _named(self, event: Any) -> None:
        if event.new or Option("path", self.role) in self.answers:
            if event.new:
                self.uploader.param.update(chosen="", refusal="")
            self._replace(event.new, Option("path", self.role), event.new.strip())


class OwnDataView(Tab):
    controls = frozenset()

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.launch = launcher.own_launch()
        self.workspace = named_workspace() or Workspace(visit.service.runner)
        self.workspace.enter()
        answers = self.workspace.answers
        answers.setdefault(MODEL, self.state.source.variable.name)
        self.model = widgets.RadioButtonGroup(
            options={name.capitalize(): name for name in VARIABLES},
            value=answers[MODEL],
            **explained("own-model", "What the coarse field and the stations hold."),
        )
        self.model.param.watch(self._choose_variable, "value")
        self.more = widgets.Checkbox(
            label="More options", **explained("own-more", "Show every file and fact you can give.")
        )
        self.more.param.watch(self.redraw, "value")
        self.open = widgets.Button(
            label="Show the maps",
            color="primary",
            **explained("own-open", "Open these files in this page.", FADED, height=36, width=150),
        )
        self.open.js_on_click({"name": self.workspace.name, "key": self.workspace.key}, OPEN)
        self.grid, self.note = pn.FlexBox(sizing_mode="stretch_width"), note_pane("note-all")
        self.shared = FactBox("own", facts_of(WHOLE, self.variable), answers, self.read)
        self.cards: dict[str, _Card] = {}
        self._unreadable: InputError | None = None
        self._is_filling = False
        # Not through `follow`, which would grey the form while it is being filled in.
        self.reader = visit.follower(
            "Reading your files", self._answers, partial(read_form, self.workspace)
        )
        self.reader.param.watch(self.redraw, ["result", "busy"])
        self.reader.visible = True

    def __panel__(self) -> pn.viewable.Viewable:
        return pn.Column(
            small_print(INTRODUCTION),
            toolbar(self.model, self.more),
            self.grid,
            self.note,
            self.shared,
            self.open,
            *([FetchView(self.visit, self.launch, self._fetched)] if self.launch else []),
            sizing_mode="stretch_width",
        )

    @property
    def variable(self) -> Variable:
        return VARIABLES[self.workspace.answers[MODEL]]

    def _card(self, role: str) -> _Card:
        if role not in self.cards:
            self.cards[role] = _Card(self, role)
        return self.cards[role]

    def _roles(self, asked: list[Option]) -> list[str]:
        """The main inputs, and any other that has a file or that a message names."""
        named = {word for o in (*asked, *self.workspace.answers) for word in (o.name, o.input)}
        others = (role for role in ROLES if role not in (*MAIN, *PROJECTION_ROLES))
        return [*MAIN, *(role for role in others if self.more.value or role in named)]

    def _answers(self) -> dict[Option, Any] | None:
        answers = {o: value for o, value in self.workspace.answers.items() if o.name != "names"}
        self._unreadable = None
        try:
            for box in (self.shared, *(self._card(role).facts for role in self._roles([]))):
                answers |= box.given()
        except InputError as error:
            self._unreadable = error
            return None
        return answers

    def read(self) -> None:
        if not self._is_filling:
            with pn.io.unlocked():
                self.reader.follow()
                self.redraw()

    def _choose_variable(self, event: Any) -> None:
        """The facts of one variable, such as its units, are not those of another."""
        self.workspace.answers[MODEL] = event.new
        self.shared.forget()
        for role, card in self.cards.items():
            if role == "stations" or ROLES[role].quantity == OWN:
                card.facts.forget()
                card.facts.facts = facts_of(role, self.variable)
        self.read()

    def _fetched(self, variable: str, paths: dict[str, str], daily: str | None) -> None:
        """The form starts afresh, with what was fetched."""
        self._is_filling = True
        self.model.value = variable
        self.shared.forget()
        if daily:
            self.workspace.answers[Option("daily")] = daily
        for card in self.cards.values():
            card.clear()
        for role, path in paths.items():
            self._card(role).path.value = path
        self._is_filling = False
        self.read()

    def draw(self) -> None:
        reading: Reading = self.reader.result or Reading()
        errors = {WHOLE: self._unreadable} if self._unreadable else reading.errors
        asked = [option for error in errors.values() for option in error.options]
        cards = [self._card(role) for role in self._roles(asked)]
        is_current = not (self.reader.busy or self.reader.failure or self._unreadable)
        for card in cards:
            card.facts.ask(asked, self.more.value and card.names in self.workspace.answers)
            if error := errors.get(card.role):
                card.note.object = problem(error, card.role)
            elif card.role in reading.read_as:
                card.note.object = paragraph(reading.read_as[card.role], "read")
            else:
                card.note.object = paragraph(card.meaning, "meaning")
            card.note.styles = {"opacity": "1" if is_current else "0.4"}
        self.grid.objects = [card.layout for card in cards]
        self.shared.ask(asked, self.more.value)
        service = reading.service if is_current else None
        self.open.disabled = service is None
        if service:
            self.workspace.service = service
            self.note.object = paragraph(reading.summary, "ready")
        elif WHOLE in errors:
            hint = "" if asked else "“More options” shows all that you can say about the files."
            self.note.object = problem(errors[WHOLE], WHOLE) + paragraph(hint, "meaning")
        else:
            self.note.object = ""
