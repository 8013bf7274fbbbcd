"""Measurements of speed and quality. `python -m benchmarks` prints the speed table."""
