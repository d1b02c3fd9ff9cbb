"""Everything that a visitor has chosen."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from typing import Any

import panel as pn
import param

from finefield.app.dashboard import limits
from finefield.app.dashboard.index_menu import index_menu
from finefield.app.dashboard.request import SAMPLER_OPTIONS, Request
from finefield.app.dashboard.sources import ServedData
from finefield.app.plots.layers import LAYERS, Display
from finefield.experiments.sweep import AXES, SCORES
from finefield.experiments.trial import Edits, Network, Table
from finefield.methods import METHODS
from finefield.methods.sda import SCHEMES
from finefield.settings import SCHEDULES, Settings

DENSITIES = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0)
STRENGTHS = (0.0, 0.01, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 4.0, 8.0, 20.0, 50.0)
HELP = {field.name: field.metadata["help"] for field in fields(Settings)}
DRAWN, OVERVIEW, CHOSEN = "Drawn box", "all", "chosen"
LAYER_NAMES = {layer.name: key for key, layer in LAYERS.items()}
METHOD_NAMES = {"As in the sidebar": CHOSEN} | {name: name for name in METHODS}
# The choices among layers and methods, some of which need a coarse field.
NEEDING_COARSE = (
    "layer",
    "cell_layer",
    "layer_a",
    "layer_b",
    "method",
    "method_a",
    "method_b",
    "film",
    "scheme",
)
METRICS = {label: name for name, label in SCORES.items()}
AXIS_NAMES = {axis.label: name for name, axis in AXES.items()}


def choice(objects: Any, label: str, doc: str, **options: Any) -> Any:
    return param.Selector(objects=objects, label=label, doc=doc, check_on_set=True, **options)


def _member(label: str) -> Any:
    doc = "0 shows the mean; any other number shows that one member in its place."
    return param.Integer(0, bounds=(0, limits.MOST_MEMBERS), label=label, doc=doc)


def _day_start(statistic: str) -> Any:
    doc = "The hour at which its day starts; negative for the day before."
    return param.Integer(0, bounds=(-24, 24), label=f"The {statistic}'s day starts at", doc=doc)


def _sampler_option(name: str, label: str, *values: float) -> Any:
    objects = {"The method's own": None} | {f"{value:g}": value for value in values}
    return choice(objects, label, HELP[name])


class Choices(param.Parameterized):
    """The choices of any page, in the engine's units. A `doc` is its control's line of help."""

    day = choice([0], "Date", "The date on show. The zoom holds as it changes.")
    zoom = param.Parameter(None)
    fahrenheit = choice({"°C": False, "°F": True}, "Units", "The units of every map and figure.")
    towns = param.Boolean(True, label="Towns", doc="Name the largest towns in view.")
    dark = param.Boolean(False, label="Dark", doc="A dark page, for a dim room.")

    def __init__(self) -> None:
        super().__init__()
        self._actions: list[tuple[Callable[..., object], set[str]]] = []
        self.param.watch(self._act, list(self.param))

    def watch(self, action: Callable[..., object], names: Iterable[str]) -> None:
        """Actions run in the order of these calls, and are given the events that they asked for."""
        self._actions.append((action, set(names)))

    def _act(self, *events: param.parameterized.Event) -> None:
        # One message holds all that a change does, so the status never runs ahead of the maps.
        with pn.io.unlocked():
            for action, names in list(self._actions):
                if asked := [event for event in events if event.name in names]:
                    action(*asked)

    def restore(self, choices: dict[str, Any]) -> None:
        """Set these, even those that a change of the others resets, as a region does the zoom."""
        self.param.update(**choices)
        self.param.update(**choices)

    def set_dates(self, dates: Sequence[str]) -> None:
        self.param.day.objects = {date or "Undated": day for day, date in enumerate(dates)}

    def choices(self) -> dict[str, Any]:
        """All that the address holds."""
        return {k: v for k, v in self.param.values().items() if k not in ("name", "upload")}


class State(Choices):
    # The case
    variable = choice([""], "Data", "Open another sample and its model, in a fresh page.")
    region = choice([DRAWN], "Region", "The place to downscale. Drag on the small map to draw one.")
    box = param.Parameter(None)
    use_climatology = param.Boolean(
        True,
        label="Give every method the climatology",
        doc="The usual fine pattern for the season, which tells every method much of the detail.",
    )

    # The stations
    stations = choice([""], "Stations", "Where the observations come from.")
    density = choice(
        {f"{density:g}%": density for density in DENSITIES},
        "Observation density",
        "The share of cells with a station. More stations keep the earlier ones.",
        default=1.0,
    )
    obs_error = param.Number(
        0.5, bounds=(0.05, 2.0), step=0.05, doc="The standard deviation of a station's own error."
    )
    estimate_error = param.Boolean(
        True, label="Estimate", doc="Estimate the stations' own error from their readings."
    )
    add_noise = param.Boolean(
        True,
        label="Add that noise to the observations",
        doc="Without it, synthetic stations read the truth exactly, whatever the methods assume.",
    )
    upload = param.Parameter(None, doc="A visitor's own `Table`, which stays out of the address.")
    added, removed = param.Parameter(()), param.Parameter(())
    click = choice(
        {"Inspect": "inspect", "Add": "add", "Remove": "remove"},
        "Click",
        "What a click on a map does: inspect the cell, add a station, or remove the nearest one.",
    )
    offset = param.Number(
        0.0,
        bounds=(-10, 10),
        step=0.5,
        doc="How far above the truth (without one, above what is expected) an added station reads.",
    )
    suggest = param.Boolean(
        False,
        label="Suggest stations",
        doc="Number the five places where new stations would cut the region's uncertainty most.",
    )
    cell = param.Parameter(None, doc="The row and column, on the whole grid, under inspection.")

    # The method
    method = choice(list(METHODS), "Method", HELP["method"])
    represents = choice(
        {"As suits the stations": "auto", "Real air": "air", "A gridded analysis": "analysis"},
        "The field represents",
        "Real stations read the air. Synthetic ones read an analysis, which is smoother.",
    )
    guidance = choice(
        {f"{strength:g}": strength for strength in STRENGTHS},
        "Guidance strength λ",
        "0 ignores the stations; 1 trusts them as far as their error allows; 2 twice as far.",
        default=1.0,
    )
    automatic = param.Boolean(
        False,
        label="Choose λ from the density",
        doc="Takes 1 for the Kalman methods, and for sda what did best on the validation days.",
    )
    members = param.Integer(
        8, bounds=(1, limits.MOST_MEMBERS), label="Ensemble size", doc=HELP["members"]
    )
    steps = _sampler_option("steps", "Steps", 2, 4, 8, 16, 32, 64)
    sigma_max = _sampler_option("sigma_max", "First noise level σ", 1.0, 5.0, 20.0, 80.0)
    sigma_min = _sampler_option("sigma_min", "Last noise level σ", 0.002, 0.02, 0.1, 0.5)
    gamma = _sampler_option("gamma", "γ", 0.0, 0.001, 0.01, 0.1, 1.0)
    churn = _sampler_option("churn", "Churn", 0.0, 2.0, 10.0, 40.0)
    schedule = choice(list(SCHEDULES), "Schedule of λ", HELP["schedule"])

    # The hazard
    threshold = param.Number(0.0, doc="The value whose chance of being passed is mapped.")
    below = choice(
        {"Above": False, "Below": True}, "Side", "Which side of the threshold is the hazard."
    )
    local = param.Boolean(
        False,
        label="Local percentile",
        doc="Give each cell its own threshold: a percentile of its values in the fine archive.",
    )
    percentile = param.Integer(
        90,
        bounds=(1, 99),
        doc="The share of a cell's archived values that lie below its threshold.",
    )
    heat_index = param.Boolean(
        False,
        label="Heat index",
        doc="Use how hot it feels, if the server was started with a humidity field.",
    )
    span = param.Integer(
        4,
        bounds=(1, limits.MOST_DATES),
        label="Dates in the period",
        doc="How many dates, around the chosen one, spells and series cover.",
    )
    statistic = choice(
        {"Low (10%)": "low", "Members' mean": "mean", "High (90%)": "high"},
        "Statistic",
        "Map the members' mean of each spell or sum, or either end of their 80% interval.",
        default="mean",
    )

    # The record, and both extremes
    record_dates = param.Integer(
        12,
        bounds=(1, limits.MOST_DATES),
        label="Dates to learn from",
        doc="How many dates with readings, the nearest to this one, make the record.",
    )
    record_today = param.Boolean(
        True,
        label="Use this date's stations",
        doc="Without them, the record alone corrects the coarse field, as in a forecast.",
    )
    minimum_start, maximum_start = _day_start("minimum"), _day_start("maximum")

    # The display
    tab = choice([""], "View", "Each view draws, and computes, only while it is open.")
    layer = choice(
        {"Six maps": OVERVIEW} | LAYER_NAMES, "Layer", "What the large map shows.", default="mean"
    )
    member = _member("Member")
    cell_layer = choice(LAYER_NAMES, "Layer", "The map beside the influence.", default="mean")
    limits = param.Dict({}, doc="By scale, the colour limits that are not automatic.")
    shade = param.Boolean(False, label="Hill shading", doc="Light the terrain from the north-west.")
    scene = choice([""], "Scene", "")
    compare = choice(
        {"Swipe": "swipe", "Side by side": "beside", "Difference": "difference"},
        "Compare",
        "Lay A over B behind a sliding edge, set them side by side, or map A − B.",
    )
    swipe = param.Integer(50, bounds=(0, 100), label="Edge", doc="Where A ends and B begins.")
    layer_a = choice(LAYER_NAMES, "A: layer", "What the left map shows.", default="coarse")
    layer_b = choice(LAYER_NAMES, "B: layer", "What the right map shows.", default="mean")
    method_a = choice(METHOD_NAMES, "A: method", "The method behind the left map.")
    method_b = choice(METHOD_NAMES, "B: method", "The method behind the right map.")
    member_a, member_b = _member("A: member"), _member("B: member")
    film = choice(
        [name for name, method in METHODS.items() if method.watched],
        "Sampler",
        "Whose steps are shown. sda and edm start from pure noise, the rest from a Gaussian draw.",
        default="sda",
    )
    scenario = choice(
        [""], "Scenario", "The run to downscale. A1B has high emissions, and E1 strong mitigation."
    )
    projected = choice(
        [""], "Period", "The years, or the level of global warming, to compare with the reference."
    )
    diagnostic = choice([""], "Maps", "What the three maps show.")
    index = choice([""], "Quantity", "Each date's mean, or one of xclim's indices of the period.")
    whole_period = choice(
        {"This date": False, "The period": True}, "Dates", "What the ensemble's files hold."
    )
    metric = choice(METRICS, "Score", "The score that fills the tables; lower is better.")
    scheme = choice(
        [*SCHEMES, "kalman-flow"], "Scheme", "The guidance that is set beside kalman-sda."
    )
    across = choice(AXIS_NAMES, "Across", "The setting that changes along each row.")
    up = choice(AXIS_NAMES, "Up", "The setting that changes from row to row.", default="density")
    seeds = choice(
        [1, 2, 4], "Seeds", "Each draws other stations and members; scores are averaged."
    )

    def __init__(
        self, source: ServedData, tabs: Sequence[str] = ("Maps",), variables: Sequence[str] = ()
    ) -> None:
        super().__init__()
        self.source = source
        self.set_dates(source.dates)
        available = {"From the file": source.stations, "Synthetic": source.has_truth}
        kinds = [kind for kind, present in available.items() if present] or ["None"]
        objects: dict[str, Any] = {
            "variable": list(variables or [source.name]),
            "region": [*source.regions, DRAWN],
            "stations": [*kinds, "Uploaded"],
            "tab": list(tabs),
            "scene": ["", *source.scenes],
            "scenario": list(source.projection.scenarios),
            "projected": source.projection.choices,
            "diagnostic": source.projection.diagnostics,
            "index": index_menu(source),
        }
        for name, choices in objects.items():
            self.param[name].objects = choices
            setattr(self, name, next(iter(self.param[name].objects)))
        if not source.has_coarse:
            self._drop_what_needs_coarse()
        if not source.variable.accumulates:
            self._drop({key for key, layer in LAYERS.items() if layer.only_amounts})
        difference = source.variable.difference_units
        self.param.obs_error.label = f"Observation error ({difference})"
        self.param.offset.label = f"Added stations read high by ({difference})"
        self.param.threshold.bounds = source.variable.plausible
        self.param.span.bounds = 1, min(len(source.dates), limits.MOST_DATES)
        self.param.update(
            day=source.opening_day,
            projected=source.projection.opening_choice,
            method=source.downscaler.model.config.default_method,
            add_noise=not source.variable.accumulates,  # it would turn dry gauges wet
            box=source.regions[self.region],
            threshold=source.threshold,
            span=min(len(source.dates), self.span),
        )
        self.defaults = self.choices()

    def _drop_what_needs_coarse(self) -> None:
        self.layer_a = "guess"
        unfit = {key for key, layer in LAYERS.items() if layer.needs_coarse}
        unfit |= METHODS.keys() - self.source.methods
        self.film = "kalman-sda"
        self._drop(unfit)

    def _drop(self, unfit: set[str]) -> None:
        for name in NEEDING_COARSE:
            choices = self.param[name].get_range()
            self.param[name].objects = {k: v for k, v in choices.items() if v not in unfit}

    @property
    def can_estimate_error(self) -> bool:
        """Synthetic stations have the error that was set, and a rain gauge's is not estimated."""
        return self.stations != "Synthetic" and not self.source.variable.accumulates

    @property
    def network(self) -> Network | Table:
        if self.stations == "Synthetic":
            return Network(self.density, noise=round(self.obs_error, 2) if self.add_noise else 0.0)
        tables = {"From the file": self.source.stations, "Uploaded": self.upload}
        return tables.get(self.stations) or Network(0.0)

    @property
    def request(self) -> Request:
        return self.request_for(self.method)

    def request_for(self, method: str) -> Request:
        is_estimated = self.estimate_error and self.can_estimate_error
        usual = "analysis" if self.stations == "Synthetic" else "air"
        settings = Settings(
            method=method,
            members=self.members,
            guidance="auto" if self.automatic else self.guidance,
            obs_error=None if is_estimated else round(self.obs_error, 2),
            represents=usual if self.represents == "auto" else self.represents,
            region=self.source.regions.get(self.region, self.box),
            **{name: getattr(self, name) for name in SAMPLER_OPTIONS},
        )
        edits = Edits(self.added, self.removed)
        return Request(self.day, self.use_climatology, self.network, edits, settings).with_()

    @property
    def compared(self) -> list[Request]:
        methods = self.method_a, self.method_b
        return [self.request_for(self.method if name == CHOSEN else name) for name in methods]

    @property
    def period(self) -> range:
        """Whole periods follow one another, so that stepping through one keeps its results."""
        start = min(self.day // self.span * self.span, len(self.source.dates) - self.span)
        return range(start, start + self.span)

    @property
    def display(self) -> Display:
        return Display(
            variable=self.source.variable,
            fahrenheit=self.fahrenheit,
            limits=self.limits,
            threshold=self.threshold,
            below=self.below,
            member=self.member,
        )
