"""`a[key]` and `a[key] = value`: basic and advanced indexing, masks and assignment."""
