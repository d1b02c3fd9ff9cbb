"""The two faces of Finefield: the dashboard and the command line. No numerics live here."""
