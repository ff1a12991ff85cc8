"""Evaluates on an existing Ray cluster, one task for each candidate."""

import asyncio
import os
import socket
import threading
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from ..errors import DMEError, InputError, require
from ..seams.evaluator import Evaluator, Executor, Outcome
from ..seams.settings import Count, NonNegative, Positive, Settings
from . import node
from .shipping import Manifest

_RERUNS = 8
_CANCEL_SECONDS = 3.0


class RaySettings(Settings, frozen=True):
    address: str | None = None
    cpus: Positive = 1.0  # for each candidate
    gpus: NonNegative = 0.0
    max_tasks: Count | None = None
    ship: tuple[Path, ...] = ()  # beyond the evaluator's own files

    def __post_init__(self) -> None:
        if any(amount > 1 and amount % 1 for amount in (self.cpus, self.gpus)):
            raise ValueError("`cpus` and `gpus` must be whole numbers, or below 1")


class _Connection:
    """Ray allows a process one connection, so runs share it and the last to finish closes it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users: set[object] = set()
        self._address: str | None = None  # None if the caller's own code connected
        self._made: dict[str, Any] = {}

    def join(self, user: object, address: str | None) -> None:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        import ray

        with self._lock:
            if not ray.is_initialized():
                self._address = _reachable(address or os.environ.get("RAY_ADDRESS"))
                try:
                    ray.init(self._address, log_to_driver=False, logging_level="error")
                except Exception as error:  # a wrong token, version or address; Ray has no one class for them
                    raise InputError(f"executor.address: cannot join the Ray cluster: {error}") from error
            elif address and self._address not in (None, address):
                raise InputError(f"executor.address: this process already uses the cluster at {self._address}")
            self._users.add(user)

    def once(self, key: str, make: Callable[[], Any]) -> Any:
        """A study's runs of one problem share its upload and its checks."""
        with self._lock:
            if key not in self._made:
                self._made[key] = make()
            return self._made[key]

    def leave(self, user: object) -> None:
        with self._lock:
            self._users.discard(user)
            if self._users:
                return
            self._made.clear()
            if self._address:
                import ray

                self._address = None
                ray.shutdown()  # which ends our workers, and their sandboxes with them


_connection = _Connection()


def _reachable(address: str | None) -> str:
    """Ray would start a cluster if given no address, and retry a wrong one for minutes."""
    if address == "auto":
        return address
    try:
        parts = urlsplit(f"//{address}")
        if not parts.hostname or not parts.port:
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), timeout=5).close()
    except ValueError:
        raise InputError(
            "executor.address: give a running Ray cluster's HOST:PORT, or `auto` on one of its nodes, with "
            f"`--set address=...` or RAY_ADDRESS{f', not {address!r}' if address else ''}"
        ) from None
    except OSError as error:
        raise InputError(f"executor.address: no Ray cluster answers at {address}: {error}") from error
    return str(address)


@dataclass
class _Upload:
    reference: Any


class RayExecutor(Executor):
    """A task holds resources only while it evaluates, so any number of runs can share a cluster."""

    settings: RaySettings

    def __init__(self, settings: RaySettings, evaluator: Evaluator) -> None:
        require("ray", extra="ray")
        super().__init__(settings, evaluator)
        allow = getattr(evaluator.settings, "allow", None)
        if settings.gpus and allow and not allow.gpu:
            raise InputError("executor.gpus: the sandbox would hide them; add `allow: {gpu: true}` to the evaluator")
        self._capacity = settings.max_tasks or 1
        self._slots = asyncio.Semaphore(settings.max_tasks or 2**30)
        self._joining: asyncio.Future[list[Any]] | None = None
        self._submit: Callable[[str, Any], Any] | None = None
        self._starts: WeakValueDictionary[bytes, _Upload] = WeakValueDictionary()  # while a call needs them
        self._digests: dict[Path, str] = {}  # each file as it was first seen, here or on a node

    @property
    def capacity(self) -> int:
        return self._capacity

    async def start(self) -> None:
        self._joining = asyncio.ensure_future(asyncio.to_thread(self._join))
        for check in await asyncio.shield(self._joining):
            self._result(await _answer(check))

    async def evaluate(self, text: str) -> Outcome:
        return await self.evaluate_from(text, None)

    async def evaluate_from(self, text: str, start: bytes | None) -> Outcome:
        """Siblings share one copy of their start in the object store, which a node fetches once."""
        import ray

        async with self._slots:
            assert self._submit
            upload = None
            if start is not None:
                upload = self._starts[start] = self._starts.get(start) or _Upload(ray.put(start))
            reference = self._submit(text, upload and upload.reference)
            try:
                outcome: Outcome = self._result(await _answer(reference))
            except asyncio.CancelledError:
                await _cancel(reference)
                raise
        return outcome

    def _result(self, answer: node.Answer) -> Any:
        if isinstance(answer.result, DMEError):
            raise answer.result
        for path, digest in answer.files.items():
            if self._digests.setdefault(path, digest) != digest:
                raise InputError(
                    f"on node {answer.host}: {path} is not as it was when the run began, so its scores would not be "
                    "comparable. Restore it, then `dme resume`"
                )
        return answer.result

    async def aclose(self) -> None:
        if self._joining:
            await asyncio.gather(self._joining, return_exceptions=True)
            self._joining = self._submit = None
            await asyncio.to_thread(_connection.leave, self)

    def _join(self) -> list[Any]:
        """Returns tasks that check the set-up, one on each node that can take a candidate."""
        settings = self.settings
        manifest = Manifest.pack(self.evaluator, settings.ship)
        self._digests = dict(manifest.digests)
        _connection.join(self, settings.address)
        import ray

        room = {each["NodeID"]: self._room(each["Resources"]) for each in ray.nodes() if each["Alive"]}
        if not any(room.values()):
            raise InputError(f"executor: no node of the cluster has {settings.cpus:g} CPUs and {settings.gpus:g} GPUs")
        self._capacity = settings.max_tasks or sum(room.values())
        files = _connection.once(manifest.files_key, lambda: ray.put(manifest.read()))
        setup = node.Setup(uuid.uuid4().hex, ray.put(manifest), files, settings.cpus)
        task = ray.remote(max_retries=_RERUNS)(node.evaluate)
        spread = task.options(num_cpus=settings.cpus, num_gpus=settings.gpus, scheduling_strategy="SPREAD")
        self._submit = partial(spread.remote, setup)
        set_up = repr((manifest.plugin, manifest.settings, manifest.context.sandbox, manifest.files_key))
        return [_connection.once(set_up + at, partial(_check, task, setup, at)) for at in room if room[at]]

    def _room(self, resources: Mapping[str, float]) -> int:
        wanted = {"CPU": self.settings.cpus, "GPU": self.settings.gpus}
        return min(int(resources.get(name, 0) / amount) for name, amount in wanted.items() if amount)


def _check(task: Any, setup: node.Setup, node_id: str) -> Any:
    """It asks for no resources, so it does not wait behind other runs' work."""
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    place = NodeAffinitySchedulingStrategy(node_id, soft=True)
    return task.options(num_cpus=0, scheduling_strategy=place).remote(setup, None)


async def _cancel(reference: Any) -> None:
    """A worker misses the request while it loads its first task, or if an evaluator blocks. Then it is killed."""
    import ray
    from ray.exceptions import RayError

    ray.cancel(reference)
    try:
        with suppress(RayError, TimeoutError):
            await asyncio.wait_for(reference, _CANCEL_SECONDS)
    finally:
        ray.cancel(reference, force=True)  # which does nothing to a task that has ended


async def _answer(reference: Any) -> node.Answer:
    from ray.exceptions import RayError

    try:
        answer: node.Answer = await reference
    except RayError as error:
        raise DMEError(
            f"the Ray cluster could not evaluate a candidate, and nothing was recorded against it: {error}\n"
            "Every node needs the same Python, Ray, dme-plugin and plugins. `dme resume` goes on with the run"
        ) from error
    return answer
