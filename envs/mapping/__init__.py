"""Mapping-v0: assign each task to a machine."""
