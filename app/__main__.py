"""`python -m finefield.app` is the `finefield` command."""

from finefield.app.cli import main

raise SystemExit(main())
