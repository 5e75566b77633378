"""The compiled policy that `es` trains: a score ranks the waiting jobs, and a gate network allows each start."""
