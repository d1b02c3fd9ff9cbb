"""Bokeh calls these by name."""

import threading

from finefield.app.dashboard import hosting


def on_server_loaded(server_context: object) -> None:
    """The opening view is computed while the first browser loads its scripts."""
    if not hosting.results:
        service = hosting.opening_service()
        threading.Thread(target=hosting.warm_up, args=[service], daemon=True).start()
