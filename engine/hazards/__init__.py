"""What an ensemble says about a threshold: chances, spells, and the area and people affected."""
