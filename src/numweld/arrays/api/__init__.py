"""NumPy's face: the namespace, the ufunc objects, and the array's methods and operators."""
