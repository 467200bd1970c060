"""Measurements of accuracy, speed and endurance. Each module is a command; see
docs/benchmarks.md."""
