"""A test case, and what counts as passing it."""

from decimal import Decimal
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


def same_output(actual: str, expected: str) -> bool:
    """Equal line by line, apart from outer spaces and the spelling of numbers. There is no tolerance."""
    actual, expected = actual.strip(), expected.strip()
    if actual.count("\n") != expected.count("\n"):
        return False
    return actual == expected or all(map(_same_line, actual.split("\n"), expected.split("\n")))


def same_value(actual: Any, expected: Any, *, strict: bool) -> bool:
    """Python's `==`, with a tuple taken for a list at the top. Unless `strict`, as JSON would hold the two."""
    if not strict:
        return bool(_with_text_keys(as_lists(actual)) == _with_text_keys(as_lists(expected)))
    if as_lists(actual) != as_lists(expected):
        return False
    try:
        return bool((list(actual) if isinstance(actual, tuple) else actual) == expected)
    except ValueError:  # an array, which has no single answer to `==`
        return True


def _with_text_keys(value: Any) -> Any:
    """A problem file's `{1: 2}` is stored with the key "1"."""
    if isinstance(value, dict):
        items = {str(key): _with_text_keys(item) for key, item in value.items()}
        return items if len(items) == len(value) else value
    return list(map(_with_text_keys, value)) if isinstance(value, list) else value


def _same_line(actual: str, expected: str) -> bool:
    if actual.strip() == expected.strip():
        return True
    fields, wanted = actual.split(), expected.split()
    try:
        return len(fields) == len(wanted) and all(Decimal(a) == Decimal(b) for a, b in zip(fields, wanted, strict=True))
    except ArithmeticError:
        return False
