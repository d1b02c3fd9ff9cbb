"""`finefield serve`: `panel serve app/`, on loopback unless it is opened to a room."""

import argparse
import socket
import sys
from pathlib import Path

import psutil

from finefield.app.commands import own_files
from finefield.app.dashboard import hosting
from finefield.errors import InputError

LOOPBACK, EVERYWHERE = "127.0.0.1", "0.0.0.0"
LARGEST_MESSAGE = 24 << 20  # an upload grows by a third on its way


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--port", type=int, default=5006, help="Default: %(default)s.")
    add("--show", action="store_true", help="Open the page in a browser.")
    add(
        "--room",
        action="store_true",
        help="Let anyone who can reach this machine use the page and its data, with no login.",
    )
    add("--warm", action="store_true", help="Compute the scenes first, so that they open at once.")
    add("--cache", type=Path, metavar="FOLDER", help="For slow results. Default: the user's cache.")
    add("--result", type=Path, metavar="FILE", help="Browse what `finefield downscale` wrote.")
    own_files.add_flags(parser)


def room_names() -> list[str]:
    """What a browser in the room may call this machine."""
    cards = psutil.net_if_addrs().values()
    found = {a.address for card in cards for a in card if a.family == socket.AF_INET}
    name = socket.gethostname().lower()
    return [*sorted(found - {LOOPBACK}), name, f"{name.partition('.')[0]}.local"]


def _prepare(arguments: argparse.Namespace) -> None:
    if arguments.result:
        if arguments.coarse or arguments.terrain or arguments.stations:
            raise InputError("--result shows a finished run by itself. Leave the other files out.")
        hosting.host_result(arguments.result)
        return
    service = hosting.host(own_files.open_source(**vars(arguments)), arguments.cache)
    hosting.warm_up(service)
    if arguments.warm:
        hosting.warm_scenes(service)


def run(arguments: argparse.Namespace) -> None:
    port, address = arguments.port, EVERYWHERE if arguments.room else LOOPBACK
    try:
        socket.create_server((address, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot serve on port {port} ({error}). Give another --port.") from None
    print(f"Preparing the first view for http://localhost:{port} ...", flush=True)
    _prepare(arguments)
    names = room_names() if arguments.room else []
    for name in names:
        print(f"The room can open http://{name}:{port}", flush=True)
    from panel.command import main as panel

    flags = [f"--address={address}", f"--port={port}"]
    if arguments.show:
        flags.append("--show")
    flags += [f"--allow-websocket-origin={name}:{port}" for name in ("localhost", LOOPBACK, *names)]
    flags += [f"--websocket-max-message-size={LARGEST_MESSAGE}"]
    sys.argv = [
        "panel",
        "serve",
        str(Path(__file__).parents[1]),
        *flags,
    ]  # it reads no other arguments
    panel()
