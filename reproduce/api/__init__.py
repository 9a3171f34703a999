"""`reproduce.run`, which joins a client to the evaluator, and the result that it returns."""
