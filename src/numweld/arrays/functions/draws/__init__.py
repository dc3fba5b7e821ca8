"""Large draws from NumPy's generators, made on the device with NumPy's values and NumPy's state afterwards."""
