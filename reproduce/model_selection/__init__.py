"""Splitters, hyperparameter search and nested cross-validation. Nothing here reads a file."""
