"""Drives a strategy by ask and tell, with no journal or worker, so that benchmarks can afford thousands of runs."""

from collections import deque
from random import Random

from msgspec.structs import replace

import dme_plugin
from dme_plugin import Candidate, Rescore


def search(task, samples, in_flight, seed, *, may_wait=False, **settings):
    """Yield every sample of one run. Requests are told oldest first, with about `in_flight` samples open.

    With `may_wait`, the strategy can ask for fewer, as it can in the loop when no concurrency is set.
    `task` has `goal`, `propose(rng, parent)`, `logprob(parent, text)` and `evaluate(text)` (the score and cases).
    """
    strategy = dme_plugin.strategy(seed=seed, goal=task.goal, budget=samples, **settings)
    weighted, rng = strategy.needs().logprobs, Random(f"{seed}/model")
    waiting, asked, spent = deque(), 0, 0
    while spent < samples:
        room = not (waiting and may_wait and strategy.gains_by_waiting())
        while room and asked - spent < in_flight and (request := strategy.ask()):
            if isinstance(request, Rescore):
                logprob = task.logprob(request.parent.text, request.candidate.text)
                strategy.tell(request, [replace(request.candidate, logprob=logprob)])
            else:
                waiting.append(request)
                asked += request.n
                room = not (may_wait and strategy.gains_by_waiting())
        request, children = waiting.popleft(), []
        parent, parent_id = (request.parent.text, request.parent.id) if request.parents else ("", None)
        for _ in range(min(request.n, samples - spent)):
            spent += 1
            text = task.propose(rng, parent)
            score, cases = task.evaluate(text)
            logprob = task.logprob(parent, text) if weighted and score is not None else None
            children.append(Candidate(text, score, logprob, len(text) + 1, spent, parent_id, cases=cases))
        yield from children
        strategy.tell(request, children)
