"""Alerts that belong together, and what explains them. Like the engine, it has no I/O and no clock."""
