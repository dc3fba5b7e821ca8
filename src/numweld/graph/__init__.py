"""The table of primitive operations, and the nodes of pending work."""
