"""Torkkola's maximum mutual information transform."""
