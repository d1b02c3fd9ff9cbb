"""What `panel serve app/` runs for each visitor."""

from finefield.app.dashboard import Dashboard

Dashboard().servable(title="Finefield")
