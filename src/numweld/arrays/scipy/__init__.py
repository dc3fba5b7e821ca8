"""SciPy's functions on large arrays. Nothing here imports SciPy before the user's program has."""
