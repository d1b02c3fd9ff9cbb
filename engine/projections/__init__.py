"""Carrying a climate projection through the model, and checking what that does to its signal."""
