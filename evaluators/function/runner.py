"""The files with which a candidate runs under plain Python."""

import io
import json
import pickle
import zipfile
from pathlib import Path

from dme_plugin import EvaluatorContext
from dme_plugin.sandbox import from_plain

from .settings import FunctionSettings, Reference

_BOUNDS = f"{__package__}".replace(".function", ".bounds")


def runner_files(
    program: str, start: bytes | None, settings: FunctionSettings, verifier: Reference, context: EvaluatorContext
) -> dict[str, bytes]:
    files = {}
    if start is not None:
        files["start.pickle"] = pickle.dumps(from_plain(start), protocol=4)
    if verifier.source == _BOUNDS:
        files["bounds.zip"], verifier = _bounds(), Reference("bounds", verifier.name)
    plan = {
        "program": program,
        "function": settings.function,
        "start": "start.pickle" * (start is not None),
        "verifier": list(verifier),
        "shared": settings.share_verifier,
        "warm_start": settings.warm_start,
        "timeout": settings.timeout,
        "sign": -1 if context.goal == "minimize" else 1,
        "folder": str(context.folder) if verifier.file else "",
    }
    entries = "".join(f"    {json.dumps(key)}: {value!r},\n" for key, value in plan.items())
    script = Path(__file__).with_name("run_best.py").read_text().replace("Any] = {}", f"Any] = {{\n{entries}}}", 1)
    return {"run_best.py": script.encode(), **files}


def _bounds() -> bytes:
    """The built-in verifiers, which need only NumPy."""
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for file in sorted(Path(__file__).parent.with_name("bounds").glob("*.py")):
            archive.writestr(zipfile.ZipInfo(f"bounds/{file.name}"), file.read_bytes(), zipfile.ZIP_DEFLATED)
    return buffer.getvalue()
