"""Each day's minimum and maximum together, and the range between them."""

import io
from dataclasses import replace
from functools import partial

import numpy as np
import panel as pn
from panel import widgets

from finefield.app.dashboard.both_extremes import ExtremesRequest, run_extremes
from finefield.app.dashboard.caption import Caption
from finefield.app.dashboard.service import Answer
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.map_set import MapSet
from finefield.app.dashboard.views.tab import DISPLAY, Tab
from finefield.app.dashboard.views.widgets import control, explained, small_print, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.plots.layers import Picture
from finefield.data import fields, times
from finefield.experiments.trial import NO_EDITS, Network

ABOUT = """Each member has a minimum and a maximum, whose errors correlate as they do in real data,
and no minimum is above its maximum. The stations are those of the opened files."""
SAVE = "Every member of tasmin and tasmax over the period, as CF NetCDF."


def _picture(title: str, values: np.ndarray | None, scale: str, note: str = "") -> Picture:
    if values is None:
        return Picture(title, None, scale, (0, 1), note)
    low, high = np.nanquantile(values, [0.005, 0.995]).tolist()
    limits = (0, round(high + 0.05, 1)) if scale == "spread" else (low // 1, high // 1 + 1)
    return Picture(title, values, scale, limits)


class ExtremesView(Tab):
    controls = frozenset({"day", "region", "members", "method"})

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self.work = self.follow("Running both", self._request, partial(run_extremes, self.service))
        self.maps = MapSet(self, (330, 240))
        for name in ("minimum", "maximum", "range", "range-spread"):
            self.maps.add(f"extremes-{name}")
        self.download = widgets.FileDownload(
            callback=lambda: io.BytesIO(self.work.result.result.to_netcdf(engine="netcdf4")),
            filename="extremes.nc",
            label="Save the period",
            disabled=True,
            **explained("extremes-save", SAVE, width=130),
        )
        self.depends(*DISPLAY, "day", on_result=False)

    def __panel__(self) -> pn.viewable.Viewable:
        choice, source = self.state.param, self.state.source
        has_hours = source.inputs.preparation.daily is not None or ":" in "".join(source.dates)
        starts = (choice.minimum_start, choice.maximum_start) if has_hours else ()
        sliders = *starts, *([choice.span] if source.has_period else [])
        bar = toolbar(*(control(widgets.IntSlider, each) for each in sliders), self.download)
        cells = [(each.box, *divmod(n, 2)) for n, each in enumerate(self.maps.maps)]
        maps = plots.grid(cells)
        maps.visible = self.work.param.result.rx.is_not(None)
        return pn.Column(bar, maps, small_print(ABOUT), sizing_mode="stretch_both")

    def _request(self) -> ExtremesRequest:
        state = self.state
        represents = "air" if state.represents == "auto" else state.represents
        request = state.request.with_(represents=represents, obs_error=None, guidance="auto")
        network = state.source.stations or Network(0.0)
        request = replace(request, day=state.period[0], network=network, edits=NO_EDITS)
        dates = tuple(dict.fromkeys(state.source.dates[day][:10] for day in state.period))
        return ExtremesRequest(request, dates, (state.minimum_start, state.maximum_start))

    def captions(self) -> list[Caption]:
        if not (found := self.work.result):
            return []
        request, result = found.asked.request, found.result
        said = {"scores": {}, "members": result.sizes["member"], "guidance": 1.0}
        return [Caption.of(Answer(request.on(self.state.day), found.outcome), **said)]

    def draw(self) -> None:
        if not (found := self.work.result):
            return
        result, date = found.result, self.state.source.dates[self.state.day][:10]
        dates = times.dates_of(result["tasmin"])
        maps: list[np.ndarray | None] = [None] * 4
        note = "This date lacks the hours of one of its days"
        if date in dates:
            day = result.isel(time=dates.index(date), missing_dims="ignore")
            low, high = day["tasmin_posterior_mean"], day["tasmax_posterior_mean"]
            ranges, note = day["tasmax"] - day["tasmin"], "A spread needs two members or more"
            spread = ranges.std("member", ddof=1, skipna=False) if len(ranges) > 1 else None
            maps = [
                m if m is None else fields.canonical(m, "").values
                for m in (low, high, high - low, spread)
            ]
        titles = "Minimum", "Maximum", "Maximum − minimum", "Its spread"
        scales = "field", "field", "range", "spread"
        self.maps.show(
            found.outcome,
            [_picture(*each, note) for each in zip(titles, maps, scales, strict=True)],
        )
        self.download.disabled = False
