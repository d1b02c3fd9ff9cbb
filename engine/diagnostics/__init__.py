"""Scores of results against a truth."""
