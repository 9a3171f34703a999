"""The evaluator's client for a user's table: its run, summary, exports and fitted model."""
