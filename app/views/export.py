"""Downloads, and the code that reproduces the view."""

import asyncio
import html
import io

import panel as pn

from finefield.app.exports import EXPORTS, snippet
from finefield.app.session import Session

INTRODUCTION = """The page's address holds every control, so a link to it opens this view.
This Python gives the same members:"""
CODE = {"background": "#f4f6f8", "padding": "0 14px", "user-select": "all"}


class ExportView(pn.viewable.Viewer):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.buttons = [self._button(name) for name in EXPORTS]
        self.code = pn.pane.HTML(css_classes=["snippet"], styles=CODE)
        session.param.watch(self._draw, ["shown", "complete", "activity"])
        self._draw()

    def __panel__(self) -> pn.viewable.Viewable:
        return pn.Column(pn.Row(*self.buttons), pn.pane.HTML(INTRODUCTION), self.code, margin=10)

    def _button(self, name: str) -> pn.widgets.FileDownload:
        session, export = self.session, EXPORTS[name]

        async def contents() -> io.BytesIO:
            arguments = session.service, session.shown, session.state.threshold
            return io.BytesIO(await asyncio.to_thread(export.write, *arguments))

        return pn.widgets.FileDownload(callback=contents, filename=name, label=export.label)

    def _draw(self, *_: object) -> None:
        for button in self.buttons:
            button.disabled = not self.session.complete or bool(self.session.activity)
        if self.session.shown is not None:
            self.code.object = f"<pre>{html.escape(snippet(self.session.shown))}</pre>"
