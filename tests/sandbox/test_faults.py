"""What the machine does to a job is never the job's result."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from dme_plugin import InputError
from dme_plugin.sandbox import Allow, Sandbox, SandboxSettings, machine, wire
from dme_plugin.sandbox.clock import Clock
from tests.sandbox.support import run_scripts

# Notes its id, and waits for the file `go`.
WAITER = """
import os, time
os.mkdir(f'{folder}/{{os.getpid()}}')
while not os.path.exists('{folder}/go'): time.sleep(0.01)
time.sleep(0.05)
"""


async def next_job(folder):
    while not (notes := list(folder.iterdir())):
        await asyncio.sleep(0.01)
    notes[0].rmdir()
    return psutil.Process(int(notes[0].name))


def disturbed(folder, disturb, **settings):
    async def main():
        async with Sandbox(SandboxSettings(allow=Allow(write=(folder,)), **settings)) as sandbox:
            running = asyncio.create_task(sandbox.python(WAITER.format(folder=folder)))
            await disturb()
            (folder / "go").touch()
            return await running

    return asyncio.run(main())


@pytest.mark.parametrize("ancestors", [3, 0], ids=["the whole worker", "the job alone"])
def test_a_suspension_is_not_charged(ancestors, tmp_path):
    async def suspend():
        job = await next_job(tmp_path)
        family = [job, *job.parents()[:ancestors]]
        for process in family:
            process.suspend()
        await asyncio.sleep(2)
        for process in family:
            process.resume()

    result = disturbed(tmp_path, suspend, timeout=1.5)
    assert result.status == "ok"
    assert 0.05 <= result.seconds < 1.5


def test_a_job_that_stops_itself_is_charged():
    assert run_scripts("import os; os.kill(0, 19)", settings={"timeout": 0.2})[0].status == "timeout"


def test_a_gap_is_charged_as_far_as_the_job_worked_in_it():
    clock = Clock(0, 0)
    assert clock.tick(0.1, 0) == pytest.approx(0.1)
    assert clock.tick(10, 2) == pytest.approx(2.1, abs=0.05)
    assert clock.tick(1.1, 2) == pytest.approx(1.1)  # it had ended by then


def test_a_job_cannot_forge_its_time():
    source = "import time; time.sleep(0.2); time.monotonic = time.perf_counter = time.time = lambda: 0"
    assert run_scripts(source)[0].seconds >= 0.2


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_job_that_is_killed_from_outside_runs_again(number, tmp_path):
    async def kill():
        (await next_job(tmp_path)).send_signal(number)
        await next_job(tmp_path)

    assert disturbed(tmp_path, kill).status == "ok"


@pytest.mark.parametrize("server", [False, True])
def test_a_job_that_is_always_killed_has_no_result(server, tmp_path):
    async def kill():
        for _ in range(2):
            job = await next_job(tmp_path)
            (job.parent() if server else job).kill()

    with pytest.raises(InputError, match="another program killed"):
        disturbed(tmp_path, kill)


@pytest.mark.parametrize("mode", ["auto", "none"])
def test_a_job_that_kills_itself_has_crashed(mode):
    assert run_scripts("import os; os.kill(os.getpid(), 9)", mode=mode)[0].status == "crash"


def test_a_job_that_passes_its_own_limit_on_processor_time_has_crashed():
    source = "import resource; resource.setrlimit(resource.RLIMIT_CPU, (1, 1))\nwhile True: pass"
    assert run_scripts(source)[0].status == "crash"


def test_a_job_cannot_stop_the_run_by_complaining():
    said = "No space left on device, Cannot fork, Too many open files, out of memory"
    assert run_scripts(f"raise OSError({said!r})")[0].status == "error"


def test_a_lack_of_memory_is_found_by_asking_for_some():
    (memory,) = machine.complaints([b"MemoryError"])
    limits = wire.Limits(2**30, 1, 1, 1, 1)
    assert not machine.lacks(memory, "", limits)
    if not (pid := os.fork()):
        with suppress(BaseException):
            psutil.Process().rlimit(psutil.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**26,) * 2)
            os._exit(7 * machine.lacks(memory, "", limits))
        os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 7


ON_A_SMALL_DISK = """
import asyncio, os
from dme_plugin import InputError
from dme_plugin.sandbox import Sandbox

async def main():
    async with Sandbox() as sandbox:
        async def show(script):
            try: print((await sandbox.run(['sh', '-c', script])).status)
            except InputError as error: print('set TMPDIR' in str(error))
        await show('head -c 20M /dev/zero > mine')
        await show('head -c 20M /dev/zero > mine; sleep 60')
        with open(os.environ['TMPDIR'] + '/other', 'wb') as file: file.write(bytes(14 * 2**20))
        await show('head -c 3M /dev/zero > out || { rm out; echo 0; }')  # as a compiler under an evaluator
        os.remove(file.name)
        await show('head -c 3M /dev/zero > out')

asyncio.run(main())
"""


# The kernel's count of its kills is a file here, which the job raises as it dies.
UNDER_THE_MEMORY_KILLER = """
import asyncio, os
from dme_plugin import InputError
from dme_plugin.sandbox import Allow, Sandbox, SandboxSettings

async def main():
    count = os.environ['TMPDIR'] + '/count'
    async with Sandbox(SandboxSettings(allow=Allow(write=(count,)))) as sandbox:
        script = f'read name n < {count}; echo oom_kill $((n + 1)) > {count}; exit 137'
        try: await sandbox.run(['sh', '-c', script])
        except InputError as error: print('lower `workers`' in str(error), open(count).read())

asyncio.run(main())
"""


def after_mounting(mounts, program, folder):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-Urm", "true"], check=False).returncode:
        pytest.skip("needs a mount namespace")
    command = ["unshare", "-Urm", "sh", "-ec", f'{mounts}; exec "$0" -c "$1"', sys.executable, program]
    return subprocess.check_output(command, env=os.environ | {"TMPDIR": str(folder)}, text=True).split()


def test_a_full_disk_is_the_machines_fault_unless_the_job_filled_it(tmp_path):
    lines = after_mounting('mount -t tmpfs -o size=16M none "$TMPDIR"', ON_A_SMALL_DISK, tmp_path)
    assert lines[0] in ("exit", "output_limit")
    assert lines[1:] == ["output_limit", "True", "ok"]


def test_a_kill_for_the_machines_memory_is_tried_again_and_then_raised(tmp_path):
    (tmp_path / "count").write_text("oom_kill 0\n")
    mounts = 'mount -t tmpfs none /sys/fs/cgroup; mount --bind "$TMPDIR/count" /proc/vmstat'
    assert after_mounting(mounts, UNDER_THE_MEMORY_KILLER, tmp_path) == ["True", "oom_kill", "2"]
