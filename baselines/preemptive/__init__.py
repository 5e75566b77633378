"""The heuristics of Preemptive-v0."""
