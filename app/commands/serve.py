"""`finefield serve`: `panel serve app/`, on loopback only."""

import argparse
import socket
import sys
from pathlib import Path

from finefield.errors import InputError

LOOPBACK = "127.0.0.1"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=5006, help="Default: %(default)s.")
    parser.add_argument("--show", action="store_true", help="Open the page in a browser.")


def run(arguments: argparse.Namespace) -> None:
    port = arguments.port
    try:
        socket.create_server((LOOPBACK, port)).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot serve on port {port} ({error}). Give another --port.") from None
    print(f"Preparing the first view for http://localhost:{port} ...", flush=True)
    from panel.command import main as panel

    flags = [f"--address={LOOPBACK}", f"--port={port}", *["--show"] * arguments.show]
    flags += [f"--allow-websocket-origin={host}:{port}" for host in ("localhost", LOOPBACK)]
    sys.argv = ["panel", "serve", str(Path(__file__).parents[1]), *flags]  # all that it reads
    panel()
