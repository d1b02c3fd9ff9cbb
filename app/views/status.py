"""The headline figures, progress, and any warning."""

import html

import panel as pn

from finefield.app.follower import Follower
from finefield.app.session import Session
from finefield.data.results import DIVERGED
from finefield.methods import METHODS

WARNING = {"background": "#fff1e5", "border-left": "4px solid #d55e00", "padding": "6px 10px"}


def _banner(text: str, css_class: str, *, visible: bool) -> pn.pane.HTML:
    return pn.pane.HTML(
        html.escape(text),
        css_classes=[css_class],
        styles=WARNING,
        sizing_mode="stretch_width",
        visible=visible,
    )


class ActivityView(pn.viewable.Viewer):
    """What a follower is busy with, or why it failed."""

    def __init__(self, follower: Follower, css_class: str) -> None:
        super().__init__()
        self.follower = follower
        self.pane = pn.pane.HTML(css_classes=[css_class], width=300, align="center")
        follower.param.watch(self._draw, ["activity", "progress", "failure"])
        self._draw()

    def __panel__(self) -> pn.viewable.Viewable:
        return self.pane

    def _draw(self, *_: object) -> None:
        follower = self.follower
        bar = f'{follower.activity}… <progress value="{follower.progress:.2f}"></progress>'
        text = html.escape(follower.failure) or (bar if follower.activity else "Ready")
        self.pane.object = f'<div style="text-align: right">{text}</div>'


class StatusView(pn.viewable.Viewer):
    def __init__(self, session: Session, complaint: str) -> None:
        super().__init__()
        self.session = session
        self.headline = pn.pane.HTML(
            css_classes=["headline"],
            sizing_mode="stretch_width",
            align="center",
            styles={"font-size": "14px"},
        )
        self.warning = _banner(DIVERGED, "warning", visible=False)
        self.complaint = _banner(complaint, "complaint", visible=bool(complaint))
        session.state.param.watch(self._dismiss, list(session.state.param))
        session.param.watch(self._draw, ["outcome", "complete"])
        self._draw()

    def __panel__(self) -> pn.viewable.Viewable:
        row = pn.Row(
            self.headline, ActivityView(self.session, "activity"), sizing_mode="stretch_width"
        )
        return pn.Column(row, self.complaint, self.warning, sizing_mode="stretch_width")

    def _dismiss(self, *_: object) -> None:
        self.complaint.visible = False

    def _draw(self, *_: object) -> None:
        if (outcome := self.session.outcome) is None:
            return
        method, scores = self.session.shown.settings.method, outcome.scores
        parts = [f"<b>{method}</b>"]
        if METHODS[method].guided:
            parts.append(f"λ = {outcome.estimate.guidance:g}")
        parts.append(f"RMSE <b>{scores['rmse']:.3f} K</b>")
        if outcome.has_members:
            parts.append(f"CRPS <b>{scores['crps']:.3f} K</b>")
            parts.append(f"spread / skill <b>{scores['spread'] / scores['skill']:.2f}</b>")
            parts.append(f"{len(outcome.estimate.members)} members")
        self.headline.object = " &nbsp;·&nbsp; ".join(parts)
        self.warning.visible = outcome.estimate.diverged
