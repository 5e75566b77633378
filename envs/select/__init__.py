"""ClusterSelect-v0."""
