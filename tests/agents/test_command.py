import sys

import pytest

import dme_plugin
from dme_plugin import InputError, ModelError
from dme_plugin.agents import command
from tests.toy import NUMBERS

KEY = "sk-test-0123456789"


@pytest.fixture
def search(tmp_path, monkeypatch):
    monkeypatch.setenv("GRANTED", KEY)
    monkeypatch.setenv("OTHER", "not-granted")
    monkeypatch.setattr(command, "_RETRY_SECONDS", (0,))
    (tmp_path / "start.txt").write_text("1")

    def search(script, *arguments, **settings):
        agent = {"kind": "command", "command": [sys.executable, "-c", script, *arguments], "allow": {"env": "GRANTED"}}
        settings = {"agent": agent, "strategy": "one-plus-n", "samples": 6, "batch": 2, **settings}
        return dme_plugin.run(NUMBERS | {"initial": tmp_path / "start.txt"}, out=tmp_path / "run", **settings)

    return search


def test_the_edited_file_is_the_child_and_its_key_is_kept_out_of_the_run(search):
    script = """
import os, pathlib, sys
assert sys.argv[2] == sys.stdin.read() == open("TASK.md").read() and "large number" in sys.argv[2]
file = pathlib.Path(sys.argv[1])
file.write_text(str(float(file.read_text()) * 2))
print(os.environ["GRANTED"], os.environ.get("OTHER"))
"""
    result = search(script, "{file}", "{prompt}")
    assert (result.best.score, result.model) == (8, "command")
    assert list(dme_plugin.export(result.run_dir))[1]["reply"] == "$GRANTED None\n"
    assert KEY.encode() not in (result.run_dir / "journal.sqlite").read_bytes()


def test_dme_needs_a_route(search):
    with pytest.raises(InputError, match="needs log-probs"):
        search("pass", strategy="dme")
    result = search("open('candidate.txt', 'w').write('2')", strategy="dme", scorer="toy/scorer", samples=2)
    assert (result.best.score, result.verdict.weights) == (2, "approximate")


def test_a_failing_command_is_a_fault_and_not_a_child(search, tmp_path):
    with pytest.raises(ModelError, match=r"bad key \$GRANTED"):
        search("import os, sys; sys.exit('bad key ' + os.environ['GRANTED'])")
    assert dme_plugin.show(tmp_path / "run").samples == 0


def test_a_command_that_changes_nothing_spends_a_sample(search):
    assert search("pass").counts == {"no_change": 6}


@pytest.mark.parametrize(
    ("old", "new", "status", "text"),
    [("1", "2", "invalid", "a2"), ("b1", "b2", "no_change", ""), ("EVOLVE", "", "evolve_blocks", "")],
)
def test_fixed_code_is_kept(search, tmp_path, old, new, status, text):
    parent = "# EVOLVE-BLOCK-START\na1\n# EVOLVE-BLOCK-END\nb1"
    (tmp_path / "start.txt").write_text(parent)
    result = search(f"open('candidate.txt', 'w').write({parent.replace(old, new)!r})", samples=1, strategy="best-of-n")
    row = list(dme_plugin.export(result.run_dir))[1]
    assert (row["status"], row["text"]) == (status, text and parent.replace("a1", text))
