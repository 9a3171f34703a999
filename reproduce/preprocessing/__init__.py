"""The transformers that precede a reducer in a pipeline."""
