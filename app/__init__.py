"""The dashboard and the command line. No numerics live here."""

import os

# Read when torch loads. By default its idle threads spin a hundred times as long, which starves
# the working ones whenever a browser shares the cores.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")
