"""The headline figures, progress, how the inputs were read, and any warning or error."""

import html
import os
from collections.abc import Iterable

import panel as pn

from finefield.app.dashboard.follower import Follower
from finefield.app.dashboard.state import State
from finefield.app.dashboard.views.stations import label_of
from finefield.app.dashboard.visit import Visit
from finefield.errors import InputError, Option
from finefield.experiments.trial import Table
from finefield.methods import METHODS
from finefield.runs.result import DIVERGED

# The engine's options that the page has a control for.
CONTROLS = ("method", "members", "guidance", "obs_error", "region", "threshold", "percentile")
STYLE = """
.line {
  display: flex; justify-content: space-between; align-items: center; gap: 1em;
  height: 28px; white-space: nowrap
}
.headline { font-size: 14px; overflow: hidden; text-overflow: ellipsis }
.read-as { margin-bottom: 4px; font-size: 11.5px; line-height: 1.3; color: var(--quiet) }
progress { width: 90px; vertical-align: middle }
p {
  margin: 0 0 4px; padding: 5px 10px; font-size: 13px;
  background: var(--alert); border-left: 4px solid #d55e00
}
p.scene { background: var(--chosen); border-color: var(--accent) }
"""


def worded(error: InputError, state: State) -> str:
    """The message, with each option as the page's control for it, if there is one."""
    absent = []

    def spell(option: Option) -> str:
        if option.input == "stations" and state.stations == "Uploaded":
            label = label_of(option.name)
        elif not option.input and option.name in CONTROLS:
            label = str(state.param[option.name].label)
        else:
            label = f"{option.input} {option.name}".replace("_", " ").strip()
            absent.append(f"“{label}”")
        return f"“{label}” as {option.value}" if option.value else f"“{label}”"

    text = error.worded(spell)
    for folder in sorted((f for f in state.source.folders if f.name), reverse=True):
        text = text.replace(f"{folder}{os.sep}", "")
    if absent:
        text += f" Only whoever starts the server can set {' or '.join(dict.fromkeys(absent))}."
    return text


def _activity(followers: Iterable[Follower]) -> str:
    if (follower := next((follower for follower in followers if follower.busy), None)) is None:
        return "Ready"
    if follower.waiting is None:
        return f"{follower.label}…"
    place, share = follower.waiting
    if place:
        return f"Waiting: number {place} in the queue"
    return f'{follower.label}… <progress value="{share:.2f}"></progress>'


def status_pane() -> pn.pane.HTML:
    return pn.pane.HTML(
        stylesheets=[STYLE], sizing_mode="stretch_width", margin=(2, 5, 0, 5), disable_math=True
    )


def status_text(
    headline: str, followers: Iterable[Follower], read_as: dict[str, str], banners: dict[str, str]
) -> str:
    """Only `headline` is HTML. `banners` maps text, which may be empty, to its CSS class."""
    activity = f'<span class="activity">{_activity(followers)}</span>'
    parts = [f'<div class="line"><span class="headline">{headline}</span>{activity}</div>']
    if read_as:
        inputs = (
            f"<b>{html.escape(role.replace('_', ' ').capitalize())}</b> {html.escape(sentence)}"
            for role, sentence in read_as.items()
        )
        parts.append(f'<div class="read-as">{" &nbsp; ".join(inputs)}</div>')
    parts += [f'<p class="{css}">{html.escape(text)}</p>' for text, css in banners.items() if text]
    return "".join(parts)


def _headline(visit: Visit) -> str:
    if visit.shown is None:
        return ""
    (request, outcome), display = visit.shown, visit.state.display
    method, scores = request.settings.method, outcome.scores

    def figure(name: str) -> str:
        return (
            f"<b>{display.shown(scores[name], 'difference'):.3f} {display.units('difference')}</b>"
        )

    parts = [f"<b>{method}</b>", html.escape(visit.state.source.dates[request.day])]
    if METHODS[method].guided:
        parts.append(f"λ = {outcome.estimate.guidance:g}")
    parts.append(f"RMSE {figure('rmse')}" if scores else "no truth to score against")
    if outcome.has_members and scores:
        parts.append(f"CRPS {figure('crps')}")
        parts.append(f"spread / skill <b>{scores['spread'] / max(scores['skill'], 1e-9):.2f}</b>")
    if outcome.has_members:
        parts.append(f"{len(outcome.estimate.members)} members")
    return " &nbsp;·&nbsp; ".join(filter(None, parts))


def status_bar(visit: Visit) -> pn.pane.HTML:
    state, pane = visit.state, status_pane()

    def draw(*_: object) -> None:
        read_as = {} if state.source.is_testbed else dict(state.source.inputs.read_as)
        if isinstance(table := state.network, Table):
            read_as["stations"] = " ".join(
                [table.rows.attrs["read_as"], *table.rows.attrs["notes"]]
            )
        banners = {}
        if state.scene:
            banners[state.source.scenes[state.scene].point] = "scene"
        if isinstance(visit.complaint, str):
            banners[visit.complaint] = "complaint"
        for error in visit.errors:
            banners[worded(error, state)] = "complaint" if error is visit.complaint else "failure"
        if visit.shown and visit.shown.outcome.estimate.diverged:
            banners[DIVERGED] = "warning"
        followers = [follower for follower in visit.followers if follower.visible]
        pane.object = status_text(_headline(visit), followers, read_as, banners)

    visit.param.watch(draw, ["work", "complaint"])
    visit.main_follower.param.watch(draw, "result")
    state.watch(draw, ["fahrenheit", "scene", "stations", "upload"])
    draw()
    return pane
