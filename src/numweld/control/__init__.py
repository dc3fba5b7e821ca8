"""The public runtime controls, which sit above `lazy/` because they must flush pending work."""
