"""Any two layers, methods or members: by swipe, side by side, or as a difference."""

import html
from collections.abc import Iterator
from dataclasses import replace

import panel as pn
from panel import widgets

from finefield.app.dashboard.caption import Caption
from finefield.app.dashboard.request import Request
from finefield.app.dashboard.runner import Ticket
from finefield.app.dashboard.service import Answer
from finefield.app.dashboard.state import CHOSEN
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.map_plot import BORDER
from finefield.app.dashboard.views.map_set import MapSet
from finefield.app.dashboard.views.tab import DISPLAY, Tab
from finefield.app.dashboard.views.widgets import control, member_slider, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots.layers import Picture, picture

SIDES = "ab"
# In a swipe, B lies on top of A. CSS clips both at the edge, so dragging needs no server.
SHARE = "var(--dragged, var(--swipe)) / 100"
EDGE = f"calc({30 + BORDER}px + (100% - {30 + 2 * BORDER}px) * {SHARE})"
DRAG = "document.documentElement.style.setProperty('--dragged', cb_obj.value)"
CUT = f""":host {{ clip-path: inset(0 0 0 {EDGE}); background: var(--paper) }}
:host::after {{
  content: ""; position: absolute; inset: 25px auto 25px {EDGE}; border-left: 2px solid var(--ink)
}}"""
CUT_BEHIND = f":host {{ clip-path: inset(0 calc(100% - {EDGE}) 0 0) }}"
TITLES = "p { display: flex; justify-content: center; gap: 3em; margin: 0 }"


class CompareView(Tab):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        state = self.state
        self.pair = self.follow("Comparing", lambda: state.compared, self._steps)
        self.layouts: dict[str, tuple[MapSet, pn.pane.Bokeh]] = {}
        self.edge = control(widgets.IntSlider, state.param.swipe, show_value=False)
        choices = [
            widget
            for side in SIDES
            for widget in (
                control(widgets.Select, state.param[f"layer_{side}"]),
                control(widgets.Select, state.param[f"method_{side}"]),
                member_slider(state, f"member_{side}", width=110),
            )
        ]
        mode = control(widgets.RadioButtonGroup, state.param.compare, width=250)
        self.titles = pn.pane.HTML(
            css_classes=["swipe-titles"],
            stylesheets=[TITLES],
            sizing_mode="stretch_width",
            margin=(4, 5, 0, 5),
            disable_math=True,
        )
        bars = toolbar(*choices), toolbar(mode, self.edge, height=40)
        self.page = pn.Column(*bars, self.titles, sizing_mode="stretch_both")
        self.edge.jscallback(value=DRAG)  # with `args`, Panel would keep the page alive for good
        self.page.styles = {"--swipe": str(state.swipe)}
        names = [f"{kind}_{side}" for kind in ("layer", "member") for side in SIDES]
        self.depends(*DISPLAY, *names, "compare", "threshold", "below", on_result=False)

    def __panel__(self) -> pn.viewable.Viewable:
        return self.page

    def methods(self) -> list[str]:
        chosen = self.state.method_a, self.state.method_b
        return [self.state.method if name == CHOSEN else name for name in chosen]

    def captions(self) -> list[Caption]:
        pair = self.pair.result or []
        if pair and pair[0].request == pair[1].request:
            return [Caption.of(pair[0], side="A and B")]
        return [Caption.of(shown, side=side) for side, shown in zip("AB", pair, strict=False)]

    def _steps(self, requests: list[Request], ticket: Ticket) -> Iterator[list[Answer]]:
        refinements = [self.service.refine(request, ticket) for request in requests]
        pair = [next(steps) for steps in refinements]
        yield pair
        if not all(shown.outcome.complete for shown in pair):
            yield [next(steps, shown) for steps, shown in zip(refinements, pair, strict=True)]

    def _build(self, mode: str) -> tuple[MapSet, pn.pane.Bokeh]:
        maps = MapSet(self, (440 if mode == "beside" else 920, 520))
        if mode == "difference":
            return maps, plots.grid([(maps.add(mode).box, 0, 0)])
        if mode == "beside":
            return maps, plots.grid(
                [(maps.add(f"{mode}-{s}").box, 0, i) for i, s in enumerate(SIDES)]
            )
        a = maps.add("swipe-a", "left", mirrored=True)
        b = maps.add("swipe-b", mirrored=True)
        a.plot.stylesheets, b.plot.stylesheets = [CUT_BEHIND], [CUT]
        a.plot.title.text_alpha = b.plot.title.text_alpha = 0  # the edge would cut them
        return maps, plots.grid([(a.box, 0, 0), (b.box, 0, 0)])

    def _picture(self, side: str, shown: Answer) -> Picture:
        state = self.state
        display = replace(state.display, member=getattr(state, f"member_{side}"))
        found = picture(
            getattr(state, f"layer_{side}"), shown.outcome, display, shown.request.settings.method
        )
        method = f", {shown.request.settings.method}" if found.of_method else ""
        return replace(found, title=f"{side.upper()}: {found.title}{method}")

    def draw(self) -> None:
        mode, pair = self.state.compare, self.pair.result
        if mode not in self.layouts:
            self.layouts[mode] = self._build(mode)
            self.page.append(self.layouts[mode][1])
        for name, (_, pane) in self.layouts.items():
            pane.visible = name == mode
        self.edge.visible = self.titles.visible = mode == "swipe"
        if pair:
            a, b = map(self._picture, SIDES, pair, strict=False)
            self.layouts[mode][0].show(
                pair[1].outcome, [a.minus(b)] if mode == "difference" else [a, b]
            )
            titles = (html.escape(each.plot.title.text) for each in self.layouts[mode][0].maps)
            self.titles.object = f"<p>{''.join(f'<b>{title}</b>' for title in titles)}</p>"
