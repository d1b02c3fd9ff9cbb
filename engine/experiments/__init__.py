"""Experiments with a known truth: coarsen it, reveal some cells, and score what comes back."""
