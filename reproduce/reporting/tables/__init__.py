"""Building tables from results, independently of the output format."""
