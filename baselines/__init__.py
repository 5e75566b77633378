"""Published heuristics, implemented as agents."""
