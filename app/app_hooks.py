"""Bokeh calls these by name."""

import threading
import warnings

from finefield.app.dashboard import hosting

# BokehJS sends a newly added control back whole with its first event, which does no harm.
warnings.filterwarnings("ignore", "reference already known")


def on_server_loaded(server_context: object) -> None:
    """The opening view is computed while the first browser loads its scripts."""
    if not hosting.results:
        service = hosting.opening_service()
        threading.Thread(target=hosting.warm_up, args=[service], daemon=True).start()
