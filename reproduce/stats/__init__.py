"""Metrics, confidence intervals and paired tests. They take arrays and numbers, not results."""
