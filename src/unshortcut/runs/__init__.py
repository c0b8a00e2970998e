"""A run: its settings and inputs, `train`, its folder, and using the model that it leaves."""
