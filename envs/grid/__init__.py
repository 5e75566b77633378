"""Grid-v0."""
