"""From one group of nodes to the descriptions of its kernels."""
