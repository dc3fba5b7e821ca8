"""The array and NumPy's functions on it. Importing any part imports the whole, so import order decides nothing."""

from numweld.arrays.api import borrowed, overrides  # noqa: F401  (they are the top, and import all the rest)
