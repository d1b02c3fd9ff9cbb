"""What the stations' errors on other dates say about this one."""

import html
import io
from dataclasses import replace
from functools import partial

import panel as pn
from panel import widgets

from finefield.app.dashboard.caption import Caption
from finefield.app.dashboard.past_errors import RecordRequest, Saved, compare
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.map_set import MapSet
from finefield.app.dashboard.views.tab import CONTROLS, DISPLAY, Tab
from finefield.app.dashboard.views.uploader import Uploader
from finefield.app.dashboard.views.widgets import control, explained, small_print, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots.layers import Picture, picture
from finefield.data.record_file import describe_record
from finefield.data.tables import Upload
from finefield.experiments.outcome import Outcome

ABOUT = """The part of the error that returns at the same time of day and season is learned at the
stations, and carried to this date. It matters most where this date has few stations."""
SAVE = "The errors at the stations, to drop here later or to give `finefield downscale --record`."
TITLES = ("Mean with the record", "What the record adds", "Spread with it", "Spread without it")


class RecordView(Tab):
    controls = CONTROLS - {"threshold"}

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.saved: Saved | None = None
        self.work = self.follow("Learning", self._request, partial(compare, self.service))
        self.maps = MapSet(self, (330, 240))
        for name in ("mean", "change", "spread", "plain-spread"):
            self.maps.add(f"record-{name}")
        self.dates = control(widgets.IntSlider, self.state.param.record_dates, width=190)
        self.download = widgets.FileDownload(
            callback=self._file,
            filename="record.nc",
            label="Save the record",
            disabled=True,
            **explained("record-save", SAVE, width=130),
        )
        self.note = small_print(ABOUT, css_classes=["record-note"])
        self.depends(*DISPLAY, on_result=False)

    def __panel__(self) -> pn.viewable.Viewable:
        line = "A record of another period, from this tab or from `finefield learn`."
        today = self.state.param.record_today
        bar = toolbar(
            self.dates,
            control(widgets.Checkbox, today, width=160, visible=self.state.source.has_coarse),
            Uploader("record-file", "Or use a saved record", line, self._take),
            self.download,
        )
        cells = [(each.box, *divmod(n, 2)) for n, each in enumerate(self.maps.maps)]
        maps = plots.grid(cells)
        maps.visible = self.work.param.result.rx.is_not(None)
        return pn.Column(bar, maps, self.note, sizing_mode="stretch_both")

    def _take(self, files: list[Upload]) -> None:
        self.saved = Saved.of(files[0]) if files else None
        self.dates.disabled = bool(files)
        self.work.follow()

    def _request(self) -> RecordRequest:
        state = self.state
        with_today = state.record_today or not state.source.has_coarse
        return RecordRequest(state.request, self.saved or state.record_dates, with_today)

    def _file(self) -> io.BytesIO:
        return io.BytesIO(self.work.result.record.to_netcdf(engine="netcdf4"))

    def captions(self) -> list[Caption]:
        return [Caption.of(self.work.result.corrected)] if self.work.result else []

    def draw(self) -> None:
        if not (found := self.work.result):
            return
        (request, outcome), display = found.corrected, self.state.display

        def layer(key: str, of: Outcome) -> Picture:
            return picture(key, of, replace(display, member=0), request.settings.method)

        mean, spreads = layer("mean", outcome), [layer("spread", o) for o in (outcome, found.plain)]
        pictures = mean, mean.minus(layer("mean", found.plain)), *spreads
        self.maps.show(
            outcome, [replace(p, title=t) for p, t in zip(pictures, TITLES, strict=True)]
        )
        self.note.object = html.escape(f"The record has {describe_record(found.record)}. {ABOUT}")
        self.download.disabled = False
