"""The parts of the page. Each reads the state and the current result, and draws."""
