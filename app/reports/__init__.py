"""What `finefield evaluate` and `finefield sweep` write."""
