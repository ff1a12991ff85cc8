"""Runs a command or a snippet in a process of its own, with the mock server in place of every language model."""

import multiprocessing
import os
import sys
from dataclasses import replace
from tempfile import NamedTemporaryFile

# Forking from a process that has these loaded saves a second or two for each command.
_WARM = [
    "dme_plugin.cli",
    "dme_plugin.runs.start",
    "dme_plugin.models.remote.compatible",
    "dme_plugin.report.write",
    "matplotlib.backends.backend_agg",
    "openai.resources",
    "pytest",
    "scipy.stats",
]


def execute(step, folder, url):
    """`step` is a command's words, or Python source. Returns the exit status and all that it printed."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_WARM)
    with NamedTemporaryFile("r") as log:
        process = context.Process(target=_execute, args=(step, folder, url, log.name))
        process.start()
        try:
            process.join()
        finally:
            process.kill()
        return process.exitcode, log.read()


def _execute(step, folder, url, log):
    output = os.open(log, os.O_WRONLY)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.chdir(folder)
    _swap_models(url)
    if isinstance(step, str):
        exec(compile(step, "<snippet>", "exec"), {"__name__": "__main__"})
        return
    import pytest

    from dme_plugin.cli import main

    sys.argv = step
    sys.exit({"dme": main, "pytest": pytest.main}[step[0]]())


def _swap_models(url):
    """A provider's own settings are still checked. The edit model is real."""
    from dme_plugin import Model
    from dme_plugin.models.remote import CompatibleModel
    from dme_plugin.registry import registry
    from dme_plugin.seams.settings import settings_type

    def mock(_, settings, context):
        return CompatibleModel(settings_type(CompatibleModel)(), replace(context, provider="vllm", base_urls=(url,)))

    real = registry().get

    def get(kind, name):
        found = real(kind, name)
        if kind != "models" or name == "edit":
            return found
        return type("Mock", (Model,), {"__annotations__": {"settings": settings_type(found)}, "__new__": mock})

    registry().get = get
