"""Downloads, and the code that reproduces the view."""

import asyncio
import html
import io

import panel as pn

from finefield.app.dashboard.exports import EXPORTS, snippet
from finefield.app.dashboard.views.tab import Tab
from finefield.app.dashboard.views.widgets import explained, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.errors import InputError

INTRODUCTION = """The page's address holds every control and the zoom, so a link to it opens this
view. This Python gives the same members:"""
CODE = {
    "background": "var(--panel)",
    "padding": "8px 14px",
    "user-select": "all",
    "overflow": "auto",
}


class ExportView(Tab):
    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.buttons = [self._button(name) for name in EXPORTS]
        self.code = pn.pane.HTML(
            css_classes=["snippet"], styles=CODE, sizing_mode="stretch_both", margin=5
        )
        visit.session.param.watch(self.redraw, ["result", "busy"])

    def __panel__(self) -> pn.viewable.Viewable:
        introduction = pn.pane.HTML(INTRODUCTION, margin=5)
        return pn.Column(
            toolbar(*self.buttons), introduction, self.code, sizing_mode="stretch_both"
        )

    def _button(self, name: str) -> pn.widgets.FileDownload:
        label, line, write = EXPORTS[name]

        async def contents() -> io.BytesIO:
            assert self.visit.shown is not None
            request = self.visit.shown.request
            try:
                return io.BytesIO(await asyncio.to_thread(write, self.service, request, self.state))
            except InputError as error:
                self.visit.complaint = error
                raise

        options = explained("download", line, width=170)
        return pn.widgets.FileDownload(callback=contents, filename=name, label=label, **options)

    def draw(self) -> None:
        for button in self.buttons:
            button.disabled = self.visit.shown is None or self.visit.session.busy
        if self.visit.shown:
            code = snippet(self.state.source, self.visit.shown.request)
            self.code.object = f"<pre>{html.escape(code)}</pre>"
