"""Bokeh calls these by name."""

from finefield.app.dashboard import warm_up


def on_server_loaded(server_context: object) -> None:
    warm_up()
