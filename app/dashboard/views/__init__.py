"""The parts of the page. Each reads the state and the session, and draws."""
