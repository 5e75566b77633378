"""Problem specs, the agent registry, `simulate`, `compare`, `benchmark` and `train`."""
