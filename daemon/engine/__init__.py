"""The one path from samples to verdicts. No I/O and no clock."""
