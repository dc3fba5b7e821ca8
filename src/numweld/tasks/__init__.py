"""Supervised work."""
