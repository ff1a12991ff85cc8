"""What works in plain Python works in the sandbox."""

import asyncio
import os
import sys
from pathlib import Path

import pytest

from dme_plugin.sandbox import Allow, Sandbox, SandboxSettings, affinity
from tests.sandbox.support import run_scripts

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="isolation needs Linux")

WORKERS = """
import inspect, multiprocessing, joblib
def square(x): return x * x + offset()
def solve():
    results = [inspect.getsource(square).count('x * x')]
    for method in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context(method).Pool(1) as pool: results += pool.map(square, [2])
    return results + joblib.Parallel(n_jobs=2)(joblib.delayed(square)(x) for x in [3])
"""
# Three ways in which evaluators load a candidate.
HARNESS = """
import importlib.util
from dme_plugin.sandbox import load_source, run_script
def offset(): return 0
def as_module(text): return load_source(text, predefined={'offset': lambda: 0}).solve()
def as_script(text):
    run_script(text + "if __name__ == '__main__': print(solve())", {'offset': offset})
def by_path(text):
    with open('a-1.py', 'w') as file: file.write(text + 'def offset(): return 0')
    spec = importlib.util.spec_from_file_location('program', file.name)
    spec.loader.exec_module(program := importlib.util.module_from_spec(spec))
    return program.solve()
"""
SHARING = """
import asyncio, multiprocessing, socket, psutil
from multiprocessing.shared_memory import SharedMemory
def work(shared, name):
    shared['memory'] = psutil.Process().memory_info().rss > 0
    block = SharedMemory(name); block.buf[0] = 7; block.close()
async def echo(address):
    async with await asyncio.start_unix_server(lambda reader, writer: writer.write(b'hi'), address):
        reader, writer = await asyncio.open_unix_connection(address)
        return await reader.read(2)
if __name__ == '__main__':
    context, block = multiprocessing.get_context('forkserver'), SharedMemory(create=True, size=1)
    with multiprocessing.Manager() as manager:
        child = context.Process(target=work, args=(shared := manager.dict(), block.name)); child.start(); child.join()
        print(shared, block.buf[0], manager._process.pid in [child.pid for child in psutil.Process().children()])
    block.close(); block.unlink()
    print(asyncio.run(echo('relative')), asyncio.run(echo('\\0abstract')))
"""
LIBRARIES = """
import glob, numba, numpy, scipy.optimize
@numba.njit(cache=True)
def loss(x): return x[0] ** 2
if __name__ == '__main__':
    best = scipy.optimize.differential_evolution(loss, [(-1, 1)], workers=-1, updating='deferred', maxiter=3)
    print(loss(best.x) < 1e-6, len(glob.glob('__pycache__/*.nbi')))
"""
CORES = """
import multiprocessing, os, joblib, psutil
print(os.cpu_count(), multiprocessing.cpu_count(), joblib.cpu_count(), psutil.cpu_count(), end=' ')
print(len(os.sched_getaffinity(0)), os.environ['NUMBA_NUM_THREADS'])
"""


@pytest.mark.parametrize("way", ["as_module", "as_script", "by_path"])
def test_workers_of_every_kind_find_the_candidate_and_its_predefined_names(way, tmp_path):
    (tmp_path / "harness.py").write_text(HARNESS)

    async def main():
        async with Sandbox(modules=[tmp_path / "harness.py"], preload=["harness"]) as sandbox:
            return await sandbox.call(f"harness:{way}", WORKERS)

    result = asyncio.run(main())
    assert (result.feedback, result.stderr) == ("", "")
    assert str(result.value() or result.stdout.strip()) == "[1, 4, 4, 4, 9]"


@pytest.mark.parametrize("network", [False, True])
def test_managers_shared_memory_sockets_and_psutil(network):
    async def main():
        async with Sandbox(SandboxSettings(allow=Allow(network=network))) as sandbox:
            if network:
                return await sandbox.run([sys.executable, "a.py"], files={"a.py": SHARING})
            return await sandbox.python(SHARING)

    result = asyncio.run(main())
    assert (result.feedback, result.stdout) == ("", "{'memory': True} 7 True\nb'hi' b'hi'\n")


def test_numba_with_its_cache_in_scipys_workers():
    (result,) = run_scripts(LIBRARIES, workers=64)
    assert (result.feedback, result.stdout) == ("", "True 1\n")


def test_a_script_waits_for_its_processes():
    source = "import multiprocessing, time; multiprocessing.Process(target=lambda: time.sleep(0.1) or print(1)).start()"
    assert run_scripts(source, preload=["multiprocessing.util"])[0].stdout == "1\n"


def test_a_job_sees_its_share_of_the_cores():
    async def main():
        async with Sandbox(workers=2) as sandbox:
            return await sandbox.python(CORES), await sandbox.run([sys.executable, "-c", CORES])

    for result in asyncio.run(main()):
        assert result.stdout.split() == [str(max(1, len(os.sched_getaffinity(0)) // 2))] * 6


def test_jobs_of_different_pools_get_different_cores(monkeypatch, tmp_path):
    monkeypatch.setattr(affinity, "_CLAIM", f"\0{tmp_path.name}-{os.getpid()}")  # apart from other tests' jobs
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(8)))
    monkeypatch.setattr(os, "sched_setaffinity", lambda pid, chosen: given.extend(chosen))
    given, workers = [], [affinity.Cores(2, True) for _ in range(8)]
    for worker in workers:
        worker.assign(1)
    assert sorted(given[:8]) == sorted(given[8:]) == list(range(8))

    idle = iter([dict.fromkeys(range(8), 0), {core: core not in given[:2] for core in range(8)}])
    monkeypatch.setattr(affinity, "_idle_seconds", idle.__next__)
    monkeypatch.setattr(affinity.random, "random", lambda: 0)
    workers[0].review([os.getpid()], 0, 0)
    workers[0].review([os.getpid()], 1, 1)  # it got half of its two cores, and the others were idle
    assert set(given[16:]).isdisjoint(given[:2])
    assert len(set(given[16:])) == 2
    for worker in workers:
        worker.release()


def install(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def test_toolchains_in_the_home_folder_run_without_their_credentials(tmp_path, monkeypatch):
    install(tmp_path / ".cargo/bin/rustup", '#!/bin/sh\ncat "$RUSTUP_HOME/settings.toml"')
    install(tmp_path / ".rustup/settings.toml", "stable")
    install(tmp_path / "node/bin/mynode", '#!/bin/sh\ncat "$(dirname "$0")/../include/node/v"')
    install(tmp_path / "node/include/node/v", "22")
    install(tmp_path / "other/bin/mycc", '#!/bin/sh\ncat "$(dirname "$0")/../lib/v"')
    install(tmp_path / "other/lib/v", "3")
    secrets = [tmp_path / ".cargo/credentials.toml", tmp_path / "node/etc/npmrc"]
    for secret in secrets:
        install(secret, "token")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("RUSTUP_HOME", raising=False)
    for name in (".cargo", "node", "other"):
        monkeypatch.setenv("PATH", str(tmp_path / name / "bin"), prepend=":")

    async def main(*scripts, read=()):
        async with Sandbox(SandboxSettings(allow=Allow(read=read))) as sandbox:
            return [await sandbox.run(["sh", "-c", script]) for script in scripts]

    known, reading, other = asyncio.run(main("rustup; mynode", f"cat {secrets[0]} {secrets[1]}", "mycc"))
    assert (known.stdout, reading.stdout) == ("stable22", "")
    advised = other.feedback.partition("read: [")[2].partition("]")[0].split(", ")
    assert asyncio.run(main("mycc", read=tuple(map(Path, advised))))[0].stdout == "3"


DRAWS = """
import os, numpy as np
{first}
for _ in range(3):
    if not os.fork():
        print(np.random.rand())
        os._exit(0)
    os.wait()
"""


@pytest.mark.parametrize(("first", "distinct"), [("", 3), ("np.random.seed(7)", 1)])
def test_forks_have_their_own_random_numbers_though_numpy_was_preloaded(first, distinct):
    (ran,) = run_scripts(DRAWS.format(first=first), preload=["numpy.random"])
    assert len(draws := ran.stdout.split()) == 3 and len(set(draws)) == distinct
