"""Samples, and pure functions of them."""
