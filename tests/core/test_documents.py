"""A small file cannot cost much."""

import tracemalloc

import pytest

from dme_plugin import InputError
from dme_plugin.config import documents
from dme_plugin.config.documents import read_yaml

CHAIN = "a0: &a0 x\n" + "".join(f"a{i}: &a{i} [[], *a{i - 1}, []]\n" for i in range(1, 200))
DIRECTIVES = "".join(f"%TAG !a{i}! x\n" for i in range(300_000)) + "---\na: 1\n"
COSTLY = {
    "a long text repeated": (f"a: [&a {'x' * 10**6}{', *a' * 20}]", "more than 16 MiB of text"),
    "a list of it repeated": (f"a: [&a [{'x' * 10**6}]{', *a' * 20}]", "more than 16 MiB of text"),
    "depth through aliases": (CHAIN, "p.yaml:100: nested too deeply"),
    "a merge of itself": ("a: &a {<<: *a}", "nested too deeply"),
    "directives": (f"%YAML 1.1\n{DIRECTIVES}", "p.yaml:2: YAML tags are not read"),
    "directives later": (f"a: 1\n...\n...\n{DIRECTIVES}", "p.yaml:4: YAML tags are not read"),
    "directives with no end marker": (f"a: 1\n{DIRECTIVES}", "p.yaml:2: YAML tags are not read"),
    "a second document": ("a: 1\n---\n" + "[" * 10**6, "a single document"),
}


@pytest.mark.parametrize("case", COSTLY)
def test_it_is_refused(tmp_path, case):
    text, message = COSTLY[case]
    (path := tmp_path / "p.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_yaml(path)


def test_too_many_values_are_refused_before_any_is_built(tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "MAX_VALUES", 20_000)
    monkeypatch.setattr(documents, "read_bytes", lambda path: b"a: [" + b"1," * 70_000 + b"]")
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="more than 20,000 values"):
            read_yaml(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()


def test_what_is_within_the_limits_is_read(tmp_path):
    deep = "[" * 99 + "]" * 99
    (path := tmp_path / "p.yaml").write_text(f"%YAML 1.1\n---\ndeep: {deep}\na: &a {{b: 1}}\nc: [[{{<<: *a}}]]\n...\n")
    data = read_yaml(path)
    assert (str(data["deep"]), data["c"], data["a"]["b"].where) == (deep, [[{"b": "1"}]], f"{path}:4")
