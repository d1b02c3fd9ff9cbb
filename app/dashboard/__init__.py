"""The dashboard: each visitor's state, the shared computations, and the views."""
