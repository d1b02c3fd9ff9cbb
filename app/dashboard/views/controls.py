"""The sidebar: the five main controls, and the folded rest."""

from collections.abc import Callable
from functools import partial
from typing import Any

import panel as pn
from panel import widgets

from finefield.app.dashboard.request import SAMPLER_OPTIONS
from finefield.app.dashboard.state import State
from finefield.app.dashboard.views.overview import OverviewView
from finefield.app.dashboard.views.stations import station_controls
from finefield.app.dashboard.views.tab import CONTROLS
from finefield.app.dashboard.views.threshold import ThresholdView
from finefield.app.dashboard.views.widgets import NARROW, button, control, small_print, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.methods import METHODS, Method

UNUSED = "unused"  # the class of a fold that templates/page.css hides
OWN_DATA = "Your data"  # the tab
# Under the view, the controls fill as many columns as fit, and the five main ones come first.
SHEET = f"""@media {NARROW} {{
  :host {{ display: grid !important; grid-template-columns: repeat(auto-fit, minmax(240px, 1fr)) }}
  :host > * {{ align-self: end !important }}
  :host > .scroll-button {{ display: none }}
  :host > .data, :host > .overview {{ order: 1 }}
}}"""
OTHER_SAMPLE = """const dark = location.search.includes('dark=true')
location.search = `variable=${cb_obj.value}` + (dark ? '&dark=true' : '')"""


def _scenes(visit: Visit) -> list[pn.Row]:
    buttons = [
        button(
            "scene",
            name,
            f"A ready-made lesson. {lesson.point.partition('. ')[0]}.",
            partial(visit.open_scene, name),
            sizing_mode="stretch_width",
            margin=(2, 5),
        )
        for name, lesson in visit.state.source.scenes.items()
    ]
    return [toolbar(*buttons[first : first + 2]) for first in range(0, len(buttons), 2)]


def _error_controls(visit: Visit) -> list[pn.viewable.Viewable]:
    """An estimate of the stations' error takes the place of its slider."""
    state, choice = visit.state, visit.state.param
    slider = control(widgets.FloatSlider, choice.obs_error)
    estimate = control(widgets.Checkbox, choice.estimate_error, width=75)
    noise, found = control(widgets.Checkbox, choice.add_noise), small_print(css_classes=["error"])

    def suit_stations(*_: object) -> None:
        estimate.visible, noise.visible = state.can_estimate_error, state.stations == "Synthetic"
        found.visible = state.can_estimate_error and state.estimate_error
        slider.visible = not found.visible
        found.object = "Observation error"
        if visit.shown and visit.shown.request.settings.obs_error is None:
            display, outcome = state.display, visit.shown.outcome
            error = display.shown(outcome.station_error, "difference")
            if len(outcome.stations):
                found.object += f": about {error:.1f} {display.units('difference')}"

    state.watch(suit_stations, ["stations", "estimate_error", "fahrenheit"])
    visit.main_follower.param.watch(suit_stations, "result")
    suit_stations()
    return [toolbar(slider, found, estimate), noise]


def _column(*parts: Any, **options: Any) -> pn.Column:
    return pn.Column(*parts, sizing_mode="stretch_width", **options)


def _data(visit: Visit) -> pn.Row:
    choice, parts = visit.state.param, []
    if len(choice.variable.objects) > 1:
        parts.append(sample := control(widgets.Select, choice.variable))
        sample.jscallback(value=OTHER_SAMPLE)
    if OWN_DATA in choice.tab.objects:
        line = "Downscale a coarse field, a terrain and stations of your own."
        parts.append(button("own", "Open your data", line, partial(choice.update, tab=OWN_DATA)))
    return toolbar(*parts, css_classes=["data"])


def _dates(visit: Visit) -> pn.Row:
    narrow = {"width": 28, "margin": (3, 2)}
    return toolbar(
        control(widgets.Select, visit.state.param.day),
        button("earlier", "‹", "The date before.", partial(visit.step, -1), **narrow),
        button("later", "›", "The date after.", partial(visit.step, 1), **narrow),
        control(widgets.Toggle, visit.param.playing, width=46),
    )


def _density(visit: Visit) -> pn.Column:
    """Only synthetic stations have a density to choose, but any are counted."""
    state, main = visit.state, visit.main_follower
    slider = control(widgets.DiscreteSlider, state.param.density)
    count = small_print(css_classes=["stations"], height=15)

    def show(*_: object) -> None:
        slider.visible = state.stations == "Synthetic"
        if visit.shown is None or main.stale:
            count.object = ""
            return
        number, spacing = len(visit.shown.outcome.stations), visit.shown.outcome.spacing
        several = f"{number:,} stations, about {spacing:.0f} km apart"
        count.object = {0: "No stations", 1: "1 station"}.get(number, several)

    state.watch(show, ["stations"])
    main.param.watch(show, ["result", "stale"])
    show()
    return _column(slider, count)


def _follow_methods(visit: Visit, suit: Callable[[list[Method]], None]) -> None:
    """Call `suit` with the methods that the open tab runs, now and after any change."""

    def follow(*_: object) -> None:
        names = visit.tab.methods() if visit.tab else [visit.state.method]
        suit([METHODS[name] for name in names])

    visit.state.watch(follow, visit.state.param)
    visit.param.watch(follow, "tab")
    follow()


def _sliders(visit: Visit) -> dict[str, Any]:
    """λ and the ensemble's size. With Auto, λ's slider gives way: the score line has its value."""
    state, choice = visit.state, visit.state.param
    guidance = control(widgets.DiscreteSlider, choice.guidance)
    chosen = small_print("Guidance strength λ: chosen from the density", margin=5)
    automatic = control(widgets.Checkbox, choice.automatic, label="Auto", width=50)
    members = control(widgets.IntSlider, choice.members)

    def suit(methods: list[Method]) -> None:
        guidance.disabled = automatic.disabled = not any(method.guided for method in methods)
        members.disabled = not any(method.is_ensemble for method in methods)
        guidance.visible, chosen.visible = not state.automatic, state.automatic

    _follow_methods(visit, suit)
    return {"guidance": toolbar(guidance, chosen, automatic), "members": members}


def _method(state: State) -> pn.Column:
    summary = small_print(METHODS[state.method].summary)
    state.watch(lambda event: setattr(summary, "object", METHODS[event.new].summary), ["method"])
    return _column(control(widgets.Select, state.param.method), summary)


def _sampler(visit: Visit) -> pn.Column:
    """Few methods have these options, so each control is made when it is first needed."""
    fold, made = _column(), dict[str, widgets.Select]()

    def suit(methods: list[Method]) -> None:
        names = [name for name in SAMPLER_OPTIONS if any(name in m.options for m in methods)]
        for name in set(names) - set(made):
            made[name] = control(widgets.Select, visit.state.param[name])
        if fold.objects != (controls := [made[name] for name in names]):
            fold.objects = controls
        fold.css_classes = [] if names and (not visit.tab or visit.tab.controls) else [UNUSED]

    _follow_methods(visit, suit)
    return fold


def _inputs(state: State) -> pn.Column:
    choice, source = state.param, state.source
    has_climatology = source.inputs.climatology is not None
    knows_air = source.downscaler.model.stations is not None
    return _column(
        small_print(source.about),
        control(widgets.Select, choice.represents, visible=knows_air and source.has_coarse),
        control(widgets.Checkbox, choice.use_climatology, visible=has_climatology),
    )


def sidebar(visit: Visit) -> tuple[pn.Column, dict[str, pn.Column]]:
    """The main controls, and the folded ones by their heading."""
    state, source = visit.state, visit.state.source
    main = {
        "day": _dates(visit),
        "region": control(widgets.Select, state.param.region),
        "density": _density(visit),
        **_sliders(visit),
    }
    overview = _column(OverviewView(visit), css_classes=["overview"])
    folds = {
        "Stations": _column(station_controls(visit), *_error_controls(visit)),
        "Method": _method(state),
        "Sampler": _sampler(visit),
        "Threshold": _column(
            ThresholdView(visit), control(widgets.RadioButtonGroup, state.param.below)
        ),
        "Inputs": _inputs(state),
        "Lessons": _column(*_scenes(visit)),
    }

    def suit_tab(*_: object) -> None:
        applying = visit.tab.controls if visit.tab else CONTROLS
        for name, part in main.items():
            part.visible = name in applying
        overview.visible = "region" in applying
        for heading in ("Stations", "Method", "Threshold", "Inputs"):
            folds[heading].css_classes = [] if heading.lower() in applying else [UNUSED]

    visit.param.watch(suit_tab, "tab")
    if not source.scenes:
        del folds["Lessons"]
    day, region, *sliders = main.values()
    parts = _data(visit), day, region, overview, *sliders
    return _column(*parts, margin=(0, 5), stylesheets=[SHEET]), folds
