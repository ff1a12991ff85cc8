"""The files and functions that one sample passes through in the run's own process, and the source's lines.

It counts every function of the package that runs between two steps of `dme`, on a mock server with the `function`
evaluator. Comprehensions and lambdas are left out.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import dme_plugin

ROOT = Path(dme_plugin.__file__).parents[1]
SOURCE = [ROOT / name for name in ("dme_plugin", "strategies", "evaluators", "problems")]
sys.path.insert(0, str(ROOT))
from tests.mock_server import MockServer  # noqa: E402


class OneStep(dme_plugin.Observer):
    called = set()  # noqa: RUF012

    def on_step(self, chain, step, selection):
        sys.setprofile(self.note if step == 5 else None)

    def note(self, frame, event, argument):
        code = frame.f_code
        if event == "call" and code.co_name[0] != "<" and any(map(Path(code.co_filename).is_relative_to, SOURCE)):
            self.called.add((str(Path(code.co_filename).relative_to(ROOT)), code.co_qualname))


def reply(request, seed):
    return f"```python\ndef solve():\n    return [0, 0.2, 0.4, 0.6, {0.7 + seed % 1000 / 1e4}]\n```"


with tempfile.TemporaryDirectory() as out, MockServer(reply) as server:
    settings = {"model": "vllm/mock", "base_url": server.url, "strategy": "dme", "samples": 8, "batch": 1}
    dme_plugin.run(ROOT / "dme_plugin/cli/starters/function", out=out, observers=[OneStep()], **settings)
files = Counter(file for file, _ in OneStep.called)
print(f"{len(files)} files, {files.total()} functions")
print(dict(Counter(str(Path(file).parent) for file in files)))
lines = Counter()
for file in (file for folder in SOURCE for file in folder.rglob("*.py")):
    lines[str(Path(*file.relative_to(ROOT).parent.parts[:2]))] += len(file.read_text().splitlines())
print(f"{lines.total():,} lines: {dict(lines)}")
