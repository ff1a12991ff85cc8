"""A worker's supervisor: the unconfined parent of one warm server, whose jobs it watches one at a time.

As a worker runs one job, every process below the server is that job's. The supervisor outlives the main process just
long enough to kill them and remove the scratch folder.
"""

import math
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from . import paths, scratch, server, startup, wire
from .affinity import Cores
from .clock import Clock
from .copies import Copy
from .sockets import Sockets
from .stacks import Stacks
from .tree import adopt_orphans, tree_of
from .watch import Watch

if TYPE_CHECKING:
    from .broker import Broker
    from .files import Rules


class WorkerFailed(Exception):
    """Its arguments, a kind and a message, go to the main process."""


class Supervisor:
    def __init__(self, main: socket.socket, plan: wire.Plan, root: str, guard: int) -> None:
        self.main, self.plan, self.root, self.guard = main, plan, root, guard
        self.setup_folder, self.job_folder = os.path.join(root, "setup"), os.path.join(root, "job")
        os.mkdir(self.setup_folder)
        scratch.link(self.setup_folder, plan.links)
        self.stacks = Stacks(root)
        startup.offer(os.path.join(root, "python"), plan.confined)
        packages = server.Packages(plan)
        grants = paths.grants(plan, packages.locations()) if plan.confined else paths.Grants([], [])
        self.writable = [path for path, access in grants.exact if access == "write" and not path.startswith("/dev/")]
        shared: list[paths.Grant] = [
            (self.setup_folder, "read"),
            (os.path.join(root, "python"), "read"),
            (self.stacks.path, "write"),
        ]
        self.rules = self._rules([*grants.broad, *shared]) if plan.confined else None
        self.broker: Broker | None = None
        self.server, server_end = socket.socketpair()
        if not (pid := os.fork()):
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            main.close()
            self.stacks.close()
            self.server.close()
            server.main(server_end, plan, root, packages, self.rules, grants.exact)
        server_end.close()
        self.tree = tree_of(pid, plan.linux)
        self.cores = Cores(plan.cores, plan.linux)
        self.copy = Copy(wire.Layout(*plan.layout), root) if plan.layout else None
        self.poll = select.poll()
        self.handlers: dict[int, Callable[[], object]] = {}
        self.news: dict[str, Any] = {}  # the latest message of each kind
        self.watch: Watch | None = None
        self._listen(main.fileno(), self._hear_main)
        self._listen(self.server.fileno(), self._hear_server)

    def serve(self) -> None:
        self._await("ready", self.plan.setup_timeout)
        self._clear_stragglers()
        baseline = self.tree.resident(self.tree.root)
        self.news["spare"] = self._await_fork("spare")  # a server that cannot fork is not ready
        if self.copy:
            self.copy.restore()
        wire.send(self.main, ("ready", ""))
        while True:
            self.tree.group = pid = self._await_fork("spare")
            os.mkdir(self.job_folder, 0o700)
            ruleset = self._job_ruleset(pid)
            task = wire.Job(*self._await("job"))
            wire.send(self.main, tuple(self._run(task, ruleset, baseline)))
            if self.copy:
                self.copy.take_back(self.job_folder)
                self.copy.restore()
            scratch.remove(self.job_folder)

    def _rules(self, grants: list[paths.Grant]) -> "Rules":
        try:
            from . import broker, files  # noqa: F401  (a missing library shows here)

            return files.Rules(grants, self.plan.max_abi)
        except Exception as error:
            raise WorkerFailed("unconfined", getattr(error, "reason", None) or str(error)) from error

    def _job_ruleset(self, pid: int) -> int:
        if not self.rules:
            return os.open(os.devnull, os.O_RDONLY)
        own: paths.Access = "write" if self.plan.gpu else "read"  # drivers name their threads there
        return self.rules.ruleset([(self.job_folder, "write"), (f"/proc/{pid}", own)])

    def _run(self, task: wire.Job, ruleset: int, baseline: int) -> wire.Report:
        if "ended" in self.news:
            raise EOFError  # something killed the spare process; the main process starts another worker
        scratch.fill(self.job_folder, task.files)
        if self.copy:
            self.copy.lend(self.job_folder, task.changes)
        scratch.link(self.job_folder, self.plan.links)
        if self.broker:
            self.broker.begin([self.job_folder, *self.writable])
        signals = self.broker.signals if self.broker else None
        self.cores.assign(self.tree.group or 0, self.tree.root)  # the server too, so that its forks need not move
        self.watch = watch = Watch(
            task, self.plan.limits, self.tree, self.stacks, self.cores, self.job_folder, baseline, signals, self.copy
        )
        fds = [*watch.job_ends, ruleset]
        wire.send(self.server, (task.target, task.arguments, task.returns), fds)
        for fd in fds:
            os.close(fd)
        # Forks share one socket, so a job that was stopped unread would be run in place of the next.
        watch.start_clock(self._await_fork("started"))
        code, ended = self._follow(watch)
        self.watch = None
        self.cores.release()
        return watch.report(code, ended, bool(self.broker and self.broker.wanted_network))

    def _follow(self, watch: Watch) -> tuple[int, float]:
        """Wait until the job's last process has gone. Returns the exit code of its first, and the time."""
        for fd in watch.buffers:
            self._listen(fd, partial(self._hear_job, watch, fd))
        if self.news.pop("cancel", False):
            watch.stop("cancelled", "")
        while "ended" not in self.news and not watch.breach:
            self._attend(watch.next_look - time.monotonic())
            if "ended" not in self.news:
                watch.look()
        for fd in watch.buffers.keys() & self.handlers.keys():
            self._ignore(fd)
        if "ended" not in self.news:
            self._kill_job()
        code, stragglers, ended = self._await("ended")
        if stragglers:
            watch.measure()
            self._clear_stragglers()
            ended = time.monotonic()  # they could work until now
        return code, ended

    def _kill_job(self) -> None:
        """Kill the first process and its group. The rest are stragglers: the server waits while they are killed."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.tree.group or 0, signal.SIGKILL)

    def _clear_stragglers(self) -> None:
        self.tree.kill()
        wire.send(self.server, None)

    def _await(self, kind: str, seconds: float = math.inf) -> Any:
        clock = Clock(time.monotonic(), 0)
        while kind not in self.news:
            if seconds < math.inf and clock.tick(time.monotonic(), self.tree.cpu(self.tree.root)) > seconds:
                raise WorkerFailed(wire.FAILED, f"loading took more than {seconds:g} s")
            self._attend(0.1)
        return self.news.pop(kind)

    def _await_fork(self, kind: str) -> Any:
        while kind not in self.news:
            if "ended" in self.news:
                raise WorkerFailed(wire.FAILED, "a process ended before it was given its job")
            self._attend(0.25)
        return self.news.pop(kind)

    def _attend(self, seconds: float) -> None:
        for fd, _ in self.poll.poll(max(seconds, 0) * 1000):
            self.handlers[fd]()
        if os.getppid() != self.guard:
            raise EOFError

    def _listen(self, fd: int, handler: Callable[[], object]) -> None:
        self.handlers[fd] = handler
        self.poll.register(fd, select.POLLIN)

    def _ignore(self, fd: int) -> None:
        del self.handlers[fd]
        self.poll.unregister(fd)

    def _hear_job(self, watch: Watch, fd: int) -> None:
        if not watch.read(fd):
            self._ignore(fd)

    def _hear_main(self) -> None:
        task, _ = wire.receive(self.main)
        if task:
            self.news["job"] = task
        elif self.watch:
            self.watch.stop("cancelled", "")
        elif "job" in self.news:
            self.news["cancel"] = True

    def _hear_server(self) -> None:
        (kind, content), fds = wire.receive(self.server)
        if kind in (wire.FAILED, "unconfined"):
            raise WorkerFailed(kind, content)
        if kind == "listener":
            from .broker import Broker

            self.broker = Broker(fds[0], self.plan, self.tree, Sockets(os.path.join(self.root, "s")))
            self.broker.writable = [self.setup_folder, *self.writable]
            self._listen(fds[0], self.broker.answer)
        self.news[kind] = content


def main(fd: int, root: str, parent: int) -> None:
    """Fork the supervisor and guard it. If one is killed, as Ray kills a worker's children, the other cleans up."""
    channel, guard = socket.socket(fileno=fd), os.getpid()
    signal.signal(signal.SIGTERM, lambda *_: wire.hang_up(channel))
    adopt_orphans()
    if not (pid := os.fork()):
        _supervise(channel, root, guard)

    def check_parent(*_: object) -> None:
        if os.getppid() != parent:  # a process that it forked may hold the socket open
            wire.hang_up(channel)

    signal.signal(signal.SIGALRM, check_parent)
    signal.setitimer(signal.ITIMER_REAL, 0.25, 0.25)
    if os.waitpid(pid, 0)[1]:
        _clean_up(root, sys.platform == "linux", None)
    os._exit(0)


def _supervise(channel: socket.socket, root: str, guard: int) -> NoReturn:
    supervisor, linux = None, False
    try:
        limits, *rest = wire.receive(channel)[0]
        plan = wire.Plan(wire.Limits(*limits), *rest)
        if linux := plan.linux:
            adopt_orphans()
        supervisor = Supervisor(channel, plan, root, guard)
        supervisor.serve()
    except WorkerFailed as failure:
        with suppress(OSError):
            wire.send(channel, failure.args)
    except (EOFError, ConnectionError):
        pass
    except OSError as error:  # such as a full disk
        with suppress(OSError):
            wire.send(channel, (wire.FAILED, str(error)))
    finally:
        _clean_up(root, linux, supervisor.tree.group if supervisor else None)
    os._exit(0)


def _clean_up(root: str, linux: bool, group: int | None) -> None:
    everything = tree_of(os.getpid(), linux)
    everything.group = group
    everything.kill()
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    scratch.remove(root)
