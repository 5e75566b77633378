"""DAP (Gritsenko et al. 2015): forecasting recurring jobs, and reserving resources for them."""
