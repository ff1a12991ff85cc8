from .feedback import clip
from .plain import NotPlain, as_lists, from_plain, to_plain
from .pool import Result, Sandbox
from .settings import SCIENTIFIC, Allow, SandboxSettings, Size, cores
from .source import load_module, load_source, run_command, run_script

__all__ = [
    "SCIENTIFIC",
    "Allow",
    "NotPlain",
    "Result",
    "Sandbox",
    "SandboxSettings",
    "Size",
    "as_lists",
    "clip",
    "cores",
    "from_plain",
    "load_module",
    "load_source",
    "run_command",
    "run_script",
    "to_plain",
]
