"""A command whose reader or terminal goes away."""

import fcntl
import os
import signal
import subprocess
import sys
import termios
import threading

import pytest

import dme_plugin
from tests.commands import DME
from tests.durability.kills import reply
from tests.mock_server import MockServer
from tests.toy import NUMBERS


def run(server, run_dir, *extra):
    flags = "--model", "vllm/mock", "--base-url", server.url, "--samples", "24", "--batch", "4", "--set", "target=null"
    return [DME, "run", "clock_time", *flags, "--out", run_dir, *extra]


@pytest.fixture
def unread():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.mark.parametrize(("answer", "flags", "status"), [("```\n:\n```", [], 0), ("```\n(\n```", ["--json"], 1)])
def test_a_run_that_nobody_reads_finishes_with_its_own_status(tmp_path, unread, answer, flags, status):
    with MockServer(lambda request, seed: answer) as server:
        assert subprocess.run(run(server, tmp_path, *flags), stdout=unread, stderr=unread).returncode == status
    assert dme_plugin.show(tmp_path).samples == 24


@pytest.mark.parametrize("redirection", [">&- 2>&-", "2>/dev/full"])
def test_a_run_finishes_with_closed_or_full_streams(tmp_path, redirection):
    if "full" in redirection and not os.path.exists("/dev/full"):
        pytest.skip("needs /dev/full")
    with MockServer(reply) as server:
        assert subprocess.run(["sh", "-c", f'"$@" {redirection}', "sh", *run(server, tmp_path)]).returncode == 0
    assert dme_plugin.show(tmp_path).samples == 24


def test_export_ends_quietly_and_an_error_keeps_its_status(tmp_path, unread):
    dme_plugin.run(NUMBERS, model="toy/any", samples=200, out=tmp_path)
    done = subprocess.run([DME, "export", tmp_path], stdout=unread, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (0, b"")
    assert subprocess.run([DME, "show", tmp_path / "none", "--json"], stdout=unread, stderr=unread).returncode == 2


def test_another_broken_pipe_is_not_a_success():
    code = "from dme_plugin.cli.terminal import command\nwith command(): raise BrokenPipeError(32, 'Broken pipe')"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, "Broken pipe" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("hang_up", "status", "stopped"), [(signal.SIG_DFL, 130, "interrupted"), (signal.SIG_IGN, 0, "budget")]
)
def test_a_closed_terminal_interrupts_a_run_unless_it_is_told_to_stay(tmp_path, hang_up, status, stopped):
    window, terminal = os.openpty()
    asked, closed = threading.Event(), threading.Event()

    def held(request, seed):
        asked.set()
        closed.wait(60)
        return reply(request, seed)

    def take_the_terminal():
        signal.signal(signal.SIGHUP, hang_up)
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    options = dict.fromkeys(["stdin", "stdout", "stderr"], terminal) | {"start_new_session": True}
    with (
        MockServer(held) as server,
        subprocess.Popen(run(server, tmp_path), preexec_fn=take_the_terminal, **options) as process,
    ):
        os.close(terminal)
        assert asked.wait(60)
        os.close(window)
        if status:
            process.wait(60)
        closed.set()
    assert (process.returncode, dme_plugin.show(tmp_path).stopped) == (status, stopped)
