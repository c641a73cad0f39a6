"""Reads a model file: its signature, and what its graph says about sensible inputs."""
