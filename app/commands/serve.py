"""`finefield serve`: `panel serve app/`, on loopback unless it is opened to a room."""

import argparse
import dataclasses
import re
import socket
import sys
import webbrowser
from pathlib import Path
from urllib.parse import urlsplit

import psutil
from tornado.ioloop import IOLoop

from finefield.app.commands import inputs, own_files, served_impacts, station_flags, zone_flags
from finefield.app.dashboard import hosting, launcher
from finefield.errors import InputError

LOOPBACK, EVERYWHERE = "127.0.0.1", "0.0.0.0"
HOST = r"[\w.-]+(:\d+)?"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--port", type=int, default=5006, help="Default: %(default)s.")
    add("--show", action="store_true", help="Open the page in a browser.")
    add(
        "--room",
        action="store_true",
        help="Let anyone who can reach this machine use the page and its data, with no login.",
    )
    add(
        "--url",
        action="append",
        default=[],
        help="Where browsers reach this server through a tunnel, a container's mapping or a proxy, "
        "such as http://localhost:8080. It may be repeated.",
    )
    add("--mirror", metavar="URL", help="For the page's fetching, as for `finefield fetch`.")
    add("--warm", action="store_true", help="Compute the scenes first, so that they open at once.")
    add("--cache", type=Path, metavar="FOLDER", help="For slow results. Default: the user's cache.")
    add("--result", type=Path, metavar="FILE", help="Browse what `finefield downscale` wrote.")
    own_files.add_flags(parser)
    served_impacts.add_flags(parser)


def room_names() -> list[str]:
    """What a browser in the room may call this machine."""
    cards = psutil.net_if_addrs().values()
    found = {a.address for card in cards for a in card if a.family == socket.AF_INET}
    name = socket.gethostname().lower()
    return [*sorted(found - {LOOPBACK}), name, f"{name.partition('.')[0]}.local"]


def _prepare(arguments: argparse.Namespace) -> None:
    if arguments.result:
        if any(vars(arguments)[name] for name in ("coarse", "terrain", "stations", "zones")):
            raise InputError("--result shows a finished run by itself. Leave the other files out.")
        hosting.host_result(arguments.result)
        return
    source = dataclasses.replace(
        own_files.open_source(**served_impacts.for_the_maps(arguments)),
        projection=served_impacts.open_projection(arguments),
        zones=zone_flags.read_zones(arguments) if arguments.zones else None,
    )
    if not source.name:
        inputs.print_read_as(source.inputs.read_as)
    if source.stations:
        station_flags.print_reading(source.stations.rows)
    service = hosting.host(source, arguments.cache)
    if arguments.warm:
        hosting.warm_scenes(service)


def origin_of(url: str) -> str:
    """As a browser names it when it opens the page's socket, and as Bokeh's list takes it."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not re.fullmatch(HOST, parts.netloc):
        raise InputError(f"--url must be like http://localhost:8080, not {url}.")
    # Browsers leave out the usual ports, and Bokeh reads a missing one as 80.
    return parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")


def _launcher_links(arguments: argparse.Namespace, urls: list[str]) -> list[str]:
    if arguments.result:
        return [f"{url}/app" for url in urls]
    folder = hosting.cache_folder(arguments.cache) / "fetched"
    launch = launcher.Launch(f"finefield-launcher-{arguments.port}", folder, arguments.mirror)
    launcher.launch = launch
    return [f"{url}/launch?token={launch.token}" for url in urls]


def run(arguments: argparse.Namespace) -> None:
    port, address = arguments.port, EVERYWHERE if arguments.room else LOOPBACK
    try:
        socket.create_server((address, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot serve on port {port} ({error}). Give another --port.") from None
    urls = [f"http://localhost:{port}", *(url.rstrip("/") for url in arguments.url)]
    room = [f"http://{name}:{port}" for name in room_names()] if arguments.room else []
    origins = [*map(origin_of, urls), *(urlsplit(url).netloc for url in room), f"{LOOPBACK}:{port}"]
    _prepare(arguments)
    links = _launcher_links(arguments, urls)
    for link in links:
        print(f"For you alone: {link}" if launcher.launch else f"Open {link}", flush=True)
    for url in room:
        print(f"The room can open {url}", flush=True)
    if arguments.show:
        IOLoop.current().add_callback(webbrowser.open, links[0])  # it runs once the server listens
    from panel.command import main as panel

    flags = [f"--address={address}", f"--port={port}", f"--plugins={launcher.__name__}"]
    flags += [f"--allow-websocket-origin={origin}" for origin in origins]
    sys.argv = ["panel", "serve", str(Path(__file__).parents[1]), *flags]  # it reads no others
    panel()
