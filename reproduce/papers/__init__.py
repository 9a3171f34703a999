"""The evaluator's client for published experiments: their runs, published errors and claims."""
