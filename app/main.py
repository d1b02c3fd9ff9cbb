"""What `panel serve app/` runs for each visitor."""

import panel as pn

from finefield.app.dashboard import serve_page
from finefield.app.hosting import services

pn.extension()  # without it, the page would load the scripts of every extension
serve_page(services())
