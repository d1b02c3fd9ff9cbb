"""A place to drop files. They come in pieces, as a large message would close the socket."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import param
from panel.custom import JSComponent

from finefield.app.dashboard.views.widgets import explained
from finefield.data.tables.sheet import LARGEST_UPLOAD, Upload

PIECE = 2 << 20  # bytes
MOST_FILES = 400
STYLE = """
:host { position: relative; color: var(--ink); font-size: 12px }
label {
  display: block; padding: 8px 52px 8px 10px; cursor: pointer; overflow-wrap: anywhere;
  border: 1.5px dashed var(--edge); border-radius: 6px; background: var(--paper)
}
label:hover, label:focus-within { border-color: var(--accent); background: var(--chosen) }
span { display: block; color: var(--quiet) }
input { position: absolute; width: 1px; opacity: 0 }
button {
  position: absolute; top: 2px; right: 2px; padding: 12px 8px; cursor: pointer;
  font: inherit; color: var(--accent); background: none; border: none
}
progress { width: 100% }
p { margin: 4px 0 0; padding: 5px 8px; background: var(--alert); border-left: 4px solid #d55e00 }
p:empty { display: none }
"""


class Uploader(JSComponent):
    """Calls `take` with the files of each drop, and with none after a refusal or Clear.

    It keeps no file itself. `largest` is the most bytes of one drop.
    """

    title = param.String("")
    multiple = param.Boolean(False)
    chosen = param.String("", doc="The names of the files in use.")
    refusal = param.String("")

    _esm = (Path(__file__).parents[2] / "templates" / "uploader.js").read_text("utf-8")
    _stylesheets = [STYLE]  # noqa: RUF012  # as Panel declares it

    def __init__(
        self,
        name: str,
        title: str,
        line: str,
        take: Callable[[list[Upload]], object],
        largest: int = LARGEST_UPLOAD,
        **options: Any,
    ) -> None:
        super().__init__(
            title=title, **explained(name, line, sizing_mode="stretch_width", **options)
        )
        self._take, self._largest = take, largest
        self._offer: dict[str, Any] = {}
        self._received: IO[bytes] | None = None

    def _handle_msg(self, data: dict[str, Any]) -> None:
        if "names" in data:
            self._begin(data)
        elif self._received and data["drop"] == self._offer["drop"]:
            if data["piece"]:
                self._received.write(data["piece"])
                self._go_on(self._received)
            else:
                self._end([], "The browser cannot read that. Choose a file, not a folder.")

    def _begin(self, offer: dict[str, Any]) -> None:
        self._offer, names, size = offer, offer["names"], sum(offer["sizes"])
        if len(names) > (most := MOST_FILES if self.multiple else 1):
            self._end([], f"That is {len(names):,} files, and the limit here is {most}.")
        elif size > self._largest:
            self._end(
                [],
                f"{_listed(names)} has {size / 2**20:,.1f} MiB, and the limit is "
                f"{self._largest >> 20} MiB. Cut it to the place and dates needed.",
            )
        else:
            self._received = tempfile.TemporaryFile()  # noqa: SIM115  # until `_end`
            self._go_on(self._received)

    def _go_on(self, received: IO[bytes]) -> None:
        offer, start = self._offer, received.tell()
        if start < sum(offer["sizes"]):
            self._send_msg({"drop": offer["drop"], "start": start, "stop": start + PIECE})
            return
        received.seek(0)
        files = zip(offer["names"], offer["sizes"], strict=True)
        self._end([Upload(name[-100:], received.read(size)) for name, size in files])

    def _end(self, files: list[Upload], refusal: str = "") -> None:
        if self._received:
            self._received.close()
        self._received = None
        self._send_msg({})
        self.param.update(chosen=_listed([file.name for file in files]), refusal=refusal)
        self._take(files)


def _listed(names: list[str]) -> str:
    return f"{names[0]} and {len(names) - 1} more" if len(names) > 1 else "".join(names)
