"""Scripts that rebuild the shipped samples and outlines from registry packages."""
