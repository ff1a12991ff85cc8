"""A test case, and what counts as passing it."""

from decimal import Decimal
from itertools import repeat
from typing import Any, NamedTuple

from msgspec import UNSET

from dme_plugin import Settings
from dme_plugin.sandbox import as_lists


class Case(Settings, frozen=True):
    """Either `input` and `output`, for stdin and stdout, or `args` and `returns`, for a call."""

    input: str = ""
    output: str | None = None
    args: tuple[Any, ...] = ()
    returns: Any = UNSET
    private: bool = False

    def __post_init__(self) -> None:
        if (self.output is not None or self.input) if self.is_call else (self.output is None or self.args):
            raise ValueError("a case has either `input` and `output`, or `args` and `returns`")

    @property
    def is_call(self) -> bool:
        return self.returns is not UNSET


class Task(NamedTuple):
    statement: str
    function: str | None
    cases: tuple[Case, ...]


def same_output(actual: str, expected: str, tolerance: float = 0.0) -> bool:
    """Equal line by line, apart from outer spaces and the spelling of numbers."""
    actual, expected = actual.strip(), expected.strip()
    if actual.count("\n") != expected.count("\n"):
        return False
    pairs = zip(actual.split("\n"), expected.split("\n"), strict=True)
    return actual == expected or all(_same_line(line, wanted, tolerance) for line, wanted in pairs)


def same_value(actual: Any, expected: Any, *, strict: bool, tolerance: float = 0.0) -> bool:
    """Python's `==`, with a tuple taken for a list at the top. Unless `strict`, as JSON would hold the two."""
    if tolerance or not strict:
        return _alike(_with_text_keys(as_lists(actual)), _with_text_keys(as_lists(expected)), tolerance)
    if as_lists(actual) != as_lists(expected):
        return False
    try:
        return bool((list(actual) if isinstance(actual, tuple) else actual) == expected)
    except ValueError:  # an array, which has no single answer to `==`
        return True


def _alike(actual: Any, expected: Any, tolerance: float) -> bool:
    if actual == expected or not tolerance:
        return bool(actual == expected)
    if isinstance(actual, list) and isinstance(expected, list):
        return len(actual) == len(expected) and all(map(_alike, actual, expected, repeat(tolerance)))
    if isinstance(actual, dict) and isinstance(expected, dict):
        return actual.keys() == expected.keys() and all(_alike(actual[key], expected[key], tolerance) for key in actual)
    kinds = {type(actual), type(expected)}
    return kinds <= {int, float} and _close(Decimal(actual), Decimal(expected), tolerance, whole=kinds == {int})


def _close(actual: Decimal, expected: Decimal, tolerance: float, whole: bool) -> bool:
    """Absolute or relative. Between whole numbers it is only absolute, or a large count could be off by one."""
    if not (actual.is_finite() and expected.is_finite()):
        return False
    return abs(actual - expected) <= Decimal(str(tolerance)) * (1 if whole else abs(expected).max(1))


def _with_text_keys(value: Any) -> Any:
    """A problem file's `{1: 2}` is stored with the key "1"."""
    if isinstance(value, dict):
        items = {str(key): _with_text_keys(item) for key, item in value.items()}
        return items if len(items) == len(value) else value
    return list(map(_with_text_keys, value)) if isinstance(value, list) else value


def _same_line(actual: str, expected: str, tolerance: float) -> bool:
    if actual.strip() == expected.strip():
        return True
    fields, wanted = actual.split(), expected.split()
    return len(fields) == len(wanted) and all(map(_same_field, fields, wanted, repeat(tolerance)))


def _same_field(actual: str, expected: str, tolerance: float) -> bool:
    """Without a tolerance this is LiveCodeBench's rule, by which a line that differs must be all numbers."""
    if tolerance and actual == expected:
        return True
    whole = actual.lstrip("+-").isdigit() and expected.lstrip("+-").isdigit()
    try:
        number, wanted = Decimal(actual), Decimal(expected)
        return number == wanted or (tolerance > 0 and _close(number, wanted, tolerance, whole))
    except ArithmeticError:
        return False
