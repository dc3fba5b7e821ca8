"""The `cpu` and `cuda` devices behind one small interface."""
