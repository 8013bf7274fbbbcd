"""Results and alerts, turned into what other programs read."""
