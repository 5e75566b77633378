"""Independent tasks on heterogeneous machines: the expected-time-to-compute (ETC) model."""
