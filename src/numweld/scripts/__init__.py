"""Run a script with `numpy` redirected to numweld."""
