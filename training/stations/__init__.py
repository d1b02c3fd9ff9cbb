"""Training the station network on real thermometers."""
