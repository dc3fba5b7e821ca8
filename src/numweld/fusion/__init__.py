"""Turn the pending graph into a plan of kernels, cache the plan, and run it."""
