"""Distributed, resumable parameter sweeps. See `docs/sweeps.md`."""
