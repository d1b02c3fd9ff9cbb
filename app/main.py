"""What `panel serve app/` runs for each visitor."""

import panel as pn

from finefield.app.dashboard import hosting
from finefield.app.dashboard.result_page import ResultPage
from finefield.app.dashboard.tabs import serve_page

# Without this call, the page would load the scripts of every extension.
pn.extension(browser_info=False)
if hosting.finished:
    ResultPage(*hosting.finished)
else:
    serve_page(hosting.services())
