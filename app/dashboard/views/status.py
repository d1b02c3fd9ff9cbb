"""The headline figures, progress, and any warning."""

import html
from collections.abc import Iterable

import panel as pn

from finefield.app.dashboard.follower import Follower
from finefield.app.dashboard.visit import Visit
from finefield.data.results import DIVERGED
from finefield.methods import METHODS

STYLE = """
.line {
  display: flex; justify-content: space-between; align-items: center; gap: 1em;
  height: 28px; white-space: nowrap
}
.headline { font-size: 14px; overflow: hidden; text-overflow: ellipsis }
progress { width: 90px; vertical-align: middle }
p {
  margin: 0 0 4px; padding: 5px 10px; font-size: 13px;
  background: var(--alert); border-left: 4px solid #d55e00
}
p.scene { background: var(--chosen); border-color: var(--accent) }
"""


def activity_of(followers: Iterable[Follower]) -> str:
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


def status_text(headline: str, activity: str, banners: dict[str, str]) -> str:
    """The first two are HTML. `banners` maps plain text, which may be empty, to its CSS class."""
    line = f'<span class="headline">{headline}</span><span class="activity">{activity}</span>'
    below = (f'<p class="{kind}">{html.escape(text)}</p>' for text, kind in banners.items() if text)
    return f'<div class="line">{line}</div>{"".join(below)}'


class StatusView(pn.viewable.Viewer):
    def __init__(self, visit: Visit) -> None:
        super().__init__()
        self.visit = visit
        self.pane = status_pane()
        visit.param.watch(self._draw, ["work", "complaint"])
        visit.session.param.watch(self._draw, "result")
        visit.state.watch(self._draw, ["fahrenheit", "scene"])
        self._draw()

    def __panel__(self) -> pn.viewable.Viewable:
        return self.pane

    def _headline(self) -> str:
        if self.visit.shown is None:
            return ""
        (request, outcome), display = self.visit.shown, self.visit.state.display
        method, scores = request.settings.method, outcome.scores

        def figure(name: str) -> str:
            value = display.shown(scores[name], "difference")
            return f"<b>{value:.3f} {display.units('difference')}</b>"

        parts = [f"<b>{method}</b>", html.escape(self.visit.state.source.dates[request.day])]
        if METHODS[method].guided:
            parts.append(f"λ = {outcome.estimate.guidance:g}")
        parts.append(f"RMSE {figure('rmse')}" if scores else "no truth to score against")
        if outcome.has_members and scores:
            parts.append(f"CRPS {figure('crps')}")
            parts.append(
                f"spread / skill <b>{scores['spread'] / max(scores['skill'], 1e-9):.2f}</b>"
            )
        if outcome.has_members:
            parts.append(f"{len(outcome.estimate.members)} members")
        return " &nbsp;·&nbsp; ".join(filter(None, parts))

    def _draw(self, *_: object) -> None:
        visit, state = self.visit, self.visit.state
        open_now = [follower for follower in visit.followers if follower.visible]
        banners = {
            state.source.scenes[state.scene].point if state.scene else "": "scene",
            visit.complaint: "complaint",
            **{follower.failure: "failure" for follower in open_now},
            DIVERGED if visit.shown and visit.shown.outcome.estimate.diverged else "": "warning",
        }
        self.pane.object = status_text(self._headline(), activity_of(open_now), banners)
