"""The evaluator: configurations become tasks, workers compute them, and results are read back."""
