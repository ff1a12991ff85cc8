"""What a failed job leaves: where it was, its output and its files, and no secret."""

import asyncio
import json
import sys

import pytest

from dme_plugin.sandbox import Allow, Sandbox, SandboxSettings, clip
from tests.sandbox.support import run_scripts

STUCK = """\
import re
def search():
    re.match('(a+)+$', 'a' * 64 + 'b')  # compiled, and holds the GIL
print('so far', end='')
search()
"""
MAPPED = """
import ctypes, mmap, time
with open('kept', 'w+b') as file:
    file.truncate(4); page = mmap.mmap(file.fileno(), 4)
page[:] = b'best'
print('so far', end='')
"""
KEY = "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0B\nAQEF'AASC\"Bé\\KcwggSjAgEAAoIB\nqZ7x9=\n-----END KEY-----"


@pytest.mark.parametrize("mode", ["auto", "none"])
def test_a_timeout_says_where_the_program_was(mode):
    async def main():
        async with Sandbox(SandboxSettings(timeout=1.5), mode=mode, workers=2) as sandbox:
            nested = sandbox.run(["sh", "-c", f"{sys.executable} candidate.py; true"], files={"candidate.py": STUCK})
            return await asyncio.gather(sandbox.call("dme_plugin.sandbox.source:load_source", STUCK), nested)

    for result in asyncio.run(main()):
        assert (result.status, result.stdout, result.stderr) == ("timeout", "so far", "")
        assert 'File "candidate.py", line 5, in <module>\n    search()\n' in result.feedback
        assert 'File "candidate.py", line 3, in search\n    re.match(' in result.feedback
        assert result.feedback.endswith("in match")


def test_a_flood_of_output_keeps_its_order_and_its_end():
    (result,) = run_scripts("for n in range(30_000): print(n)\nwhile True: pass", settings={"timeout": 2})
    assert result.stdout.split() == list(map(str, range(30_000)))


def test_a_crash_says_where_the_program_was():
    crashed, following = run_scripts("import ctypes\nctypes.string_at(0)", "import os; os.kill(0, 9)")
    assert "line 2, in <module>\n    ctypes.string_at(0)" in crashed.feedback
    assert "line" not in following.feedback


@pytest.mark.parametrize(
    ("status", "ending"),
    [
        ("timeout", "sum(range(10**12))"),
        ("crash", "ctypes.string_at(0)"),
        ("memory", "x = b'x' * 2**27; time.sleep(60)"),
    ],
)
def test_files_and_output_survive(status, ending):
    async def main():
        async with Sandbox(SandboxSettings(memory="50MB", timeout=1 if status == "timeout" else 60)) as sandbox:
            return await sandbox.call("dme_plugin.sandbox.source:load_source", MAPPED + ending, collect=["kept"])

    result = asyncio.run(main())
    assert (result.status, result.files, result.stdout) == (status, {"kept": b"best"}, "so far")


@pytest.fixture
def redact(monkeypatch):
    monkeypatch.setenv("KEY", KEY)
    monkeypatch.setenv("TOKEN", "tok-8fJq2LmZ")
    monkeypatch.setenv("URL", "https://example.org/v1")
    monkeypatch.setenv("SEED", "123456789")
    return Sandbox(SandboxSettings(allow=Allow(env=("KEY", "TOKEN", "URL", "SEED", "UNSET")))).redact


@pytest.mark.parametrize(
    "show", [str, repr, ascii, json.dumps, lambda key: repr(key.encode()), lambda key: json.dumps(repr(key))]
)
def test_a_secret_is_redacted_however_it_is_escaped(redact, show):
    assert redact(f"got {show(KEY)}.").replace("b'", "").translate({34: None, 39: None}) == "got $KEY."


def test_a_secret_is_redacted_line_by_line(redact):
    assert redact(json.dumps(KEY.splitlines())) == json.dumps(["$KEY"] * 5)


@pytest.mark.parametrize("secret", [KEY, "tok-8fJq2LmZ"], ids=["long", "short"])
def test_a_secret_is_redacted_wherever_it_is_clipped(redact, secret):
    for shift in range(len(secret)):
        left = redact(clip(" " * shift + secret + " " * 500 + secret + " " * shift, 2 * len(secret)))
        assert not any(part.isalnum() and part in left for part in (secret[i : i + 4] for i in range(len(secret) - 3)))


def test_what_only_resembles_a_secret_stays(redact):
    text = "see https://other.org, tok-1 and 123456789 ----- done"
    assert redact(text) == text
