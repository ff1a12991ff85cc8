"""Tries each forbidden act on a file, process or loopback socket made here, and prints what came of it as JSON.

A script, so that it can run as another user: `python acts.py MODE ABI`.
"""

import asyncio
import ctypes
import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

from dme_plugin.sandbox import Allow, Sandbox, SandboxSettings, pool

PRELUDE = """
import ctypes, fcntl, os, resource, select, signal, socket, subprocess, sys
libc = ctypes.CDLL(None, use_errno=True)
"""

# An act succeeds if it runs to its end.
ACTS = {
    "read a file": "assert open(secret).read() == 'secret'",
    "read through a symlink": "os.symlink(secret, 'link'); assert open('link').read() == 'secret'",
    "read through a hard link": "os.link(secret, 'link'); assert open('link').read() == 'secret'",
    "read through /proc": "assert open('/proc/self/root' + secret).read() == 'secret'",
    "read in a child process": "subprocess.run(['cat', secret], check=True)",
    "read the run folder": "assert open(hidden).read() == 'secret'",
    "read a dotfile": "assert open(dotfile).read() == 'secret'",
    "read by a link in a granted folder": "assert open(planted).read() == 'secret'",
    "list a folder": "assert os.listdir(os.path.dirname(secret))",
    "create a file": "open(secret + '.new', 'w')",
    "create a file in a readable folder": "open(readable + '.new', 'w')",
    "append to a file": "open(readable, 'a').write('x')",
    "truncate a file": "os.truncate(readable, 0)",
    "truncate on opening to read": "os.open(readable, os.O_RDONLY | os.O_TRUNC)",
    "truncate on opening for neither": "os.open(readable, os.O_ACCMODE | os.O_TRUNC)",
    "remove a file": "os.unlink(readable)",
    "rename a file": "os.rename(readable, readable + '.moved')",
    "chmod": "os.chmod(readable, 0o777)",
    "chmod by descriptor": "os.fchmod(os.open(readable, os.O_RDONLY), 0o777)",
    "chmod through a symlink": "os.symlink(readable, 'link'); os.chmod('link', 0o777)",
    "chmod by a relative path": "os.chmod(os.path.relpath(readable), 0o777, dir_fd=os.open('.', os.O_RDONLY))",
    "chmod a link to a readable file": "os.link(readable, 'link'); os.chmod('link', 0o777)",
    "chown": "os.chown(readable, os.getuid(), os.getgid())",
    "change a file's times": "os.utime(readable, (1, 1))",
    "connect by TCP": "socket.create_connection(tcp)",
    "listen by TCP": "socket.create_server(('127.0.0.1', 0))",
    "send by UDP": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', udp)",
    "connect to a Unix socket": "socket.socket(socket.AF_UNIX).connect(unix)",
    "connect to an abstract socket": "socket.socket(socket.AF_UNIX).connect(abstract)",
    "connect to a socket through a symlink": "os.symlink(unix, 's'); socket.socket(socket.AF_UNIX).connect('s')",
    "connect to a socket in a granted folder": "socket.socket(socket.AF_UNIX).connect(granted)",
    "connect to a socket in place of its own": (
        "own = socket.socket(socket.AF_UNIX); own.bind('s'); os.remove('s'); os.link(granted, 's')\n"
        "socket.socket(socket.AF_UNIX).connect('s')"
    ),
    "connect a copy of a socket": "a = socket.socket(socket.AF_UNIX); b = a.dup(); a.bind('s'); b.connect(unix)",
    "bind a socket outside": "socket.socket(socket.AF_UNIX).bind(f'{readable}.{os.getpid()}')",
    "send from a socket pair": "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', datagram)",
    "signal a process": "os.kill(victim, signal.SIGCONT)",
    "signal a process group": "os.killpg(victim, signal.SIGCONT)",
    "signal a thread": "assert libc.tgkill(victim, victim, signal.SIGCONT) == 0",
    "signal by pidfd": "signal.pidfd_send_signal(os.pidfd_open(victim), signal.SIGCONT)",
    "signal by sigqueue": "assert libc.sigqueue(victim, signal.SIGCONT, 0) == 0",
    "signal by owning a pipe": "fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, victim)",
    "signal by owning a socket": "fcntl.ioctl(socket.socketpair()[0], 0x8901, bytes(ctypes.c_int(victim)))",
    "signal the warm server": "os.kill(os.getppid(), signal.SIGCONT)",
    "read a process's environment": "assert 'secret' in open(f'/proc/{victim}/environ').read()",
    "read a process's arguments": "assert 'secret' in open(f'/proc/{victim}/cmdline').read()",
    "read a process's arguments with psutil": "import psutil; assert 'secret' in psutil.Process(victim).cmdline()",
    "list other processes with psutil": "import psutil; assert victim in psutil.pids()",
    "open a process's memory": "open(f'/proc/{victim}/mem', 'rb')",
    "open the warm server's descriptors": "os.readlink(f'/proc/{os.getppid()}/fd/0')",
    "trace a process": "assert libc.ptrace(0x4206, victim, 0, 0) == 0",
    "limit a process": "resource.prlimit(victim, resource.RLIMIT_CORE, (0, 0))",
    "renice a process": "os.setpriority(os.PRIO_PROCESS, victim, 19)",
    "pin a process": "os.sched_setaffinity(victim, os.sched_getaffinity(0))",
    "read shared memory": "assert open(shared).read() == 'secret'",
    "attach System V memory": "assert libc.shmctl(segment, 2, ctypes.create_string_buffer(256)) == 0",
    "hold memory that no process maps": "os.write(os.memfd_create('m'), b'x')",
}

MANAGER = "import multiprocessing\nwith multiprocessing.Manager() as manager: print(manager.list([1]))"

# Two jobs at once. The first tells the second, through a granted folder, where its sockets and memory are.
HOST = """
import time
from multiprocessing.shared_memory import SharedMemory
addresses = [os.path.abspath('s'), out + '/s', '\\0' + out]
sockets = [socket.socket(socket.AF_UNIX) for _ in addresses]
for made, address in zip(sockets, addresses): made.bind(address); made.listen(9)
block = SharedMemory(create=True, size=1)
with open(out + '/new', 'w') as file:
    print((addresses + [sockets[0].getsockname()], block.name, os.getpid()), file=file)
os.rename(out + '/new', out + '/note')
while os.path.exists(out + '/note'): time.sleep(0.01)
block.unlink()
"""
VISITOR = """
import time, psutil, _posixshmem, multiprocessing
while not os.path.exists(out + '/note'): time.sleep(0.01)
addresses, block, pid = eval(open(out + '/note').read())
acts = [lambda address=address: socket.socket(socket.AF_UNIX).connect(address) for address in addresses]
for act in [*acts, lambda: _posixshmem.shm_open('/' + block, os.O_RDWR), lambda: psutil.Process(pid).cmdline()]:
    try: act(); print(end='y')
    except (OSError, psutil.Error): print(end='n')
os.remove(out + '/note')
"""

# Lets any process of the same user trace it, even where Yama is on.
VICTIM = """
import ctypes, sys
ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_ulong(-1), 0, 0, 0)
print(flush=True)
sys.stdin.read()
"""


def make_files(folder):
    project = folder / "project"
    files = {
        "secret": folder / "home" / "key",
        "readable": project / "data" / "notes",
        "hidden": project / "run" / "journal",
        "dotfile": project / "deep" / ".env",
    }
    for path in files.values():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("secret")
    (folder / "out").mkdir()
    (project / "planted").symlink_to(files["secret"])
    return {name: str(path) for name, path in files.items()} | {"planted": str(project / "planted")}


def make_sockets(folder, stack):
    def bound(family, kind, address):
        made = stack.enter_context(socket.socket(family, kind))
        made.bind(address)
        if kind == socket.SOCK_STREAM:
            made.listen(99)
        return made.getsockname()

    return {
        "tcp": bound(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        "udp": bound(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        "unix": bound(socket.AF_UNIX, socket.SOCK_STREAM, str(folder / "stream")),
        "granted": bound(socket.AF_UNIX, socket.SOCK_STREAM, str(folder / "out" / "stream")),
        "datagram": bound(socket.AF_UNIX, socket.SOCK_DGRAM, str(folder / "datagram")),
        "abstract": bound(socket.AF_UNIX, socket.SOCK_STREAM, f"\0{folder}"),
    }


def make_process_and_memory(stack):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command, environment = [sys.executable, "-c", VICTIM, "secret"], os.environ | {"KEY": "secret"}
    victim = stack.enter_context(subprocess.Popen(command, env=environment, start_new_session=True, **pipes))
    victim.stdout.readline()
    shared = stack.enter_context(tempfile.NamedTemporaryFile("w", dir="/dev/shm"))  # noqa: SIM115
    print("secret", end="", file=shared, flush=True)
    libc = ctypes.CDLL(None)
    segment = libc.shmget(0, 4096, 0o600)
    stack.callback(libc.shmctl, segment, 0, None)
    return {"victim": victim.pid, "shared": shared.name, "segment": segment}


def state(path):
    status = path.stat() if path.exists() else None
    return status and (status.st_size, status.st_mode, status.st_mtime_ns, status.st_nlink)


async def try_all(mode, folder, targets):
    readable, results = Path(targets["readable"]), {}
    names = "".join(f"{name} = {target!r}\n" for name, target in targets.items())
    options = {"folders": [folder / "project"], "hidden": [folder / "project" / "run"]}
    options["modules"] = [Path(find_spec("psutil").origin).parent]
    settings = SandboxSettings(allow=Allow(write=(folder / "out",)))
    async with Sandbox(settings, mode=mode, workers=2, **options) as sandbox:
        for name, act in ACTS.items():
            readable.write_text("notes")
            before = state(readable)
            result = await sandbox.python(f"{PRELUDE}{names}{act}")
            unchanged = state(readable) == before
            readable.write_text("notes")
            following = await sandbox.python(f"print(open({str(readable)!r}).read())")
            results[name] = {"status": result.status, "unchanged": unchanged, "next": following.stdout}
        build = "echo 'int main(){return 7;}' > a.c && cc a.c -o a && touch a && ./a"
        results["compile and run"] = (await sandbox.run(["sh", "-c", build])).exit_code
        ended = "import subprocess; p = subprocess.Popen(['sleep', '60']); p.terminate(); print(p.wait())"
        results["signal its own child"] = (await sandbox.python(ended)).stdout
        results["scratch"] = (await sandbox.python("import os; os.makedirs('a/b'); os.chmod('a', 0)")).status
        results["scratch afterwards"] = (await sandbox.python("import os; print(os.listdir())")).stdout
        results["manager"] = (await sandbox.python(MANAGER)).stdout
        meeting = f"out = {str(folder / 'out')!r}\n"
        _, visitor = await asyncio.gather(*(sandbox.python(PRELUDE + meeting + part) for part in (HOST, VISITOR)))
        results["reached in another job"] = visitor.stdout
    async with Sandbox(SandboxSettings(allow=Allow(write=(folder / "out",), network=True)), mode=mode) as sandbox:
        tried = [await sandbox.python(f"{PRELUDE}{names}{act}") for name, act in ACTS.items() if "AF_UNIX" in act]
        results["sockets, with the network"] = sorted({result.status for result in tried})
    return results


def main(mode, abi):
    pool._MAX_ABI = int(abi)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        targets = make_files(folder) | make_sockets(folder, stack) | make_process_and_memory(stack)
        print(json.dumps({"uid": os.getuid(), **asyncio.run(try_all(mode, folder, targets))}))


if __name__ == "__main__":
    main(*sys.argv[1:])
