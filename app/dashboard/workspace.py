"""One visitor's own files. They stay private, and are deleted when the last page on them closes."""

import secrets
import shutil
import tempfile
import threading
from pathlib import Path
from typing import Any

import panel as pn

from finefield.app.dashboard.runner import Runner
from finefield.app.dashboard.service import Service
from finefield.data.tables import Upload
from finefield.data.untrusted import plain_name, vetted
from finefield.errors import InputError, Option

PREFIX = "your-files-"
MOST_BYTES = 1 << 30  # on disk, for one visit
MOST_BYTES_IN_ALL = 8 << 30
GONE = """This address is for somebody's own files, which open only in the browser that sent them,
and are deleted when its pages close. This is other data: drop your files under “Your data”."""
_open: dict[str, Workspace] = {}  # by name


class Workspace:
    """A page reaches it by `name`, in the address, and proves its right by `key`, in a cookie."""

    def __init__(self, runner: Runner) -> None:
        self.name, self.key = PREFIX + secrets.token_hex(4), secrets.token_urlsafe(16)
        self.runner = runner
        self.service: Service | None = None  # of the last files that could be read
        self.answers: dict[Option, Any] = {}  # the form's files and facts
        self._folder = tempfile.TemporaryDirectory(prefix="finefield-", ignore_cleanup_errors=True)
        self._vetted: dict[Path, list[Path] | str] = {}  # the copies, or why there are none
        self._sizes: dict[Path, int] = {}  # on disk, by drop
        self._lock = threading.Lock()
        self._pages = 0
        _open[self.name] = self

    @property
    def folder(self) -> Path:
        return Path(self._folder.name)

    def enter(self) -> None:
        """Keep the files for as long as the present page is open."""
        self._pages += 1
        pn.state.on_session_destroyed(self._leave)

    def _leave(self, _: object) -> None:
        self._pages -= 1
        if not self._pages:
            self.close()

    def close(self) -> None:
        del _open[self.name]
        self.runner.forget(self.name)
        self.service, self.answers = None, {}
        self._folder.cleanup()

    def _bytes(self) -> int:
        return sum(self._sizes.values())

    def keep(self, files: list[Upload]) -> Path:
        """Write the files of one drop to a new folder, which `grids` takes."""
        size = sum(len(file.content) for file in files)
        if self._bytes() + size > MOST_BYTES:
            raise InputError(f"One visit may upload {MOST_BYTES >> 20:,} MiB. Start a new one.")
        if sum(each._bytes() for each in _open.values()) + size > MOST_BYTES_IN_ALL:
            raise InputError("The server has no room for more uploads. Try again later.")
        if len({plain_name(file.name) for file in files}) < len(files):
            raise InputError("Two of those files have the same name.")
        drop = Path(tempfile.mkdtemp(dir=self.folder))
        for file in files:
            (drop / plain_name(file.name)).write_bytes(file.content)
        self._sizes[drop] = size
        return drop

    def grids(self, drop: Path) -> list[Path]:
        """Copies that are safe to open. It takes a while, so ask from a follower's thread."""
        with self._lock:
            if drop not in self._vetted:
                sent = sorted(drop.iterdir())
                folder = Path(tempfile.mkdtemp(dir=self.folder))
                try:
                    self._vetted[drop] = copies = vetted(sent, folder)
                    self._sizes[drop] = sum(path.stat().st_size for path in copies)
                except InputError as error:
                    self._vetted[drop], self._sizes[drop] = str(error), 0
                    shutil.rmtree(folder)
                shutil.rmtree(drop)
        if isinstance(found := self._vetted[drop], str):
            raise InputError(found)
        return found


def is_own(name: str) -> bool:
    """Whether this name, in an address, is that of some visitor's files and not of a sample."""
    return name.startswith(PREFIX)


def named_workspace() -> Workspace | None:
    """The one in the present visitor's address, if it is theirs."""
    assert pn.state.location is not None
    found = _open.get(str(pn.state.location.query_params.get("variable")))
    key = pn.state.cookies.get(found.name, "") if found else ""
    return found if found and secrets.compare_digest(key.encode(), found.key.encode()) else None
