import base64
import json
import os
import pickle
import tracemalloc
import zlib

import pytest

from dme_plugin import InputError
from dme_plugin.evaluators.tests import livecodebench
from dme_plugin.evaluators.tests.livecodebench import read_task
from dme_plugin.sandbox import Allow
from tests.evaluators.test_cases import make
from tests.evaluators.test_function import evaluate


def encode(kind, *pairs):
    return json.dumps([{"input": given, "output": wanted, "testtype": kind} for given, wanted in pairs])


def pack(value, protocol=None):
    return base64.b64encode(zlib.compress(pickle.dumps(value, protocol))).decode()


STDIN = {
    "question_content": 'Add two numbers. Not this: "question_id": "2849",',
    "question_id": "abc1_a",
    "starter_code": "",
    "public_test_cases": encode("stdin", ("1 2\n", "3\n")),
    "private_test_cases": pack(encode("stdin", ("5 6\n", "11\n"))),
    "metadata": "{}",
}
FUNCTIONAL = {
    "question_content": "Pair each number with a label.",
    "question_id": "2849",
    "starter_code": "class Solution:\n    def label(self, nums: List[int], name: str) -> List[List]:\n        ",
    "public_test_cases": encode("functional", ('[1]\n"a"', '[[1, "a"]]')),
    "private_test_cases": encode("functional", ('[]\n"b"', "[]")),
    "metadata": '{"func_name": "label"}',
}


def write(folder, *records, start="", end="\n"):
    path = folder / "test.jsonl"
    path.write_bytes((start + end.join(map(json.dumps, records))).encode())
    return path


def test_a_stdin_task_has_the_prelude_and_no_way_to_its_answers(tmp_path):
    path = write(tmp_path, FUNCTIONAL, STDIN)
    evaluator = make(tmp_path, dataset=path, task="abc1_a", allow=Allow(read=(tmp_path,)))
    prelude = """
@lru_cache(None)
def depth(n): return n and depth(n - 1) + 1
assert depth(20000) and pow(2, 3, 5) == 3 and random.random() < 1 and datetime.date and Counter
print(reduce(add, map(int, sys.stdin.readline().split())))
"""
    right, reading = evaluate(evaluator, prelude, f"open('{path}')")
    assert (right.feedback, right.cases) == ("", (1, 1))
    assert "Permission denied" in reading.feedback
    assert evaluator.statement().startswith("Add two numbers.")
    assert "stdin" in evaluator.statement()


def test_a_functional_task_keeps_its_own_format(tmp_path):
    evaluator = make(tmp_path, dataset=write(tmp_path, STDIN, FUNCTIONAL), task="2849")
    bodies = "return tuple([n, name] for n in nums)", "return [(n, name) for n in nums]"
    outcomes = evaluate(evaluator, *(FUNCTIONAL["starter_code"] + body for body in bodies))
    assert [outcome.cases for outcome in outcomes] == [(1, 1), (0, 1)]
    assert "def label(self" in evaluator.statement()
    assert "stdin" not in evaluator.statement()


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    clean = [read_task(write(tmp_path, STDIN, FUNCTIONAL), task) for task in ("abc1_a", "2849")]
    path = write(tmp_path, STDIN, FUNCTIONAL, start="\ufeff", end="\r\n\r\n")
    assert [read_task(path, task) for task in ("abc1_a", "2849")] == clean


@pytest.mark.parametrize("protocol", range(6))
def test_every_pickle_protocol(tmp_path, protocol):
    record = STDIN | {"private_test_cases": pack(encode("stdin", ("é\n", "1")), protocol)}
    assert read_task(write(tmp_path, record), "abc1_a").cases[1].input == "é\n"


def test_a_pickle_is_never_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(InputError, match=r"private_test_cases: .*other than one string"):
        read_task(write(tmp_path, STDIN | {"private_test_cases": pack(Payload())}), "abc1_a")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"question_id": "abc1_b"}, "did you mean 'abc1_b'"),
        ({"public_test_cases": "[]", "private_test_cases": ""}, "no tests"),
        ({"private_test_cases": "not base64!"}, "private_test_cases"),
        ({"private_test_cases": pack(" " * 10**6)}, "larger than"),
        ({"public_test_cases": '[{"input": "1"}]'}, "public_test_cases.*output"),
        ({"public_test_cases": encode("functional", ("1", "1"))}, "func_name"),
        ({"question_content": None}, "question_content"),
    ],
)
def test_bad_records(tmp_path, monkeypatch, change, words):
    monkeypatch.setattr(livecodebench, "MAX_BYTES", 10**5)
    with pytest.raises(InputError, match=f"test.jsonl: task 'abc1_a': .*{words}"):
        read_task(write(tmp_path, STDIN | change), "abc1_a")


def test_bad_files(tmp_path):
    with pytest.raises(InputError, match="cannot read"):
        read_task(tmp_path / "missing.jsonl", "1")
    with pytest.raises(InputError, match="no line has a `question_id`"):
        read_task(write(tmp_path, {"id": 1}), "1")
    with pytest.raises(InputError, match="one whole record on each line"):
        read_task(write(tmp_path, [STDIN]), "abc1_a")


def test_other_records_are_not_held_in_memory(tmp_path):
    large = FUNCTIONAL | {"private_test_cases": "A" * 20_000_000}
    path = write(tmp_path, large, STDIN)
    tracemalloc.start()
    try:
        assert len(read_task(path, "abc1_a").cases) == 2
        assert tracemalloc.get_traced_memory()[1] < 4_000_000
    finally:
        tracemalloc.stop()


def test_an_id_that_straddles_two_reads(tmp_path):
    for padding in range(livecodebench._PIECE - 55, livecodebench._PIECE - 20):
        path = write(tmp_path, STDIN | {"question_content": "x" * padding})
        assert len(read_task(path, "abc1_a").cases) == 2


def test_a_file_is_scanned_once_until_it_changes(tmp_path, monkeypatch):
    scanned, index = [], livecodebench._index
    monkeypatch.setattr(livecodebench, "_index", lambda file: (scanned.append(row[0]) or row for row in index(file)))
    path = write(tmp_path, *(STDIN | {"question_id": name, "question_content": name} for name in "abcd"))
    assert [read_task(path, name).statement for name in "bdacd"] == list("bdacd")
    assert scanned == list("abbcd")
    assert read_task(write(tmp_path, STDIN | {"question_id": "d"}), "d").statement.startswith("Add")
