"""Tells observers and the user how a run goes."""

from collections.abc import Callable, Sequence

from ..errors import DMEError, StopRun
from ..observer import Observer
from ..seams.strategy import Candidate


class Reporter:
    def __init__(
        self,
        observers: Sequence[Observer],
        warn: Callable[[str], None],
        notices: list[str],
        save_best: Callable[[Candidate | None], None],
    ) -> None:
        self._observers, self.warn = list(observers), warn
        self.notices, self.save_best = notices, save_best
        self.hears_steps = any(type(each).on_step is not Observer.on_step for each in observers)

    def notice(self, text: str) -> None:
        """Tell the user something, once. It is kept with the run."""
        if text not in self.notices:
            self.notices.append(text)
            self.warn(text)

    def notify(self, event: str, *arguments: object) -> BaseException | None:
        """Every observer is told. Returns the first call to stop, or error, that one of them raised."""
        raised: BaseException | None = None
        for observer in self._observers:
            try:
                getattr(observer, event)(*arguments)
            except (StopRun, DMEError) as error:
                raised = raised or error
            except Exception as error:  # a fault in a watcher must not cost the run its samples
                self._observers = [other for other in self._observers if other is not observer]
                self.notice(f"Dropped the observer {type(observer).__module__}.{type(observer).__name__}: {error!r}")
        return raised
