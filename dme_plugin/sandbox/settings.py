"""The limits and grants that every sandboxed evaluator and agent shares."""

import math
import os
import re
from pathlib import Path

from ..seams.settings import Count, Positive, Settings

Size = float | str  # "512MB", "2 GiB", or a number of megabytes

SCIENTIFIC = (
    "numpy",
    "numpy.fft",
    "numpy.polynomial",
    "numpy.random",
    "scipy.fft",
    "scipy.linalg",
    "scipy.optimize",
    "scipy.spatial",
    "scipy.special",
)

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
    "PYTHON_CPU_COUNT",
)


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Allow(Settings, frozen=True):
    """What sandboxed code gets beyond its scratch folder, Python and the system's libraries."""

    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    env: tuple[str, ...] = ()
    network: bool = False
    gpu: bool = False

    def __post_init__(self) -> None:
        if any("=" in name for name in self.env):
            raise ValueError("`env` takes names only; the values come from your environment")

    def links(self, folder: Path) -> dict[str, Path]:
        """For a `Sandbox`: the granted paths that lie inside `folder`, under the names that they have there."""
        bases = folder.absolute(), folder.resolve()
        paths = [Path(os.path.abspath(folder / Path(path).expanduser())) for path in (*self.read, *self.write)]
        if any(path in bases for path in paths):
            paths += bases[0].glob("[!.]*")
        return {str(path.relative_to(base)): path for path in paths for base in bases if base in path.parents}


class SandboxSettings(Settings, frozen=True, kw_only=True):
    """Subclass this for a plugin that runs code. Each limit covers a job with all its descendants."""

    timeout: Positive = 60.0
    memory: Size = "4GB"
    processes: Count = 256
    file_size: Size = "1GB"  # of one file, and of the whole scratch folder
    output: Size = "16MB"  # stdout and stderr together
    result_size: Size = "64MB"  # the returned value, or the files taken back
    allow: Allow = Allow()

    def __post_init__(self) -> None:
        if not math.isfinite(self.timeout):
            raise ValueError("`timeout` must be a finite number of seconds")
        for name in ("memory", "file_size", "output", "result_size"):
            self.in_bytes(name)

    def in_bytes(self, name: str) -> int:
        size = getattr(self, name)
        match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *(b|[kmgt](?:i?b)?)?", str(size).strip().lower())
        count = int(float(match[1]) * 1024 ** "bkmgt".index((match[2] or "m")[0])) if match else 0
        if not 0 < count < 2**60:
            raise ValueError(f"`{name}` must be a size such as 512MB or 2GB (a bare number is megabytes), not {size!r}")
        return count
