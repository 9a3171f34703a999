"""Experiment files: their schema, their parser, and the built-in ones."""
