from .evaluator import FunctionEvaluator
from .settings import FunctionSettings

__all__ = ["FunctionEvaluator", "FunctionSettings"]
