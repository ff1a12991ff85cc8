"""The `tests` evaluator."""
