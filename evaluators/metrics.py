"""Reads numbers of any type."""

import math
import numbers
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any


def as_real(value: Any) -> float | None:
    """NumPy's, JAX's and PyTorch's scalars count, as do fractions, decimals and SymPy's numbers. Flags do not."""
    with suppress(TypeError, ValueError, OverflowError):
        if getattr(value, "shape", None) == ():
            value = value.item()
        is_real = isinstance(value, numbers.Real | Decimal) or getattr(value, "is_number", None) is True
        return float(value) if is_real and not isinstance(value, bool) else None
    return None


def as_score(value: object) -> float | None:
    number = as_real(value)
    return number if number is not None and math.isfinite(number) else None


def finite_numbers(metrics: Mapping[Any, object]) -> dict[str, float]:
    return {str(name): number for name, value in metrics.items() if (number := as_score(value)) is not None}
