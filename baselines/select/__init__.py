"""The agents of ClusterSelect-v0."""
