"""The headline figures, progress, how the inputs were read, and any warning or error."""

import html
import os
from collections.abc import Sequence

import panel as pn

from finefield.app.dashboard.caption import Caption
from finefield.app.dashboard.follower import Follower
from finefield.app.dashboard.index_menu import ZONE_FACTS
from finefield.app.dashboard.state import State
from finefield.app.dashboard.views.facts import label_of
from finefield.app.dashboard.visit import Visit
from finefield.app.dashboard.workspace import is_own
from finefield.errors import InputError, Option
from finefield.experiments.trial import Table

# The engine's options that the page has a control for.
CONTROLS = ("method", "members", "guidance", "obs_error", "region", "threshold", "percentile")
STYLE = """
.line {
  display: flex; justify-content: space-between; align-items: baseline; gap: 1em;
  min-height: 24px; padding-top: 4px
}
.headline { font-size: 14px; line-height: 1.4 }
.headline span, .activity { white-space: nowrap }
.activity { visibility: var(--activity) }
.headline.stale { color: var(--quiet); opacity: 0.6 }
.read-as { margin-bottom: 4px; font-size: 11.5px; line-height: 1.3; color: var(--quiet) }
progress { width: 90px; vertical-align: middle }
p {
  margin: 0 0 4px; padding: 5px 10px; font-size: 13px;
  background: var(--alert); border-left: 4px solid #d55e00
}
p.scene { background: var(--chosen); border-color: var(--accent) }
@media (width < 600px) {
  .headline, p { font-size: 12px }
  .read-as { max-height: 2.6em; overflow-y: auto }
}
"""
# Work that ends within the delay never shows the veil, so quick changes do not flicker.
VEIL = """
:host { position: absolute; inset: 0; z-index: 500; pointer-events: none }
.veil {
  position: absolute; inset: 0; display: grid; place-items: center; backdrop-filter: grayscale(1);
  background: color-mix(in srgb, var(--paper) 55%, transparent)
}
.veil.working { animation: appear 0.6s step-end }
.veil b { margin: 1em; padding: 8px 14px; font-size: 14px; background: var(--paper);
  border: 1px solid var(--edge); border-radius: 4px; pointer-events: auto }
@keyframes appear { from { visibility: hidden } }
"""
WORKING = '<div class="veil working"><b>These are the earlier results. Updating…</b></div>'
REFUSED = '<div class="veil"><b>These are earlier results, not those of your choices.</b></div>'
NO_TABLE = "No table of stations is in use. Choose one among the controls, under “Stations”."


def worded(error: InputError, state: State) -> str:
    """The message, with each option as the page's control for it, if there is one."""
    absent = []

    def spell(option: Option) -> str:
        if option.input == "stations" and state.stations == "Uploaded":
            label = label_of(option.name)
        elif option.input == "zones":
            label = ZONE_FACTS[option.name][0]
        elif not option.input and option.name in CONTROLS:
            label = str(state.param[option.name].label)
        else:
            label = f"{option.input} {option.name}".replace("_", " ").strip()
            absent.append(f"“{label}”")
        return f"“{label}” as {option.value}" if option.value else f"“{label}”"

    text = error.worded(spell)
    for folder in sorted((f for f in state.source.folders if f.name), reverse=True):
        text = text.replace(f"{folder}{os.sep}", "")
    if names := " or ".join(dict.fromkeys(absent)):
        if is_own(state.variable):
            return f"{text} Give {names} in the tab “Your data”."
        text += f" Only whoever starts the server can set {names}."
    return text


def _activity(followers: Sequence[Follower]) -> str:
    if (follower := next((follower for follower in followers if follower.busy), None)) is None:
        return "Not run" if any(follower.failure for follower in followers) else "Ready"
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
    headline: str,
    followers: Sequence[Follower],
    read_as: dict[str, str],
    banners: dict[str, str],
    stale: bool = False,
) -> str:
    """Only `headline` is HTML. `banners` maps text, which may be empty, to its CSS class."""
    activity = f'<span class="activity">{_activity(followers)}</span>'
    kind = "headline stale" if stale else "headline"
    parts = [f'<div class="line"><div class="{kind}">{headline}</div>{activity}</div>']
    if read_as:
        inputs = (
            f"<b>{html.escape(role.replace('_', ' ').capitalize())}</b> {html.escape(sentence)}"
            for role, sentence in read_as.items()
        )
        parts.append(f'<div class="read-as">{" &nbsp; ".join(inputs)}</div>')
    parts += [f'<p class="{css}">{html.escape(text)}</p>' for text, css in banners.items() if text]
    return "".join(parts)


def _stale(visit: Visit) -> list[Follower]:
    """Those of the open tab's followers whose results are not for the present choices."""
    return [follower for follower in visit.tab.followers if follower.stale] if visit.tab else []


def veil(visit: Visit) -> pn.pane.HTML:
    """Greys all of the open tab but its controls, while it shows results of earlier choices."""
    pane = pn.pane.HTML(stylesheets=[VEIL], sizing_mode="stretch_both", margin=0, disable_math=True)

    def draw(*_: object) -> None:
        if not (stale := _stale(visit)):
            pane.object = ""
        else:
            pane.object = WORKING if all(follower.busy for follower in stale) else REFUSED

    visit.param.watch(draw, ["work", "tab"])
    return pane


def _read_as(visit: Visit) -> dict[str, str]:
    state = visit.state
    read_as = {} if state.source.is_testbed else dict(state.source.inputs.read_as)
    if isinstance(table := state.network, Table):
        read_as["stations"] = " ".join([table.rows.attrs["read_as"], *table.rows.attrs["notes"]])
    return read_as


def _banners(visit: Visit, captions: list[Caption]) -> dict[str, str]:
    state, banners = visit.state, {}
    if state.scene:
        banners[state.source.scenes[state.scene].point] = "scene"
    if isinstance(visit.complaint, str):
        banners[visit.complaint] = "complaint"
    for error in visit.errors:
        banners[worded(error, state)] = "complaint" if error is visit.complaint else "failure"
    if captions and state.stations == "Uploaded" and state.upload is None:
        banners[NO_TABLE] = "no-table"
    for caption in captions:
        if caption.warning:
            banners[f"{caption.side}: {caption.warning}" if caption.side else caption.warning] = (
                "warning"
            )
    return banners


def status_bar(visit: Visit) -> pn.pane.HTML:
    state, pane = visit.state, status_pane()

    def draw(*_: object) -> None:
        captions = visit.tab.captions() if visit.tab else []
        lines = [caption.html(state.source.dates, state.display) for caption in captions]
        followers = [follower for follower in visit.followers if follower.visible]
        read_as = _read_as(visit) if visit.tab and "region" in visit.tab.controls else {}
        banners, stale = _banners(visit, captions), bool(_stale(visit))
        pane.object = status_text("<br>".join(lines), followers, read_as, banners, stale)

    visit.param.watch(draw, ["work", "complaint", "tab", "drawn"])
    state.watch(draw, ["fahrenheit", "scene", "stations", "upload"])
    draw()
    return pane
