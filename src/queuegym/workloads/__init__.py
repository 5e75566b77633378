"""Workloads of batch jobs: loading, generation, validation and sites."""
