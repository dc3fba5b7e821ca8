"""NumPy's face: the array, views, indexing, functions and the hand-off to libraries."""
