"""Training pairs, losses, the loop, recipes, and the scripts that rebuild the assets."""
