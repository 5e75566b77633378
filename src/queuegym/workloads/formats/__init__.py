"""Readers for the cluster log formats, and the SWF and Parquet writers."""
