"""Reads one task from a file of LiveCodeBench's JSON Lines records."""

import base64
import json
import os
import pickletools
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, Literal

import msgspec

from dme_plugin import InputError, suggest

from .case import Case, Task

MAX_BYTES = 2**30  # of one record, and of its tests once decompressed
_PIECE = 2**16
_ID = re.compile(rb'"question_id"\s{0,20}:\s{0,20}"?([^"\s,}]{1,200})["\s,}]')  # within a string, quotes are escaped
_PICKLE_FRAMING = {"PROTO", "FRAME", "MEMOIZE", "PUT", "BINPUT", "STOP"}


class _Test(msgspec.Struct):
    input: str
    output: str
    testtype: Literal["stdin", "functional"]


class _Metadata(msgspec.Struct):
    func_name: str | None = None


class _Record(msgspec.Struct):
    question_content: str
    public_test_cases: str | list[_Test]
    private_test_cases: str | list[_Test] = ""
    starter_code: str | None = None
    metadata: str | _Metadata | None = None


def read_task(path: Path, task: str) -> Task:
    try:
        with path.open("rb", buffering=2**20) as file:
            record = msgspec.json.decode(_find(file, task), type=_Record)
        return _task(record)
    except OSError as error:
        raise InputError(f"dataset: cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"dataset: {path}: task '{task}': {error}") from error


def _find(file: BinaryIO, task: str) -> bytes:
    status = os.fstat(file.fileno())
    offsets = _offsets(status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns)
    if task not in offsets:
        file.seek(max(offsets.values(), default=0))
        for found, start in _index(file):
            offsets.setdefault(found, start)
            if found == task:
                break
    if not offsets:
        raise ValueError("no line has a `question_id`; expected LiveCodeBench's JSON Lines, uncompressed and in UTF-8")
    if task not in offsets:
        raise ValueError(f"not among the file's {len(offsets)} tasks; {suggest(task, offsets)[:300]}")
    file.seek(offsets[task])
    if len(line := file.readline(MAX_BYTES)) == MAX_BYTES:
        raise ValueError(f"its record is larger than {MAX_BYTES >> 20} MB")
    if not (line := line.removeprefix(BOM_UTF8).lstrip()).startswith(b"{"):
        raise ValueError("expected JSON Lines, with one whole record on each line")
    return line


@lru_cache(maxsize=16)
def _offsets(*version: int) -> dict[str, int]:
    """Where the records seen so far start in one version of a file, so that a study's runs scan it once."""
    return {}


def _index(file: BinaryIO) -> Iterator[tuple[str, int]]:
    """Each record's id and offset. Lines reach hundreds of megabytes, so none is parsed or held whole."""
    start, tail, identified = file.tell(), b"", False
    while piece := file.readline(_PIECE):
        if not identified:
            if match := _ID.search(tail + piece):
                identified = True
                yield match[1].decode(errors="replace"), start
            tail = piece[-300:]
        if piece.endswith(b"\n"):
            start, tail, identified = file.tell(), b"", False


def _task(record: _Record) -> Task:
    metadata = record.metadata or _Metadata()
    function = (msgspec.json.decode(metadata, type=_Metadata) if isinstance(metadata, str) else metadata).func_name
    cases = (
        *_cases(record.public_test_cases, function, private=False),
        *_cases(record.private_test_cases, function, private=True),
    )
    if not cases:
        raise ValueError("it has no tests")
    statement = record.question_content.strip()
    if starter := (record.starter_code or "").rstrip():
        statement += f"\n\nComplete this starter code:\n```python\n{starter}\n```"
    return Task(statement, function, cases)


def _cases(field: str | list[_Test], function: str | None, *, private: bool) -> list[Case]:
    try:
        return [_case(test, function, private) for test in (_tests(field) if isinstance(field, str) else field)]
    except (ValueError, zlib.error) as error:
        raise ValueError(f"{'private' if private else 'public'}_test_cases: {error}") from error


def _case(test: _Test, function: str | None, private: bool) -> Case:
    if function:
        arguments: list[Any] = [json.loads(line) for line in test.input.split("\n") if line.strip()]
        return Case(args=tuple(arguments), returns=json.loads(test.output), private=private)
    if test.testtype == "functional":
        raise ValueError("a functional test needs a `func_name` in `metadata`")
    return Case(input=test.input, output=test.output, private=private)


def _tests(field: str) -> list[_Test]:
    field = field.strip() or "[]"
    return msgspec.json.decode(field if field.startswith("[") else _unpack(field), type=list[_Test])


def _unpack(field: str) -> str:
    """The string in a compressed pickle, which is only parsed and never run."""
    stream = zlib.decompressobj()
    pickled = stream.decompress(base64.b64decode(field), MAX_BYTES)
    if not stream.eof:
        raise ValueError(f"they are cut short, or larger than {MAX_BYTES >> 20} MB when decompressed")
    content = ((code.name, value) for code, value, _ in pickletools.genops(pickled) if code.name not in _PICKLE_FRAMING)
    name, text = next(content, ("", None))
    if "UNICODE" not in name or not isinstance(text, str) or next(content, None):
        raise ValueError("the pickle holds something other than one string")
    return text
