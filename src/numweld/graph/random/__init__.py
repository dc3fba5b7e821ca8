"""NumPy's random streams as formulas over primitives, so that both devices draw them from one definition."""
