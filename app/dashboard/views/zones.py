"""Means and indices by zone, as a map and as a table to download."""

import html
import io
import secrets
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import panel as pn
from panel import widgets

from finefield.app.dashboard.caption import Caption
from finefield.app.dashboard.index_menu import OWN_THRESHOLD, ZONE_FACTS
from finefield.app.dashboard.service import Answer
from finefield.app.dashboard.views import plots
from finefield.app.dashboard.views.tab import CONTROLS, Tab
from finefield.app.dashboard.views.threshold import ThresholdView
from finefield.app.dashboard.views.uploader import Uploader
from finefield.app.dashboard.views.widgets import NARROW, control, explained, small_print, toolbar
from finefield.app.dashboard.visit import Visit
from finefield.app.dashboard.zoning import ZoneFile, ZoneRequest, Zoning, zoning
from finefield.app.plots import palette
from finefield.app.plots.zones import zone_map
from finefield.data.tables import Upload
from finefield.zones.tables import as_csv

LARGEST_FILE = 16 << 20  # bytes
UPLOAD_HELP = "Polygons: GeoJSON, a GeoPackage or a zipped shapefile. They stay private."
NOTE = """Each member is averaged over a zone by area, after any index has been computed in each of
its cells. Downloads hold every date, in °C or mm."""
TABLE = f"""
:host {{ overflow: auto }}
@media {NARROW} {{ :host {{ flex: none !important; height: auto !important; max-height: 70vh }} }}
table {{ width: 100%; border-collapse: collapse; color: var(--ink); font-size: 12px }}
caption {{ text-align: left; font-weight: 600; padding: 4px 6px }}
th, td {{ padding: 2px 6px; text-align: right; border-bottom: 1px solid var(--edge) }}
td {{ font-variant-numeric: tabular-nums }}
th:first-child, td:first-child {{ text-align: left; overflow-wrap: anywhere }}
"""
BESIDE = f"""@media {NARROW} {{
  :host {{ flex-direction: column !important; flex: none !important; height: auto !important }}
  :host > * {{ width: auto !important; align-self: stretch !important }}
  :host > :first-of-type {{ flex: none !important; height: min(50vh, 100vw - 70px) !important }}
}}"""


def _parquet(table: pd.DataFrame) -> bytes:
    return table.to_parquet(index=False)


class ZonesView(Tab):
    controls = CONTROLS - {"threshold"}  # which is in its own bar

    def __init__(self, visit: Visit) -> None:
        super().__init__(visit)
        self._upload: Upload | None = None
        self._key = secrets.token_hex(16)
        pn.state.on_session_destroyed(self._forget)
        self.uploader = Uploader("zones", "Zones", UPLOAD_HELP, self._take, LARGEST_FILE)
        self.facts = {
            name: widgets.TextInput(
                label=label, **explained(f"zones-{name}", line, width=150, visible=False)
            )
            for name, (label, line) in ZONE_FACTS.items()
        }
        self.work = self.follow("Averaging", self._request, partial(zoning, self.service))
        for box in self.facts.values():
            box.param.watch(self.work.follow, "value")
        self.depends("day", "fahrenheit", on_result=False)
        self.map = plots.Canvas("zones-map")
        self.table = pn.pane.HTML(
            stylesheets=[TABLE],
            css_classes=["zones-table"],
            sizing_mode="stretch_both",
            disable_math=True,
        )
        self.about = small_print(css_classes=["zones-about"])
        self.downloads = [self._download("CSV", as_csv), self._download("Parquet", _parquet)]
        self.work.param.watch(self._offer_downloads, ["result", "stale"])

    def __panel__(self) -> pn.viewable.Viewable:
        choice, source = self.state.param, self.state.source
        has_threshold = choice.index.rx.pipe(lambda index: index.endswith(OWN_THRESHOLD))
        bar = [
            control(widgets.Select, choice.index, width=230),
            pn.Row(ThresholdView(self.visit), sizing_mode="stretch_width", visible=has_threshold),
        ]
        if source.has_period:
            bar.append(control(widgets.IntSlider, choice.span))
        both = plots.grid([(self.map.box, 0, 0)]), self.table
        return pn.Column(
            toolbar(self.uploader, *self.facts.values()),
            toolbar(*bar, *self.downloads),
            pn.Row(*both, sizing_mode="stretch_both", min_height=200, stylesheets=[BESIDE]),
            self.about,
            sizing_mode="stretch_both",
        )

    def _download(self, kind: str, write: Callable[[pd.DataFrame], bytes]) -> widgets.FileDownload:
        return widgets.FileDownload(
            callback=lambda: io.BytesIO(write(self.work.result.table)),
            filename=f"zones.{kind.lower()}",
            label=kind,
            disabled=True,
            **explained(f"zones-{kind.lower()}", "The whole table, with intervals.", width=80),
        )

    def _offer_downloads(self, *_: object) -> None:
        for button in self.downloads:
            button.disabled = self.work.result is None or self.work.stale

    def _forget(self, *_: object) -> None:
        self.service.runner.forget(self._key)

    def _take(self, files: list[Upload]) -> None:
        self._forget()
        self._upload = files[0] if files else None
        self._key = secrets.token_hex(16)
        for box in self.facts.values():
            box.param.update(value="", visible=bool(files))
        self.work.follow()

    def _request(self) -> ZoneRequest:
        state, file = self.state, None
        if self._upload:
            facts = {name: (box.value or "").strip() or None for name, box in self.facts.items()}
            file = ZoneFile(self._key, **facts)
        units = "mm/d" if state.source.variable.accumulates else "degC"
        level = f"={state.threshold:g}{units}" if state.index.endswith(OWN_THRESHOLD) else ""
        requests = tuple(state.request.on(day) for day in state.period)
        return ZoneRequest(requests, file, state.index + level, self._upload)

    def captions(self) -> list[Caption]:
        if not (found := self.work.result):
            return []
        first, last = Answer(found.requests[0], found.outcome), found.requests[-1]
        return [Caption.of(first, scores={}, last_day=last.day, warning=found.warning)]

    def _shown(self, found: Zoning) -> tuple[pd.DataFrame, str, str] | None:
        """The rows of the period's index or of the chosen date, with their title and units."""
        rows, display, days = found.table, self.state.display, [r.day for r in found.requests]
        if "description" in rows:
            title = rows["description"].iloc[0]
        elif self.state.day in days:
            rows = rows[days.index(self.state.day) :: len(days)]
            title = f"{self.state.source.quantity}, {self.state.source.dates[self.state.day]}"
        else:
            return None
        if (units := rows["units"].iloc[0]) == display.variable.units:
            converted = {
                name: display.shown(rows[name], "value") for name in ("mean", "low", "high")
            }
            return rows.assign(**converted), title, display.units("value")
        return rows, title, units

    def draw(self) -> None:
        if (found := self.work.result) is None or (shown := self._shown(found)) is None:
            return
        (rows, title, units), reference = shown, found.outcome.reference
        values = rows["mean"].to_numpy()
        reach = rows[["low", "mean", "high"]].to_numpy()
        colouring = palette.spanning(reach, self.state.display.colours("field"), units)
        place = np.isfinite(reference.heights), reference.window
        chart = self.state.source.chart
        self.map.show(zone_map(chart, found.weights, values, *place, "By zone", colouring))

        level = rows["level"].iloc[0]
        interval = rows["low"].map("{:.2f} to ".format) + rows["high"].map("{:.2f}".format)
        columns = {
            "Zone": rows["zone"],
            "Mean": rows["mean"].map("{:.2f}".format, "ignore"),
            f"{level:.0%} interval" if level > 0 else "Interval": interval.where(
                rows["low"].notna()
            ),
            "km²": rows["area_km2"].map("{:,.1f}".format),
            "Covered": rows["coverage"].map("{:.0%}".format),
        }
        table = pd.DataFrame(columns).to_html(index=False, border=0, na_rep="–")
        caption = f"<caption>{html.escape(f'{title} ({units})')}</caption><thead>"
        self.table.object = table.replace("<thead>", caption, 1)
        words = found.weights.zones.read_as, *found.table.attrs["notes"], NOTE
        self.about.object = html.escape(" ".join(words))
