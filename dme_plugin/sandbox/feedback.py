"""Short accounts of what went wrong, for a model or a user."""

import os
import re
import shutil
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec

from . import toolchains
from .paths import within
from .wire import Plan

NETWORK_HINT = "The sandbox has no network; `allow: {network: true}` grants it."
_NETWORK = r"gaierror|name resolution|not resolve host|Network is unreachable"
_GPU = r"(?i)no (?:CUDA|NVIDIA|HIP) |CUDA driver"
_SHARED_MEMORY = r"Errno 13\] Permission denied(?!:)"
_UNIX_SOCKET = r"Address family not supported"
_PROGRAM = r"([\w./+-]{1,300})['’]?: Permission denied|Permission denied: '([^'\n]{1,300})'"
_PATH = r"Permission denied: '([^'\n]{1,300})'|(/[^\s:'\"]{1,300})['’]?: Permission denied"
_SYSTEM = ("/usr", "/bin", "/sbin", sys.prefix)
_LIBRARY = r"([\w.+-]{1,80}): cannot open shared object"


def clip(text: str, limit: int = 2000) -> str:
    """`text`, without its middle if it is longer than `limit`."""
    return text if len(text) <= limit else f"{text[: limit // 2]} ... {text[-(limit // 2) :]}"


def denial(message: str, plan: Plan) -> str:
    """What the sandbox withheld and the setting that grants it, if an error message shows that it was the cause."""
    return next(_denials(clip(message, 8000), plan), "") if plan.confined else ""


def hint(message: str, plan: Plan) -> str:
    """The denial, or else a guess at one."""
    library = plan.confined and re.search(_LIBRARY, message)
    return denial(message, plan) or (_installed_elsewhere(library[1]) if library else "")


def _denials(message: str, plan: Plan) -> Iterator[str]:
    if re.search(_SHARED_MEMORY, message) and "/dev/shm" not in plan.write:
        yield "The sandbox has no named shared memory; `allow: {write: [/dev/shm]}` grants it."
    if needed := _needed_by_program(message):
        yield f"The sandbox cannot run that program; `allow: {{read: [{', '.join(needed)}]}}` grants its files."
    if match := re.search(_PATH, message):
        yield (
            f"The sandbox denied access to {match[1] or match[2]}; "
            "`allow: {read: [PATH]}` or `allow: {write: [PATH]}` grants a path."
        )
    if re.search(_NETWORK, message) and not plan.network:
        yield NETWORK_HINT
    if re.search(_UNIX_SOCKET, message):
        yield "The sandbox has only Unix stream sockets within one program; others need `--sandbox none`."
    if re.search(_GPU, message) and not plan.gpu:
        yield "The sandbox has no GPU unless `allow: {gpu: true}` grants it."
    # A name that is missing outside too is no denial.
    for module in re.findall(r"No module named '(\w{1,80})'", message):
        with suppress(ValueError):  # it is loaded, but from no file
            if module != "__main__" and find_spec(module):
                yield _installed_elsewhere(module)
    for name in re.findall(r"'([A-Z][A-Z0-9_]{2,80})'", message):
        if name in os.environ and name not in plan.variables:
            yield f"The sandbox withholds the environment variable {name}; `allow: {{env: [{name}]}}` passes it in."


def _needed_by_program(message: str) -> list[str]:
    """For a program on the PATH that could not be run. A shell may give its name alone."""
    name = (match := re.search(_PROGRAM, message)) and (match[1] or match[2])
    program = name and shutil.which(os.path.basename(name))
    if not program or name not in (program, os.path.basename(program)) or within(os.path.realpath(program), _SYSTEM):
        return []
    return toolchains.needed_by(program)


def _installed_elsewhere(name: str) -> str:
    return f"If {name} is installed outside Python's own folders, `allow: {{read: [FOLDER]}}` grants it."


def short_traceback(error: BaseException) -> str:
    """The first and last frames that are not the harness's, and the exception."""
    frames = [
        traceback.FrameSummary(frame.f_code.co_filename, line, frame.f_code.co_name, lookup_line=False)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith(("dme_plugin.", "importlib"))
    ]
    if len(frames) > 6:
        del frames[3:-3]
    lines = traceback.format_list(frames) + traceback.format_exception_only(error)
    text = "".join(clip(line, 600) for line in lines[-12:]).replace(f"{tempfile.tempdir}{os.sep}", "")
    return short_paths(text).rstrip()


def short_paths(frames: str) -> str:
    return re.sub(r'File "[^"]*/(?:site-packages|lib/python3[.\d]*)/', 'File "', frames)
