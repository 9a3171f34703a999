"""Benchmarks of `reproduce` against other libraries. See `python -m benchmarks --help`."""
