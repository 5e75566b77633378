"""Presentation of results: comparison tables, the HTML report, forecast reports and workload statistics."""
