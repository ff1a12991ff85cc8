"""Where a job was when it ran out of time or crashed.

Each Python of a job has `faulthandler` write to the worker's pipe on a signal, which works inside compiled code too.
"""

import os
import re
import select
import time
from contextlib import suppress

from . import scratch
from .feedback import clip, short_paths
from .output import FLUSH_SIGNAL
from .startup import STACK_SIGNAL, STACKS
from .tree import Tree

_FRAME = re.compile(r'^  File "(.*)", line (\d{1,9}) in (.*)$', re.MULTILINE)
_HARNESS = re.compile(r"^<|/dme_plugin/|/evaluators/")
_PATIENCE, _QUIET = 0.5, 0.04  # seconds for all the processes to answer, and of silence that ends an answer


class Stacks:
    def __init__(self, root: str) -> None:
        self.path = os.environ[STACKS] = os.path.join(root, "stacks")
        os.mkfifo(self.path)
        self._pipe = os.open(self.path, os.O_RDWR | os.O_NONBLOCK)

    def close(self) -> None:
        os.close(self._pipe)

    def take(self) -> str:
        with suppress(BlockingIOError):
            return os.read(self._pipe, 1 << 20).decode(errors="replace")
        return ""

    def ask(self, tree: Tree) -> str:
        """One process at a time, or their lines would mix. The busy ones come first."""
        give_up, text = time.monotonic() + _PATIENCE, ""
        pids = sorted((pid for pid in tree.members() if tree.handles(pid, STACK_SIGNAL)), key=tree.cpu, reverse=True)
        for pid in pids[:3]:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, STACK_SIGNAL)
                os.kill(pid, FLUSH_SIGNAL)
                text += self._answer(tree, pid, give_up)
        return text[: 1 << 18]

    def _answer(self, tree: Tree, pid: int, give_up: float) -> str:
        text = ""
        while time.monotonic() < give_up:
            if select.select([self._pipe], [], [], _QUIET)[0]:
                text += self.take()
            elif text and not tree.blocks(pid, STACK_SIGNAL):  # as it does while it writes, however slowly
                break
        return text


def where(dump: str, folder: str) -> str:
    """The innermost lines of files in the scratch folder, and the library function that they had called."""
    marker = "/".join(folder.split("/")[-2:]) + "/"  # the dump escapes what is not ASCII
    threads = [_FRAME.findall(thread) for thread in re.split(r"(?m)^\S.*$", dump)]
    shown: list[list[tuple[str, str, str]]] = []
    for frames in threads:
        own = list(dict.fromkeys(frame for frame in frames if marker in frame[0]))[:4]
        if own and (stack := own if frames[0] in own else [frames[0], *own]) not in shown:
            shown.append(stack)
    if not shown:
        shown = [[frame for frame in frames if not _HARNESS.search(frame[0])][:3] for frames in threads if frames][:1]
    texts = ["\n".join(_describe(*frame, folder, marker) for frame in reversed(stack)) for stack in shown[:2] if stack]
    return "It was at (most recent call last):\n" + "\nand, in parallel, at:\n".join(texts) if texts else ""


def _describe(path: str, number: str, function: str, folder: str, marker: str) -> str:
    name, line = path.partition(marker)[2], ""
    if name and "\0" not in name and ".." not in name.split("/") and not os.path.isabs(name):
        lines = (scratch.take(folder, [name], 2**22) or {}).get(name, b"").splitlines()
        line = b"".join(lines[int(number) - 1 : int(number)]).decode(errors="replace").strip()
    place = short_paths(f'  File "{name or path}", line {number}, in {function}')
    return clip(place, 300) + (f"\n    {clip(line, 200)}" if line else "")
