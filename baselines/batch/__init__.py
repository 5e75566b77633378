"""Heuristics for the batch simulator."""
