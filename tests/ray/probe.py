"""An evaluator that runs in the Ray worker itself, and does what its candidate says."""

import asyncio
import time

from dme_plugin import Evaluator, InputError, Outcome


class DiskFull(InputError):
    def __init__(self):
        super().__init__("the disk is full")
        self.add_note("Make room")


class Probe(Evaluator):
    """Any other text names the file that holds the score."""

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self._files = {context.folder / "score"}

    def files(self):
        return list(self._files)

    async def evaluate(self, text):
        path = self.context.folder / text
        if text == "fail":
            raise DiskFull
        if text == "block":
            path.touch()
            time.sleep(987)
        if text == "wait":
            try:
                path.touch()
                await asyncio.Future()
            finally:
                path.with_name("cleaned up").touch()
        self._files.add(path)
        return Outcome("ok", float(path.read_text()))

    async def evaluate_from(self, text, start):
        return Outcome("ok", len(start))
