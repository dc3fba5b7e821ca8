"""The array and NumPy's functions on it. Importing any part imports the whole, so import order decides nothing."""

from numweld.arrays.api import borrowed  # noqa: F401  (it is the top of the package, and imports all the rest)
