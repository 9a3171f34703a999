"""Learning vector quantization."""
