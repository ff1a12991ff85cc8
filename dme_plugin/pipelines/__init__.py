"""Other people's evolution pipelines, run with DME."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..observer import Observer
    from ..runs.assembly import Host

OPENEVOLVE_RECORD = "openevolve.json"


def host_for(run_dir: Path, observers: "Sequence[Observer]") -> "Host":
    """The host with which to resume a run. One that a pipeline began goes on writing that pipeline's outputs."""
    from ..runs.assembly import Host

    if not os.path.exists(run_dir / OPENEVOLVE_RECORD):
        return Host(observers)
    from .openevolve.runs import resuming_host

    return resuming_host(run_dir, Host(observers))
