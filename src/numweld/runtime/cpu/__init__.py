"""The CPU as a device: its memory, its thread pool, and the loading of its kernels."""
