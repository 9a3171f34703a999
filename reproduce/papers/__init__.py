"""The reproduction of published experiments: their runs, published errors and claims."""
