"""Reading what a run has stored: its results, their names and ranks, and its fitted models."""
