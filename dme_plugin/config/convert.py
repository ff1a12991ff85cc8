"""Gives untyped values the types that a settings class declares, with errors that name file, key and cause."""

import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

import msgspec

from ..errors import InputError, suggest
from .documents import Text

S = TypeVar("S", bound=msgspec.Struct)

_NULLS = ("", "~", "null", "Null", "NULL", "None")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_JSON_SCALAR = re.compile(r"true|false|-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?")
_SURROGATE = re.compile("[\ud800-\udfff]")  # how Python holds bytes of an argument that are not UTF-8
_LONGEST_NUMBER = 4300  # Python reads no longer integer
_NAMES = {bool: "true or false", int: "a whole number", float: "a finite number", str: "text", Path: "a path"}


class Place(NamedTuple):
    """Where a value was given."""

    where: str = ""
    key: str = ""

    def at(self, key: object) -> "Place":
        name = f"{self.key}[{key}]" if isinstance(key, int) else f"{self.key}.{key}".lstrip(".")
        return Place(key.where if isinstance(key, Text) else self.where, name)

    def error(self, cause: str) -> InputError:
        return InputError(": ".join(filter(None, [self.where, self.key[:200], cause])))


def field_names(cls: type[msgspec.Struct]) -> tuple[str, ...]:
    return cls.__struct_encode_fields__


def convert(given: object, cls: type[S], place: Place = Place()) -> S:  # noqa: B008
    """An instance of `cls` from a mapping."""
    if isinstance(given, cls):
        return given
    if not isinstance(given, Mapping):
        raise place.error(f"expected `key: value` pairs, not {_describe(given)}")
    fields = {field.encode_name: field for field in msgspec.structs.fields(cls)}
    values = {}
    for key, value in given.items():
        if key not in fields:
            raise place.at(key).error(f"unknown key; {suggest(str(key), fields)}")
        values[fields[key].name] = convert_value(value, fields[key].type, place.at(key))
    for name, field in fields.items():
        if field.required and field.name not in values:
            raise place.at(name).error("is required")
    try:
        return cls(**values)
    except ValueError as error:
        raise place.error(str(error)) from error


def convert_value(value: object, annotation: Any, place: Place) -> Any:
    try:
        return msgspec.convert(_coerce(value, annotation, place), annotation)
    except msgspec.ValidationError as error:
        cause = str(error).replace("Expected", "expected").replace("`int`", _NAMES[int]).replace("`float`", "a number")
        raise place.error(f"{cause}; got {_describe(value)}") from error


def plain(settings: object) -> Any:
    """Settings as JSON data, which `convert` reads back."""
    return msgspec.json.decode(msgspec.json.encode(settings, enc_hook=str))


def _coerce(value: object, annotation: Any, place: Place) -> object:
    if isinstance(value, str) and _SURROGATE.search(value):
        raise place.error(f"is not UTF-8 text: {_describe(value)}")
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Annotated:
        return _coerce(value, arguments[0], place)
    if origin in (Union, UnionType):
        return _coerce_union(value, arguments, place)
    if origin in (Any, object):
        return _untyped(value)
    if origin is Literal:
        if str(value) not in map(str, arguments):
            raise place.error(f"cannot be {_describe(value)}; {suggest(str(value), map(str, arguments))}")
        return next(argument for argument in arguments if str(argument) == str(value))
    if origin in (list, tuple, set, frozenset, Sequence):
        return _coerce_items(value, origin, arguments or (Any, ...), place)
    if origin in (dict, Mapping) and isinstance(value, Mapping):
        values = (arguments or [Any])[-1]
        return {_coerce(str(key), str, place): _coerce(item, values, place.at(key)) for key, item in value.items()}
    if isinstance(origin, type) and issubclass(origin, msgspec.Struct):
        return convert(value, origin, place)
    return _coerce_scalar(value, origin, place) if origin in _NAMES else _untyped(value)


def _coerce_union(value: object, members: tuple[Any, ...], place: Place) -> object:
    if NoneType in members and (value is None or _is_null(value)):
        return None
    # Text fits anything typed, so it is tried last.
    *first, last = sorted((member for member in members if member is not NoneType), key=lambda member: member is str)
    for member in first:
        if isinstance(value, str) and last is str and get_origin(member) in (list, tuple):
            continue
        with suppress(InputError):
            return _coerce(value, member, place)
    return _coerce(value, last, place)


def _coerce_items(value: object, origin: object, arguments: tuple[Any, ...], place: Place) -> list[object]:
    if isinstance(value, Text) and not value and not value.quoted:
        return []
    items = list(value) if isinstance(value, list | tuple | range) else [value]
    fixed = origin is tuple and arguments[-1] is not ... and len(arguments) == len(items)
    return [_coerce(item, arguments[index if fixed else 0], place.at(index)) for index, item in enumerate(items)]


def _coerce_scalar(value: object, kind: type, place: Place) -> object:
    if isinstance(value, Text):
        place = Place(value.where, place.key)
        if not value and not value.quoted:
            raise place.error('has no value; write "" for empty text, and put text that starts with # or & in quotes')
    if kind is Path and isinstance(value, str | Path) and "\0" not in str(value):
        folder = value.folder if isinstance(value, Text) else Path.cwd()
        return Path(os.path.realpath(folder / os.path.expanduser(value)))
    if kind is str and isinstance(value, str | int | Path) and not isinstance(value, bool):
        return str(value)
    if kind is bool and str(value).lower() in _BOOLEANS:
        return _BOOLEANS[str(value).lower()]
    if kind in (int, float) and (number := _number(str(value), kind)) is not None:
        return number
    hint = "; put it in quotes" if kind is str else ""
    raise place.error(f"expected {_NAMES[kind]}, not {_describe(value)}{hint}")


def _number(text: str, kind: type) -> float | None:
    with suppress(ValueError):
        if kind is int:
            return int(text)
    with suppress(ValueError):
        number = float(text)
        if math.isfinite(number) and (kind is float or number.is_integer()):
            return number if kind is float else int(number)
    return None


def _is_null(value: object) -> bool:
    return isinstance(value, Text) and not value.quoted and value in _NULLS


def _untyped(value: object) -> object:
    """With no declared type, only what JSON or Python would call a number, a boolean or null is one."""
    if isinstance(value, Mapping):
        return {str(key): _untyped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_untyped(item) for item in value]
    if not isinstance(value, Text):
        return value
    if _is_null(value):
        return None
    is_scalar = not value.quoted and len(value) <= _LONGEST_NUMBER and _JSON_SCALAR.fullmatch(value.lower())
    return json.loads(value.lower()) if is_scalar else str(value)


def _describe(value: object) -> str:
    if isinstance(value, Mapping):
        return "a mapping"
    return "a list" if isinstance(value, list | tuple) else repr(str(value)[:60] if isinstance(value, str) else value)
