"""The warm server: it confines itself, loads the imports and then only forks. No job's data passes through it."""

import gc
import importlib
import os
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from typing import TYPE_CHECKING, NoReturn

from . import children, job, output, source, startup, wire
from .feedback import short_traceback
from .paths import Grant
from .tree import adopt_orphans, die_with_parent

if TYPE_CHECKING:
    from .files import Rules


class Packages:
    """Finds the preloaded packages before confinement, so that the folders around them need no grant."""

    def __init__(self, plan: wire.Plan) -> None:
        modules = ["dme_plugin", *plan.preload, *(target.partition(":")[0] for target in plan.setup[:1])]
        # An editable install keeps dme_plugin's subpackages in folders of their own.
        names = {".".join(name.split(".")[: 2 if name.startswith("dme_plugin.") else 1]) for name in modules}
        sys.path[:0] = plan.folders
        self._specs = {name: spec for name in names if (spec := find_spec(name))}
        del sys.path[: len(plan.folders)]  # nothing unconfined imports from them
        for folder, file in map(os.path.split, plan.modules):
            if spec := PathFinder.find_spec(file.removesuffix(".py"), [folder]):
                self._specs[spec.name] = spec

    def locations(self) -> list[str]:
        specs = self._specs.values()
        folders = [folder for spec in specs for folder in spec.submodule_search_locations or ()]
        return folders + [spec.origin for spec in specs if spec.has_location and spec.origin]

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return self._specs.get(name)


def main(
    channel: socket.socket, plan: wire.Plan, root: str, packages: Packages, rules: "Rules | None", grants: list[Grant]
) -> NoReturn:
    try:
        os.setsid()
        if plan.linux:
            die_with_parent()
            adopt_orphans()
            with suppress(OSError), open("/proc/self/oom_score_adj", "w") as priority:
                priority.write("1000")  # when the machine runs out of memory, a job goes before the run does
        os.dup2(1, 2)
        os.chdir(setup := os.path.join(root, "setup"))
        job.set_scratch_folder(setup)
        startup.install()
        children.install(os.path.join(root, "python"))
        try:
            restrict = _confine(channel, plan, rules, [*grants, (root, "write")]) if rules else None
        except Exception as error:
            wire.send(channel, ("unconfined", str(error)))
            raise
        try:
            sys.meta_path.insert(0, packages)
            _warm_up(plan)
            _serve(channel, plan, os.path.join(root, "job"), restrict)  # which fails if there is no room for a process
        except BaseException as error:
            wire.send(channel, (wire.FAILED, short_traceback(error)))
            raise
    finally:
        os._exit(1)


def _confine(channel: socket.socket, plan: wire.Plan, rules: "Rules", grants: list[Grant]) -> Callable[[int], None]:
    from . import files, syscalls

    rules.close()
    ruleset = rules.ruleset([*grants, ("/proc", "read")])  # each job narrows /proc to its own part
    listener = syscalls.install(plan, rules.abi)
    files.restrict(ruleset)
    wire.send(channel, ("listener", None), [listener])
    os.close(listener)
    return files.restrict


def _warm_up(plan: wire.Plan) -> None:
    sys.path[:0] = plan.folders
    sys.argv[:] = [source.FILENAME]
    for name in plan.preload:
        importlib.import_module(name)
    if plan.setup:
        job.invoke(*plan.setup)
    output.flush()
    mapped = 0
    if plan.linux:
        with open("/proc/self/statm") as statm:
            mapped = int(statm.read().split()[5]) * os.sysconf("SC_PAGE_SIZE")
    startup.report_stacks()
    job.set_limits(plan, mapped)
    gc.freeze()  # a job's collections would otherwise copy every page


def _serve(channel: socket.socket, plan: wire.Plan, folder: str, restrict: Callable[[int], None] | None) -> None:
    job.set_scratch_folder(folder)
    wire.send(channel, ("ready", None))
    stragglers = True  # the imports may have started processes
    while True:
        if stragglers:
            wire.receive(channel)  # the supervisor has killed them
            _reap()
        if not (pid := os.fork()):
            job.main(channel, plan, folder, restrict)
        while (ended := os.wait())[0] != pid:
            pass
        stragglers = _reap() or not plan.linux
        wire.send(channel, ("ended", (os.waitstatus_to_exitcode(ended[1]), stragglers, time.monotonic())))


def _reap() -> bool:
    """Whether any child still lives."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
        return True
    return False
