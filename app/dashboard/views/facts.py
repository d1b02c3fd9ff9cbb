"""Controls for what a file does not say about itself. Each appears once a message asks for it."""

import html
import shlex
from collections.abc import Callable, Iterable
from dataclasses import fields
from functools import partial
from typing import Any

import panel as pn
from panel import widgets

from finefield.app.commands.inputs import SPELLING
from finefield.app.dashboard.views.uploader import Uploader
from finefield.app.dashboard.views.widgets import explained
from finefield.data.input_files import FACTS, OWN, ROLES
from finefield.data.tables import Hints, Upload
from finefield.errors import InputError, Option
from finefield.settings import STATISTICS, Preparation
from finefield.variables import TEMPERATURE, Variable

UNSTATED = "Not stated"
PLACES = Option("places", "stations")
# As argparse would be told: each fact's help, and perhaps its choices, type and nargs.
Fact = dict[str, Any]
HINTS: dict[str, Fact] = {field.name: dict(field.metadata) for field in fields(Hints)}
PREPARATION: dict[str, Fact] = {
    field.name: dict(field.metadata) | SPELLING.get(field.name, {}) for field in fields(Preparation)
}
PREPARATION["day_start"]["type"] = float
PREPARATION["statistic"] = {"help": "What each value is over its step.", "choices": STATISTICS}
LABELS = {
    "value": "Value column",
    "at": "Coordinates",
    "places": "Table of places",
    "crs": "Projection",
    "daily": "Reduce to daily",
    "coarse": "Coarse field",
}
STYLE = """
p { margin: 0; font-size: 12px; line-height: 1.35; overflow-wrap: anywhere }
p.problem { padding: 5px 8px; background: var(--alert); border-left: 4px solid #d55e00 }
p.meaning { color: var(--quiet) }
p.ready { font-size: 13px }
"""


def note_pane(name: str) -> pn.pane.HTML:
    options: dict[str, Any] = {"sizing_mode": "stretch_width", "margin": (2, 5)}
    return pn.pane.HTML(css_classes=[name], stylesheets=[STYLE], disable_math=True, **options)


def paragraph(text: str, kind: str) -> str:
    return f'<p class="{kind}">{html.escape(text)}</p>' if text else ""


def label_of(name: str) -> str:
    return LABELS.get(name, name.replace("_", " ").capitalize())


def problem(error: InputError, role: str) -> str:
    """A message about one input, with each option as its control, which may be another's."""

    def spell(option: Option) -> str:
        text = f"“{label_of(option.name)}”" + (f" as {option.value}" if option.value else "")
        is_elsewhere = option.input not in (role, "")
        return f"{text} under “{label_of(option.input)}”" if is_elsewhere else text

    return paragraph(error.worded(spell), "problem")


def facts_of(role: str, variable: Variable) -> dict[Option, Fact]:
    """What can be said about an input or, without a role, about all of them together."""
    facts: dict[str, Fact]
    if role == "stations":
        units = HINTS["units"] | {"choices": variable.station_units}
        facts = HINTS | {"units": units, "places": {"help": "The stations' names and coordinates."}}
    elif role:
        facts = {name: {"help": meaning} for name, meaning in FACTS.items()}
        if ROLES[role].quantity == "height":
            facts["units"]["choices"] = ("m", "ft", "km", "m2 s-2")
        elif ROLES[role].quantity == OWN and variable is TEMPERATURE:
            facts["units"]["choices"] = variable.station_units
    else:
        facts = PREPARATION
    return {Option(name, role): fact for name, fact in facts.items()}


def _parsed(option: Option, fact: Fact, given: Any) -> Any:
    if isinstance(given, Upload):
        return given
    if option.name == "crs" and any(slash in given for slash in "/\\"):  # PROJ would open a file
        raise InputError(option, " must be like EPSG:27700.")
    kind = fact.get("type", str)
    try:
        return list(map(kind, shlex.split(given))) if "nargs" in fact else kind(given)
    except ValueError:
        several = " Put spaces between its values, and quotes around one that has spaces."
        raise InputError("Cannot read ", option, ".", several if "nargs" in fact else "") from None


class FactBox(pn.viewable.Viewer):
    """It keeps what was typed or chosen in `answers`, and calls `changed` after each change."""

    def __init__(
        self,
        name: str,
        facts: dict[Option, Fact],
        answers: dict[Option, Any],
        changed: Callable[[], object],
    ) -> None:
        super().__init__()
        self.prefix, self.facts, self.answers, self.changed = name, facts, answers, changed
        self._controls: dict[Option, Any] = {}
        self._box = pn.FlexBox(sizing_mode="stretch_width")

    def __panel__(self) -> pn.viewable.Viewable:
        return self._box

    def given(self) -> dict[Option, Any]:
        """The answers, as their flags would give them."""
        answered = (option for option in self.facts if option in self.answers)
        return {o: _parsed(o, self.facts[o], self.answers[o]) for o in answered}

    def forget(self) -> None:
        """What was said about one file must not pass for the facts of another."""
        for option in self.facts:
            self.answers.pop(option, None)
        self._controls.clear()

    def ask(self, options: Iterable[Option], everything: bool = False) -> None:
        """Show the controls of these options, and those that hold an answer."""
        wanted = {option._replace(value="") for option in options} | self.answers.keys()
        shown = [option for option in self.facts if everything or option in wanted]
        for option in shown:
            if option not in self._controls:
                self._controls[option] = self._control(option)
        self._box.objects = [self._controls[option] for option in shown]

    def _answer(self, option: Option, value: Any) -> None:
        if value and value != UNSTATED:
            self.answers[option] = value
        else:
            self.answers.pop(option, None)
        self.changed()

    def _control(self, option: Option) -> Any:
        fact, known = self.facts[option], self.answers.get(option)
        name, label = f"{self.prefix}-{option.name}", label_of(option.name)
        answer = partial(self._answer, option)
        if option == PLACES:
            chosen = known.name if known else ""
            return Uploader(
                name, label, fact["help"], lambda f: answer(f[0] if f else None), chosen=chosen
            )
        options = explained(name, fact["help"], width=125, label=label)
        widget: widgets.Widget
        if choices := fact.get("choices"):
            widget = widgets.Select(
                options=[UNSTATED, *choices], value=known or UNSTATED, **options
            )
        else:
            widget = widgets.TextInput(value=known or "", **options)
        widget.param.watch(lambda event: answer(event.new.strip()), "value")
        return widget
