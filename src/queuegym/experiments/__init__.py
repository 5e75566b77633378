"""The papers' experiments, which `queuegym reproduce` runs."""
