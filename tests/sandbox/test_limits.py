"""Every hog here is bounded, so that it would be harmless without the sandbox."""

import asyncio
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from dme_plugin import DMEError
from dme_plugin.sandbox import Allow, Sandbox, SandboxSettings, pool
from tests.sandbox.support import alive, eventually, run_scripts

LIMITS = {"memory": "100MB", "processes": 8, "file_size": "1MB", "output": "64KB"}
FAILURES = {
    "exception": ("def f(): 1 / 0\nf()", "error", "ZeroDivisionError"),
    "syntax": ("def f(:", "error", "SyntaxError"),
    "recursion": ("def f(): f()\nf()", "error", "RecursionError"),
    "sys.exit": ("import sys; sys.exit('bye')", "exit", "status 1.\nbye"),
    "os._exit": ("import os; os._exit(3)", "exit", "status 3"),
    "segfault": ("import ctypes; ctypes.string_at(0)", "crash", "signal 11"),
    "memory": ("import time; x = b'x' * 300 * 2**20; time.sleep(30)", "memory", "`memory` limit of 100 MB"),
    "shared memory": (
        "import mmap, time\nm = mmap.mmap(-1, 300 * 2**20)\nfor _ in range(300): m.write(bytes(2**20))\ntime.sleep(30)",
        "memory",
        "`memory`",
    ),
    "memory of several": (
        "import os, time; os.fork(); os.fork(); x = b'x' * 60 * 2**20; time.sleep(30)",
        "memory",
        "`memory`",
    ),
    "processes": ("import os, time\nfor _ in range(4): os.fork()\ntime.sleep(30)", "process_limit", "limit of 8"),
    "stdout": ("for _ in range(10**5): print('x' * 99)", "output_limit", "`output`"),
    "stderr": ("import os\nfor _ in range(10**5): os.write(2, b'x' * 99)", "output_limit", "`output`"),
    "large file": ("open('f', 'wb').write(bytes(2**21))", "output_limit", "File too large"),
    "many files": (
        "import time\nfor n in range(9): open(f'{n}', 'wb').write(b'x' * 2**19)\ntime.sleep(30)",
        "output_limit",
        "`file_size`",
    ),
}

# Leaves a grandchild behind, and writes its id and the scratch folder to `note`.
STRAY = """
import os, time
if not os.fork():
    {detach}
    if not os.fork():
        with open({note!r} + '.new', 'w') as file: print(os.getpid(), os.getcwd(), file=file)
        os.rename({note!r} + '.new', {note!r})
        time.sleep(60)
    os._exit(0)
while not os.path.exists({note!r}): time.sleep(0.01)
time.sleep({seconds})
"""


@pytest.fixture(params=["auto", "none", "portable"])
def mode(request, monkeypatch):
    if request.param == "portable":
        monkeypatch.setattr(pool, "_LINUX", False)
    return "auto" if request.param == "auto" else "none"


def stray(tmp_path, seconds):
    detach = "os.setsid()" if pool._LINUX else "pass"
    return STRAY.format(note=str(tmp_path / "note"), seconds=seconds, detach=detach)


def noted(tmp_path):
    pid, folder = (tmp_path / "note").read_text().split()
    return int(pid), Path(folder)


def descendant(sandbox, generations):
    """Of its one worker: the guard, the supervisor, the server or the process for the next job."""
    (worker,) = sandbox._workers
    process = psutil.Process(worker._process.pid)
    for _ in range(generations):
        assert eventually(process.children)
        (process,) = process.children()
    return process


async def until_noted(tmp_path):
    while not (tmp_path / "note").exists():
        await asyncio.sleep(0.01)


def test_each_failure_is_a_status_and_the_next_job_runs(mode):
    sources = [source for failure, _, _ in FAILURES.values() for source in (failure, "print(1)")]
    results = run_scripts(*sources, settings=LIMITS, mode=mode)
    for (name, (_, status, words)), failed, following in zip(
        FAILURES.items(), results[::2], results[1::2], strict=True
    ):
        assert (name, failed.status, following.stdout) == (name, status, "1\n")
        assert words in failed.feedback
        assert len(failed.feedback) < 1500
        assert len(failed.stdout) <= 2**16


def test_a_timeout_keeps_what_was_printed_and_cannot_be_ignored(mode):
    source = "import signal, time\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)\nprint('so far')\ntime.sleep(60)"
    (result,) = run_scripts(source, settings={"timeout": 1}, mode=mode)
    assert (result.status, result.stdout) == ("timeout", "so far\n")


def test_memory_shared_with_forks_counts_once():
    source = "import os, time; x = b'x' * 60 * 2**20; os.fork(); os.fork(); time.sleep(0.3)"
    assert run_scripts(source, settings=LIMITS)[0].status == "ok"


def test_processes_that_come_and_go_are_not_counted_together():
    (result,) = run_scripts("import os\nfor _ in range(30): os.system('true | true')", settings=LIMITS)
    assert (result.status, result.stderr) == ("ok", "")


def test_descendants_end_with_their_job(mode, tmp_path):
    async def main():
        async with Sandbox(SandboxSettings(allow=Allow(write=(tmp_path,))), mode=mode) as sandbox:
            assert (await sandbox.python(stray(tmp_path, 0))).status == "ok"
            assert not alive(noted(tmp_path)[0])

    asyncio.run(main())


def test_a_process_that_keeps_changing_its_id_and_session_is_caught(tmp_path):
    hopper = f"""
import os, time
log = os.open({str(tmp_path / "log")!r}, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
if not os.fork():
    for _ in range(3000):
        os.setsid()
        os.write(log, b'.')
        if os.fork(): break
    os._exit(0)
while os.fstat(log).st_size < 5: time.sleep(0.01)
"""

    async def main():
        async with Sandbox(SandboxSettings(allow=Allow(write=(tmp_path,)))) as sandbox:
            await sandbox.python(hopper)
            hops = (tmp_path / "log").stat().st_size
            await sandbox.python("import time; time.sleep(0.2)")
            assert (tmp_path / "log").stat().st_size == hops < 3000

    asyncio.run(main())


def test_cancelling_ends_the_job_and_keeps_the_sandbox(mode, tmp_path):
    async def main():
        async with Sandbox(SandboxSettings(allow=Allow(write=(tmp_path,))), mode=mode) as sandbox:
            running = asyncio.create_task(sandbox.python(stray(tmp_path, 60)))
            waiting = asyncio.create_task(sandbox.python("print('never')"))
            await until_noted(tmp_path)
            running.cancel(), waiting.cancel()
            await asyncio.wait([running, waiting])
            assert running.cancelled()
            assert (await sandbox.python("print(1)")).stdout == "1\n"
            assert not alive(noted(tmp_path)[0])

    asyncio.run(main())


def test_a_job_that_is_stopped_before_it_begins_is_not_run_in_place_of_the_next():
    async def main():
        async with Sandbox() as sandbox:
            spare = descendant(sandbox, 3)
            await asyncio.sleep(0.2)
            spare.suspend()  # as a loaded machine may
            late = asyncio.create_task(sandbox.python("import time; time.sleep(0.5)", timeout=0.05))
            await asyncio.wait([late], timeout=0.3)
            with suppress(psutil.NoSuchProcess):
                spare.resume()
            await late
            return [(await sandbox.python(f"print({number})")).stdout for number in range(3)]

    assert asyncio.run(main()) == ["0\n", "1\n", "2\n"]


def test_closing_ends_running_and_waiting_jobs(mode, tmp_path):
    async def main():
        sandbox = Sandbox(SandboxSettings(allow=Allow(write=(tmp_path,))), mode=mode)
        jobs = [asyncio.create_task(sandbox.python(stray(tmp_path, 60))) for _ in range(3)]
        await until_noted(tmp_path)
        await sandbox.aclose()
        return await asyncio.gather(*jobs, return_exceptions=True)

    assert [type(error) for error in asyncio.run(main())] == [DMEError] * 3
    pid, folder = noted(tmp_path)
    assert eventually(lambda: not alive(pid) and not folder.parent.exists())


@pytest.mark.parametrize("mode", ["auto", "none"])
def test_nothing_survives_a_killed_main_process(mode, tmp_path):
    program = f"""
import asyncio
from dme_plugin.sandbox import Allow, Sandbox, SandboxSettings
sandbox = Sandbox(SandboxSettings(allow=Allow(write=({str(tmp_path)!r},))), mode={mode!r})
asyncio.run(sandbox.python({stray(tmp_path, 60)!r}))
"""
    with subprocess.Popen([sys.executable, "-c", program]) as main:
        assert eventually((tmp_path / "note").exists)
        family = [child.pid for child in psutil.Process(main.pid).children(recursive=True)]
        main.kill()
    pid, folder = noted(tmp_path)
    assert pid in family
    assert eventually(lambda: not any(map(alive, family)) and not folder.parent.exists())


@pytest.mark.parametrize("generations", range(3), ids=["guard", "supervisor", "server"])
def test_nothing_survives_a_worker_that_is_killed_at_work(generations, tmp_path):
    async def main():
        async with Sandbox(SandboxSettings(allow=Allow(write=(tmp_path,)))) as sandbox:
            victim = descendant(sandbox, generations)
            running = asyncio.create_task(sandbox.python(stray(tmp_path, 60)))
            await until_noted(tmp_path)
            pid, folder = noted(tmp_path)
            victim.kill()
            assert eventually(lambda: not alive(pid) and not folder.parent.exists())
            running.cancel()

    asyncio.run(main())


def test_a_job_that_kills_its_server_is_a_crash():
    killer, following = run_scripts(
        "import os, time; os.kill(os.getppid(), 9); time.sleep(30)", "print(1)", mode="none"
    )
    assert (killer.status, following.stdout) == ("crash", "1\n")


@pytest.mark.parametrize("generations", range(4), ids=["guard", "supervisor", "server", "spare"])
def test_an_idle_worker_that_dies_costs_no_job(generations):
    async def main():
        async with Sandbox() as sandbox:
            (worker,) = sandbox._workers
            process = descendant(sandbox, generations)
            process.kill()
            assert eventually(lambda: not alive(process.pid))
            time.sleep(0.05)
            assert (await sandbox.python("print(1)")).stdout == "1\n"
            return worker._root

    root = asyncio.run(main())
    assert eventually(lambda: not os.path.exists(root))


def test_forks_that_die_at_birth_are_an_error_and_not_a_hang(tmp_path):
    (tmp_path / "unforkable.py").write_text("import os; os.register_at_fork(after_in_child=lambda: os._exit(3))")
    with pytest.raises(DMEError, match="ended before it was given its job"):
        run_scripts("", folders=[tmp_path], preload=["unforkable"])


def test_a_very_deep_scratch_folder_is_removed():
    deep = "import os\nfor _ in range(1500): os.mkdir('d'); os.chdir('d')"
    assert [result.stdout for result in run_scripts(deep, "import os; print(os.listdir())")] == [
        "",
        "['candidate.py']\n",
    ]
