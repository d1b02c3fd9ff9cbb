"""Bokeh calls these by name."""

import finefield.app.dashboard.page  # noqa: F401  # so that the first visitor does not wait for it
from finefield.app.dashboard import hosting


def on_server_loaded(server_context: object) -> None:
    if not hosting.results:
        hosting.warm_up(next(iter(hosting.services().values())))
