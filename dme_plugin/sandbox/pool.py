"""The sandbox as its users see it: a pool of workers that run jobs."""

import asyncio
import marshal
import os
import sys
from collections.abc import Coroutine, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

from ..errors import DMEError, InputError
from ..seams.evaluator import SandboxMode
from ..trees.tree import Tree
from . import toolchains, wire
from .feedback import NETWORK_HINT, denial, hint
from .machine import explained
from .paths import within
from .plain import from_plain
from .redaction import redact
from .settings import THREAD_VARIABLES, SandboxSettings, cores
from .worker import Worker, refusal

_GPU_VARIABLES = (
    "CUDA_VISIBLE_DEVICES",
    "CUDA_DEVICE_ORDER",
    "CUDA_HOME",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
)
_LINUX = sys.platform == "linux"
_MAX_ABI = 5  # the newest Landlock ABI whose rights are used
_LOST = wire.Report("crash", "The process that ran it was killed.", doubtful=True)
_KILLED = "another program killed the sandbox's processes: see what limits this machine's jobs or memory"
_PAUSE = 0.5  # seconds before a second attempt, in which a job that is filling the disk is stopped


@dataclass(frozen=True)
class Result:
    """How a job ended."""

    status: str  # ok, error, invalid, exit, crash, timeout, memory, process_limit or output_limit
    feedback: str  # why it failed, with the `allow:` setting that might help
    data: bytes  # what `call` returned, still encoded
    stdout: str
    stderr: str
    exit_code: int | None  # negative for a signal
    files: dict[str, bytes]  # those of `collect` that exist
    seconds: float  # measured outside the job, without any time for which it was suspended
    changes: dict[str, bytes | None] = field(default_factory=dict)  # to the tree, if they were collected

    def value(self) -> Any:
        """What `call` returned. Raises `NotPlain` if the job forged something else."""
        return from_plain(self.data)


class JobOptions(TypedDict, total=False):
    stdin: str | bytes
    files: Mapping[str, str | bytes]  # put in the scratch folder, which is the working directory
    collect: Iterable[str]  # taken back from it
    timeout: float
    patch: str  # applied to the copy of the tree
    collect_changes: bool  # take back how the files that may change then differ from the tree's


class Sandbox:
    """Runs up to `workers` jobs at once, each in a fresh fork of a confined server. A failed job is a `Result`.

    The server imports `preload` and then calls `setup`: a function's "module:name", followed by its arguments.
    `folders` are importable and readable, except for their dotfiles; `modules` are single files or packages to import
    without their folder. Nothing in `hidden` is readable. `links` are names in each scratch folder for paths outside
    it; they grant nothing. A fault of the machine is no `Result`: the job is tried again, and then raises `InputError`.
    With a `tree`, each job works in a private copy of it, inside the scratch folder.
    """

    def __init__(
        self,
        settings: SandboxSettings | None = None,
        *,
        mode: SandboxMode = "auto",
        workers: int = 1,
        hidden: Iterable[Path] = (),
        folders: Iterable[Path] = (),
        modules: Iterable[Path] = (),
        links: Mapping[str, Path] | None = None,
        preload: Iterable[str] = (),
        setup: Sequence[Any] = (),
        tree: Tree | None = None,
    ) -> None:
        self.settings = settings = settings or SandboxSettings()
        self._capacity, self._tree = workers, tree
        self._threads = max(1, cores() // workers)
        sizes = {name: settings.in_bytes(name) for name in ("memory", "file_size", "output", "result_size")}
        share = self._environment()["PYTHON_CPU_COUNT"]  # a cluster may grant its own figure
        self._plan = wire.Plan(
            limits=wire.Limits(processes=settings.processes, **sizes),
            confined=mode != "none",
            read=_absolute(settings.allow.read),
            write=_absolute(settings.allow.write),
            folders=_absolute(folders),
            modules=_absolute(modules),
            toolchains=toolchains.paths(),
            hidden=_absolute(hidden),
            links={os.path.normpath(_relative(name)): _absolute([path])[0] for name, path in (links or {}).items()},
            network=settings.allow.network,
            gpu=settings.allow.gpu,
            variables=["HOME", "TMPDIR", *self._environment()],
            preload=list(preload),
            setup=tuple(setup),
            setup_timeout=max(120.0, settings.timeout),
            cores=int(share) if share.isdigit() and int(share) else self._threads,
            linux=_LINUX,
            max_abi=_MAX_ABI,
            layout=(str(tree.folder), tree.files, tree.links, tree.folders, tree.covered.pattern) if tree else (),
        )
        self._workers: set[Worker] = set()
        self._idle: asyncio.Queue[Worker | Exception] = asyncio.Queue()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._jobs = 0  # running or waiting
        self._closed = False

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def start(self) -> None:
        """Start one server, or raise `InputError`. The others start when jobs have to wait."""
        self._closed = False
        if self._begin():
            try:
                await self._start_worker(self._new_worker())
            finally:
                self._grow()  # for jobs that came meanwhile

    async def call(self, target: str, *arguments: Any, **options: Unpack[JobOptions]) -> Result:
        """Call the function "module:name" of a preloaded package. Its arguments are built-in types."""
        return await self._submit(target, arguments, True, options)

    async def python(self, source: str, **options: Unpack[JobOptions]) -> Result:
        """Run a Python script."""
        return await self._submit("dme_plugin.sandbox.source:run_script", (source,), False, options)

    async def run(self, argv: Sequence[str | Path], **options: Unpack[JobOptions]) -> Result:
        """Run a command, without a shell."""
        return await self._submit("dme_plugin.sandbox.source:run_command", (list(map(str, argv)),), False, options)

    def denial(self, *messages: str) -> str:
        """For errors that the job caught: the setting that the first denial among them calls for, or else nothing."""
        return self.redact(next(filter(None, (denial(message, self._plan) for message in messages)), ""))

    def redact(self, text: str) -> str:
        """For text that is recorded or goes to a model: granted variables may be keys."""
        return redact(text, {name: os.environ.get(name, "") for name in self.settings.allow.env})

    async def aclose(self) -> None:
        self._closed = True
        self._idle.put_nowait(DMEError("the sandbox is closed"))
        await asyncio.gather(*map(self._drop, list(self._workers)))
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _begin(self) -> bool:
        """If nothing is under way, check the set-up, forget any earlier failure and return True."""
        if self._workers or self._jobs:
            return False
        if self._plan.confined and not self._plan.linux:
            raise refusal(f"it is {sys.platform}")
        for key, granted in (("read", self._plan.read), ("write", self._plan.write)):
            for path in granted:
                if not os.path.exists(path):
                    raise InputError(f"allow.{key}: {path} does not exist")
        self._idle = asyncio.Queue()
        return True

    async def _submit(self, target: str, arguments: tuple[Any, ...], returns: bool, options: JobOptions) -> Result:
        files = {_relative(name): _encoded(content) for name, content in options.get("files", {}).items()}
        timeout = float(options.get("timeout", self.settings.timeout))
        stdin, collect = _encoded(options.get("stdin", b"")), list(map(_relative, options.get("collect", ())))
        texts = self._tree.changes(options.get("patch", "")) if self._tree else {}
        changes = {name: None if text is None else text.encode() for name, text in texts.items()}
        taken = options.get("collect_changes", False)
        job = wire.Job(target, marshal.dumps(arguments), returns, timeout, stdin, files, collect, changes, taken)
        self._begin()
        self._jobs += 1
        try:
            report = await self._attempt(job)
            if self._fault(report) or report.doubtful:
                await asyncio.sleep(0 if report is _LOST else _PAUSE)
                first, report = report, await self._attempt(job)
                if report is _LOST and first is not _LOST:  # the same shortage may have ended the idle worker
                    report = await self._attempt(job)
        finally:
            self._jobs -= 1
        if fault := self._fault(report):
            raise InputError(f"the sandbox cannot run code, and nothing was recorded against it: {fault}")
        return self._result(report)

    def _fault(self, report: wire.Report) -> str:
        if report is _LOST and self._plan.confined:  # the job cannot have done it
            return _KILLED
        return explained(report.reason) if report.status == wire.FAILED else report.fault

    async def _attempt(self, job: wire.Job) -> wire.Report:
        worker = await self._acquire()
        worker.send(tuple(job))
        finished = self._spawn(self._finish(worker))
        try:
            return await asyncio.shield(finished)
        except asyncio.CancelledError:
            if not finished.done():
                worker.send(None)
                await asyncio.wait([finished], timeout=0.7)
            raise

    async def _acquire(self) -> Worker:
        if self._closed:
            raise DMEError("the sandbox is closed")
        self._grow()
        worker = await self._idle.get()
        if isinstance(worker, Exception) or self._closed:
            self._idle.put_nowait(worker)  # for the other jobs that wait
            raise worker if isinstance(worker, Exception) else DMEError("the sandbox is closed")
        return worker

    async def _finish(self, worker: Worker) -> wire.Report:
        try:
            report = wire.Report(*await worker.receive())
        except (EOFError, ConnectionError):
            report = _LOST
        if report is _LOST or report.status == wire.FAILED:
            await self._drop(worker)
            self._grow()
        else:
            self._idle.put_nowait(worker)
        return report

    def _grow(self) -> None:
        if not self._closed and len(self._workers) < min(self._jobs, self._capacity):
            self._spawn(self._start_for_waiters(self._new_worker()))

    def _new_worker(self) -> Worker:
        self._workers.add(worker := Worker(self._environment()))
        return worker

    async def _start_worker(self, worker: Worker) -> None:
        try:
            if self._closed:  # before this task's first turn
                raise DMEError("the sandbox is closed")
            await worker.start(self._plan)
        except BaseException:
            await self._drop(worker)
            raise
        self._idle.put_nowait(worker)

    async def _start_for_waiters(self, worker: Worker) -> None:
        try:
            await self._start_worker(worker)
        except Exception as error:
            if self._workers:  # the jobs can go on with the workers that work
                self._capacity = len(self._workers)
            else:
                self._idle.put_nowait(error)

    async def _drop(self, worker: Worker) -> None:
        try:
            await worker.aclose()
        finally:
            self._workers.discard(worker)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[wire.Report]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def _environment(self) -> dict[str, str]:
        granted = ("LD_LIBRARY_PATH", *self.settings.allow.env, *_GPU_VARIABLES * self.settings.allow.gpu)
        return {
            "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", os.defpath)]),
            "LANG": "C.UTF-8",
            "PYTHONUTF8": "1",
            "PYTHONUNBUFFERED": "1",  # also for C extensions, so that what they printed survives a kill
            "PYTHONHASHSEED": "0",  # so that a set's order, and so a score, is the same in every worker
            **toolchains.variables(),
            **dict.fromkeys(THREAD_VARIABLES, str(self._threads)),
            **{name: os.environ[name] for name in granted if name in os.environ},
        }

    def _feedback(self, report: wire.Report) -> str:
        lines = [report.reason]
        if report.status != "ok":
            lines.append(advice := hint(report.reason, self._plan) or NETWORK_HINT * report.wanted_network)
            if "write: [PATH]" in advice and any(within(path, self._plan.write) for path in self._plan.hidden):
                lines.append("No file can be created directly in a folder that holds a hidden one: grant a subfolder.")
        return self.redact("\n".join(filter(None, lines)))

    def _result(self, report: wire.Report) -> Result:
        feedback = self._feedback(report)
        stdout, stderr = report.stdout.decode(errors="replace"), report.stderr.decode(errors="replace")
        left = report.files or {}, report.seconds, report.changes or {}
        return Result(report.status, feedback, report.data, stdout, stderr, report.exit_code, *left)


def _absolute(paths: Iterable[Path]) -> list[str]:
    return [os.path.abspath(os.path.expanduser(path)) for path in paths]


def _relative(name: str) -> str:
    if not name or name.startswith("/") or ".." in name.split("/"):
        raise InputError(f"'{name}' must be a path inside the scratch folder")
    return name


def _encoded(content: str | bytes) -> bytes:
    return content.encode(errors="replace") if isinstance(content, str) else content
