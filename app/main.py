"""What `panel serve app/` runs for each visitor."""

import panel as pn

from finefield.app.dashboard import hosting
from finefield.app.dashboard.page import serve_page
from finefield.app.dashboard.result_page import serve_result

# Without this call, the page would load the scripts of every extension.
pn.extension(browser_info=False)
if hosting.results:
    serve_result(*hosting.results)
else:
    serve_page(hosting.services())
