import asyncio
import os
import socket
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

import pytest

from dme_plugin import DMEError, InputError
from dme_plugin.sandbox import Allow, Sandbox, SandboxSettings, pool
from tests.sandbox.support import run_scripts


def once(method, *arguments, settings=None, **options):
    async def main():
        async with Sandbox(SandboxSettings(**settings or {})) as sandbox:
            return await getattr(sandbox, method)(*arguments, **options)

    return asyncio.run(main())


def test_a_call_works_off_the_main_thread():
    with ThreadPoolExecutor() as threads:
        assert threads.submit(once, "call", "math:factorial", 25).result().value() == 15511210043330985984000000


def test_a_command_gets_files_and_stdin_and_gives_files_back():
    result = once(
        "run", ["sh", "-c", "cat - in/a > out; echo hi"], stdin="1", files={"in/a": "2"}, collect=["out", "no"]
    )
    assert (result.status, result.stdout, result.files) == ("ok", "hi\n", {"out": b"12"})


def test_only_regular_files_come_back(tmp_path):
    (tmp_path / "key").write_text("secret")
    script = f"ln -s {tmp_path}/key link; ln -s {tmp_path} folder; mkfifo fifo; mkdir plain"
    result = once("run", ["sh", "-c", script], collect=["link", "folder/key", "fifo", "plain"])
    assert (result.status, result.files) == ("ok", {})


def test_files_that_come_back_are_capped():
    result = once("python", "open('f', 'w').write('x' * 2000)", collect=["f"], settings={"result_size": "1KB"})
    assert (result.status, result.files) == ("output_limit", {})


def test_a_missing_command_is_named():
    result = once("run", ["no-such-command"])
    assert result.status == "error"
    assert "'no-such-command'" in result.feedback


@pytest.mark.parametrize("name", ["../a", "/a", "a/../../b", ""])
def test_file_names_stay_in_the_scratch_folder(name):
    with pytest.raises(InputError, match="inside the scratch folder"):
        asyncio.run(Sandbox().python("", files={name: ""}))


def test_the_environment_is_clean_and_grants_stay_with_their_sandbox(monkeypatch):
    monkeypatch.setenv("MY_KEY", "sesame")
    look = "import os; print(os.environ.get('MY_KEY'), 'sesame' in open('/proc/self/environ').read())"
    assert run_scripts(look, settings={"allow": Allow(env=("MY_KEY", "UNSET"))})[0].stdout == "sesame True\n"
    assert run_scripts(look)[0].stdout == run_scripts(look, mode="none")[0].stdout == "None False\n"


def test_denials_name_the_setting_and_the_setting_grants(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sesame")
    (tmp_path / "out").mkdir()
    (tmp_path / "data").write_text("1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        acts = {
            f"open('{tmp_path}/data')": "allow: {read: [PATH]}",
            f"import os; open('{tmp_path}/out/a', 'w'); os.chmod('{tmp_path}/out/a', 0o700)": "allow: {write: [PATH]}",
            "import os; os.environ['MY_KEY']": "allow: {env: [MY_KEY]}",
            f"import socket; socket.create_connection({server.getsockname()})": "allow: {network: true}",
        }
        for result, hint in zip(run_scripts(*acts), acts.values(), strict=True):
            assert hint in result.feedback
        allow = Allow(read=(tmp_path / "data",), write=(tmp_path / "out",), env=("MY_KEY",), network=True)
        assert [result.feedback for result in run_scripts(*acts, settings={"allow": allow})] == [""] * 4


def test_the_gpu_grant_passes_device_choices_and_no_network(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    scripts = "import os; print(os.environ['CUDA_VISIBLE_DEVICES'])", "import socket; socket.socket()"
    devices, network = run_scripts(*scripts, settings={"allow": Allow(gpu=True)})
    assert (devices.stdout, network.status) == ("3\n", "error")


def test_hidden_paths_beat_grants_even_if_made_later(tmp_path):
    (tmp_path / "data").write_text("1")
    inside_python = os.path.join(os.path.dirname(os.__file__), "this.py")

    async def main():
        settings = SandboxSettings(allow=Allow(read=(tmp_path,)))
        async with Sandbox(settings, hidden=[tmp_path / "run", inside_python]) as sandbox:
            (tmp_path / "run").write_text("2")
            paths = tmp_path / "data", tmp_path / "run", inside_python
            return [(await sandbox.python(f"import csv; open('{path}')")).status for path in paths]

    assert asyncio.run(main()) == ["ok", "error", "error"]


def test_a_preloaded_package_is_granted_without_the_folder_around_it(tmp_path, monkeypatch):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "late.py").write_text("x = 5")
    (tmp_path / "mine" / "__init__.py").write_text("")
    (tmp_path / "keys").write_text("secret")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    late, keys = run_scripts("import mine.late; print(mine.late.x)", f"open('{tmp_path}/keys')", preload=["mine"])
    assert (late.stdout, keys.status) == ("5\n", "error")


def test_preloading_is_confined_and_its_failure_is_reported(tmp_path):
    (tmp_path / ".env").write_text("secret")
    (tmp_path / "nosy.py").write_text(f"open('{tmp_path}/.env')")
    with pytest.raises(InputError, match=r"(?s)nosy.py.*Permission denied.*allow: \{read"):
        run_scripts("", folders=[tmp_path], preload=["nosy"])
    run_scripts("", settings={"allow": Allow(read=(tmp_path / ".env",))}, folders=[tmp_path], preload=["nosy"])


def test_no_state_passes_between_jobs():
    source = """
import math, os, random, numpy.random
print(hasattr(math, 'mark'), os.listdir(), os.environ.get('MARK'), len(os.listdir('/proc/self/fd')))
print(random.random()); print(numpy.random.rand())
math.mark = os.environ['MARK'] = '1'; open('mark', 'w'); random.seed(1); numpy.random.seed(1)
"""
    first, second = (result.stdout.splitlines() for result in run_scripts(source, source, preload=["numpy.random"]))
    assert first[0] == second[0] == "False ['candidate.py'] None 6"  # three streams, two pipes, and the listing
    assert first[1] != second[1]
    assert first[2] != second[2]


def test_jobs_run_side_by_side_and_cannot_reach_each_other(tmp_path):
    meet = f"""
import os, time
open('{tmp_path}/%s' % os.getpid(), 'w')
while len(os.listdir('{tmp_path}')) < 2: time.sleep(0.01)
other, = set(map(int, os.listdir('{tmp_path}'))) - {{os.getpid()}}
try: os.kill(other, 0)
except OSError: print(os.environ['OPENBLAS_NUM_THREADS'])
"""

    async def main():
        async with Sandbox(SandboxSettings(allow=Allow(write=(tmp_path,))), workers=2) as sandbox:
            return await asyncio.gather(sandbox.python(meet), sandbox.python(meet))

    assert {result.stdout for result in asyncio.run(main())} == {f"{max(1, len(os.sched_getaffinity(0)) // 2)}\n"}


def test_multiprocessing_and_copying_work():
    source = """
import concurrent.futures, multiprocessing, shutil, tempfile
def square(x): return x * x
with multiprocessing.Pool(2) as pool: print(pool.map(square, [1, 2]))
with concurrent.futures.ProcessPoolExecutor(2) as pool: print(list(pool.map(square, [3])))
print(multiprocessing.Value('i', 4).value)
with tempfile.NamedTemporaryFile() as file: shutil.copy2(file.name, 'copy')
"""
    (result,) = run_scripts(source)
    assert (result.feedback, result.stdout) == ("", "[1, 4]\n[9]\n4\n")


POOL = """
import multiprocessing
def add(counter):
    with counter.get_lock(): counter.value += 1
if __name__ == '__main__':
    multiprocessing.set_start_method({!r})
    with multiprocessing.Pool(1) as pool: counter = multiprocessing.Value('i', *pool.map(abs, [-4]))
    child = multiprocessing.Process(target=add, args=[counter]); child.start(); child.join()
    print(counter.value)
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing_works_in_a_fresh_interpreter(method):
    result = once("run", [sys.executable, "pool.py"], files={"pool.py": POOL.format(method)})
    assert (result.stdout, result.stderr) == ("5\n", "")


def test_a_program_may_choose_its_start_method_and_pin_itself():
    pinning = "import os; os.sched_setaffinity(os.getpid(), os.sched_getaffinity(0)); print(5)"
    assert [result.stdout for result in run_scripts(POOL.format("fork"), pinning)] == ["5\n", "5\n"]


def test_shared_memory_and_unix_sockets_are_not_taken_for_the_network():
    lock = "import multiprocessing; multiprocessing.Lock()"
    isolated = f"import os, sys; os.execv(sys.executable, [sys.executable, '-I', '-c', {lock!r}])"
    block = "from multiprocessing.shared_memory import SharedMemory; SharedMemory(create=True, size=1).unlink()"
    memory, datagram = run_scripts(isolated, "import socket; socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)")
    assert memory.feedback.endswith("`allow: {write: [/dev/shm]}` grants it.")
    assert "Unix stream sockets" in datagram.feedback
    granted = run_scripts(isolated, block, lock, settings={"allow": Allow(write=(Path("/dev/shm"),))})
    assert [result.status for result in granted] == ["ok"] * 3


def test_what_is_granted_or_missing_everywhere_is_no_denial(monkeypatch):
    monkeypatch.setenv("MY_KEY", "1")
    messages = ["No CUDA device, so using the CPU", "gaierror: unknown name", "KeyError: 'MY_KEY'"]
    assert all(map(Sandbox().denial, messages))
    assert not Sandbox(mode="none").denial(*messages)
    assert not Sandbox(SandboxSettings(allow=Allow(env=("MY_KEY",), network=True, gpu=True))).denial(*messages)
    monkeypatch.setitem(sys.modules, "made_up", ModuleType("made_up"))
    assert not Sandbox().denial("No module named 'made_up'", "No module named 'nowhere'", "KeyError: 'NOT_SET'")


def test_a_scratch_folder_that_cannot_be_filled_is_not_the_jobs_fault():
    async def main():
        async with Sandbox() as sandbox:
            with pytest.raises(DMEError, match=r"nothing was recorded.*File name too long"):
                await sandbox.python("", files={"x" * 300: ""})  # fails where a full disk would
            assert (await sandbox.python("print(1)")).stdout == "1\n"

    asyncio.run(main())


def test_no_temporary_folder_is_a_message(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(DMEError, match=r"cannot start.*gone"):
        run_scripts("")


def test_without_isolation_it_refuses_and_names_the_way_out(monkeypatch, tmp_path):
    for library in ("pyseccomp", "landlock"):
        (tmp_path / f"{library}.py").write_text("raise RuntimeError('Unable to find it')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=r"Unable to find it.*--sandbox none"):
        run_scripts("")
    monkeypatch.setattr(pool, "_LINUX", False)
    with pytest.raises(InputError, match=rf"{sys.platform}.*--sandbox none"):
        run_scripts("")
    assert run_scripts("print(1)", mode="none")[0].stdout == "1\n"


def test_a_granted_path_must_exist(tmp_path):
    with pytest.raises(InputError, match=r"allow\.read: .*typo does not exist"):
        run_scripts("", settings={"allow": Allow(read=(tmp_path / "typo",))})


@pytest.mark.parametrize(("size", "count"), [(2, 2**21), ("1.5 GiB", 3 * 2**29), ("64kb", 2**16), ("2G", 2**31)])
def test_sizes(size, count):
    assert SandboxSettings(memory=size).in_bytes("memory") == count


@pytest.mark.parametrize("size", ["lots", 0, -1, "2 XB", float("nan")])
def test_bad_sizes(size):
    with pytest.raises(ValueError, match="`memory` must be a size"):
        SandboxSettings(memory=size)


def test_feedback_does_not_repeat_a_granted_key(monkeypatch):
    monkeypatch.setenv("MY_KEY", "open-sesame")
    (result,) = run_scripts("import os; int(os.environ['MY_KEY'])", settings={"allow": Allow(env=("MY_KEY",))})
    assert result.feedback.endswith("'$MY_KEY'")


def test_a_failed_start_reaches_every_waiting_job_and_can_be_retried(tmp_path):
    async def main():
        sandbox = Sandbox(folders=[tmp_path], preload=["late"], workers=2)
        errors = await asyncio.gather(*(sandbox.python("") for _ in range(3)), return_exceptions=True)
        assert [type(error) for error in errors] == [InputError] * 3
        (tmp_path / "late.py").write_text("")
        assert (await sandbox.python("")).status == "ok"
        await sandbox.aclose()

    asyncio.run(main())


def test_the_server_has_one_thread_and_blas_works_in_its_forks():
    source = """
import os, numpy
print(numpy.linalg.matrix_rank(numpy.ones((300, 300)) @ numpy.ones((300, 300))))
print(len(os.listdir(f'/proc/{os.getppid()}/task')))
"""
    (result,) = run_scripts(source, settings={"allow": Allow(read=("/proc",)), "memory": "50MB"}, preload=["numpy"])
    assert result.stdout == "1\n1\n"


def test_a_write_grant_around_a_hidden_path_says_why_it_is_narrow(tmp_path):
    (tmp_path / "run").mkdir()
    acts = f"open('{tmp_path}/new', 'w')", f"open('{tmp_path}/run/journal', 'w')"
    results = run_scripts(*acts, settings={"allow": Allow(write=(tmp_path,))}, hidden=[tmp_path / "run"])
    assert ["grant a subfolder" in result.feedback for result in results] == [True, True]


def test_links_give_granted_paths_their_relative_names(tmp_path):
    for name in ("public/x.csv", "data/open/y.csv", "data/closed.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    allow = Allow(read=(tmp_path / "public", tmp_path / "public/x.csv", tmp_path / "data/open", Path(os.__file__)))
    links = allow.links(tmp_path) | {"closed": tmp_path / "data/closed.csv"}
    reads = [f"print(open({name!r}).read())" for name in ("public/x.csv", "data/open/y.csv", "closed")]
    results = run_scripts(*reads, settings={"allow": allow}, links=links)
    assert [result.stdout for result in results] == ["public/x.csv\n", "data/open/y.csv\n", ""]
