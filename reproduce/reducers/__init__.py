"""Methods of dimensionality reduction."""
