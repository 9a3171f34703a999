"""Runs on a user's table: their plan, summary, exports and fitted model."""
