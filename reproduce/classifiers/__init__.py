"""Classifiers that evaluate a dimensionality reduction."""
