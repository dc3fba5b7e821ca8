"""From a kernel description to CUDA C, and through NVRTC to a binary."""
