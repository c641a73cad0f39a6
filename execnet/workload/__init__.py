"""Turns a model and the input options into the values that it is fed."""
