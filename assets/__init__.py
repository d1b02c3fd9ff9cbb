"""Shipped weights, the sample, map outlines and their credits."""
