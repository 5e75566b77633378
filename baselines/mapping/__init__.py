"""Heuristics that map tasks onto machines."""
