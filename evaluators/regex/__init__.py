"""The `regex` evaluator."""

from .evaluator import RegexEvaluator, RegexSettings

__all__ = ["RegexEvaluator", "RegexSettings"]
