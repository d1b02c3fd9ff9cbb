"""Means over polygons, and climate indices: computed in each member, and then summarised."""
