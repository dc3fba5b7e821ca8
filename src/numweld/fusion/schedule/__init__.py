"""Decide which nodes share a kernel, the order of the kernels, and the buffers that they use."""
