"""Following a study from before its first run to its end."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from dme_plugin.journal.lock import is_live
from dme_plugin.report import write
from dme_plugin.studies.runner import Watcher
from tests.report import runs
from tests.report.pages import Page
from tests.studies.support import TOY, run
from tests.toy import ToyModel


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_study_is_followed_from_its_checks_to_its_end(tmp_path, monkeypatch):
    folder, opened, waiting = tmp_path / "study", ToyModel.open, threading.Event()
    path = folder / "report.html"

    def noting_is_live(folder):
        waiting.set()
        return is_live(folder)

    async def open_late(self, *arguments, **options):
        wait_for(waiting.is_set)
        return await opened(self, *arguments, **options)

    class Pausing(Watcher):
        def on_run(self, key):
            if key.seed == 1 and key.strategy == "best-of-n":
                wait_for(lambda: path.exists() and "Runs finished 2 of 4" in Page(path).text)
                self.page = Page(path)
            return super().on_run(key)

    monkeypatch.setattr(ToyModel, "open", open_late)
    monkeypatch.setattr(write, "is_live", noting_is_live)
    monkeypatch.setattr(write, "RELOAD_SECONDS", 0.3)
    with ThreadPoolExecutor() as threads:
        study = threads.submit(run, TOY, folder, watcher := Pausing())
        wait_for(lambda: is_live(folder))
        write.write_report(folder, watch=True, runs=0)
        assert study.result().finished == 4
    assert "Running" in watcher.page.text and 'data-reload="5"' in watcher.page.html
    last = Page(path)
    assert "Runs finished 4 of 4" in last.text and 'data-reload="0"' in last.html


def test_watching_waits_for_a_run_that_has_not_started(tmp_path):
    with ThreadPoolExecutor() as threads:
        start = partial(threads.submit, runs.run, tmp_path / "run", runs.walk, samples=4, max_time=600)
        path = write.write_report(tmp_path / "run", watch=True, on_waiting=start)
    assert "Budget spent" in Page(path).text and "Time limit, seconds 600" in Page(path).text
