"""The heuristics for a user's table. Each reports its reason, and an option overrides it."""
