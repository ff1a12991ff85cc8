from .evaluator import FunctionEvaluator, FunctionSettings

__all__ = ["FunctionEvaluator", "FunctionSettings"]
