"""The `command` evaluator's work inside the sandbox."""

import os
import re
import sys
from contextlib import suppress

from dme_plugin.sandbox import run_command, run_script

RESULTS = "gen_0/results"  # laid out as by ShinkaEvolve
PLACEHOLDER = re.compile(r"\{(program|results|folder)\}")


def python_script(argv: list[str]) -> str | None:
    """The script, if the command is one that a fork of the warm server can run."""
    return argv[1] if argv[0] in ("python", "python3") and argv[1:] and argv[1].endswith(".py") else None


def launch(command: list[str], folder: str, entries: list[str], program: str) -> None:
    os.makedirs(RESULTS)
    for name in entries:  # relative paths lead into the task's folder, while new files stay in the scratch folder
        with suppress(FileExistsError):
            os.symlink(os.path.join(folder, name), name)
    paths = {"program": os.path.abspath(program), "results": os.path.abspath(RESULTS), "folder": folder}
    argv = [PLACEHOLDER.sub(lambda match: paths[match[1]], word) for word in command]
    if not (script := python_script(argv)):
        run_command(argv)
    sys.argv = [script := os.path.realpath(script), *argv[2:]]
    sys.path.insert(0, os.path.dirname(script))
    with open(script, "rb") as file:
        code = compile(file.read(), script, "exec", dont_inherit=True)
    run_script("__file__ = __code__.co_filename\nexec(__code__)", {"__code__": code})
