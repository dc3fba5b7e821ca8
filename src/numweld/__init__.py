"""Run unmodified NumPy code on a GPU or on all CPU cores, fused into a few compiled kernels."""
