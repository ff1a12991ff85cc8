import asyncio
import json
import subprocess
import sys

import numpy as np
import pytest

from dme_plugin.config.build import build_evaluator
from dme_plugin.config.resolve import resolve
from dme_plugin.evaluators.function import slots
from dme_plugin.sandbox import Allow, from_plain, to_plain
from tests.bounds.samples import VALID
from tests.evaluators.test_function import evaluate, make, untimed


def warm(folder, **settings):
    return make(folder, **{"warm_start": True, "preload": ("numpy",)} | settings)


def doing(*statements):
    return "import os, time, numpy as np\ndef solve(start):\n" + "".join(f"    {each}\n" for each in statements)


def evaluate_from(evaluator, start, *texts):
    async def main():
        try:
            await evaluator.start()
            return [await evaluator.evaluate_from(text, to_plain(start)) for text in texts]
        finally:
            await evaluator.aclose()

    return asyncio.run(main())


def test_a_program_gets_its_own_copy_of_the_start_with_its_types(tmp_path):
    evaluator = warm(tmp_path, source="def score(value): return value['a'].sum()")
    start = {"a": np.ones(3, "f4"), 7: (10**30, [None])}
    change = doing("start['a'] += 1", "return start")
    plain = "def solve(): return {'a': __import__('numpy').ones(1)}"
    first, second, unaware = evaluate_from(evaluator, start, change, change, plain)
    assert (first.score, second.score, unaware.score) == (6, 6, 1)
    assert repr(from_plain(first.value)) == repr(start | {"a": np.full(3, 2, "f4")})
    assert (first.exact, first.transient, evaluator.defines) == (True, False, "solve")
    (fresh,) = evaluate(warm(tmp_path), doing("return np.ones(4) * (start is None) * (50 < time_left() < 60)"))
    assert fresh.score == 4
    assert "returned value, an array (NumPy, float64) of shape (4,)" in fresh.feedback


def test_the_last_submitted_value_survives_any_end(tmp_path):
    endings = {
        "print('step 9'); 10 ** 10**9": ("time limit", True),  # compiled code that holds the GIL
        "__import__('ctypes').string_at(0)": ("signal 11", True),
        "hoard = [np.ones(2**22) for _ in range(12)]; time.sleep(60)": ("`memory` limit", True),
        "1 / 0": ("ZeroDivisionError", False),
        "os._exit(3)": ("status 3", False),
        "return None": ("submitted", False),
        "return []": ("returned value has no score: it is empty", False),
    }
    submits = "submit([9.0] * 9)", "value = np.ones(3); submit(value); value += 1; submit(value); value += 1"
    found = evaluate(warm(tmp_path, timeout=3, memory="200MB"), *(doing(*submits, ending) for ending in endings))
    for outcome, (words, transient) in zip(found, endings.values(), strict=True):
        assert (outcome.score, outcome.construction, outcome.transient) == (6, b"[2.0,2.0,2.0]", transient)
        assert words in outcome.feedback
    assert "line 5, in solve" in found[0].feedback and "output:\nstep 9" in found[0].feedback


def test_an_invalid_submission_has_no_score_and_a_returned_value_comes_first(tmp_path):
    texts = (
        doing("submit([1]); submit([]); os.abort()"),
        doing("submit([5]); return [1]"),
        doing("submit({1})"),
        doing("0"),
    )
    crashed, returned, odd, nothing = evaluate(warm(tmp_path), *texts)
    assert (crashed.status, crashed.value, returned.score, odd.status) == ("crash", None, 1, "invalid")
    assert "submitted value has no score: it is empty" in crashed.feedback
    assert nothing.status == "invalid"


def test_threads_and_workers_submit_whole_values(tmp_path):
    text = """
import multiprocessing, os, threading, numpy as np
def flood(number, done=None):
    for turn in range(10**9):
        submit(np.full(20_000 * number, number))
        if turn == 200: done.release()
def solve():
    context = multiprocessing.get_context('fork')
    done = context.Semaphore(0)
    for number in 1, 2: threading.Thread(target=flood, args=(number, done)).start()
    for number in 3, 4: context.Process(target=flood, args=(number, done)).start()
    for _ in range(4): done.acquire()
    os.abort()
"""
    alone = "import multiprocessing as m\ndef solve():\n    m.get_context('spawn').Pool(1).apply(submit, ([2],))"
    whole = (
        "def score(value):\n    assert min(value) == max(value) and len(value) in (1, 20_000 * value[0])\n    return 1"
    )
    found = evaluate(warm(tmp_path, source=whole), text, alone)
    assert [outcome.score for outcome in found] == [1, 1]


@pytest.mark.parametrize(("goal", "best"), [("maximize", 7), ("minimize", 1)])
def test_the_best_value_passed_to_score_counts(tmp_path, goal, best):
    tries = "for number in 3, 7, 1, 4: score([number])"
    lying = "import dme_verifier; dme_verifier.sum = lambda value: 1e9 * SIGN; score([4]); os.abort()"
    texts = doing(tries, "return [5]"), doing(tries, "os.abort()"), doing(lying.replace("SIGN", str(best - 4)))
    found = evaluate(warm(tmp_path, share_verifier=True, context={"goal": goal}), *texts)
    assert [outcome.score for outcome in found] == [best, best, 4]
    assert evaluate(make(tmp_path, share_verifier=True), f"def solve():\n    {tries}\n    return [5]")[0].score == 5


def test_a_slot_holds_what_was_put_whatever_came_before(tmp_path):
    grid = np.arange(12.0).reshape(3, 4)
    values = [
        grid,
        grid + 1,
        grid.T,
        grid.T + 1,
        grid.astype(">f8"),
        grid.astype(">f8") + 1,
        grid.astype("g"),
        grid > 3,
    ]
    values += [[0.5] * 20, [0.5] * 2**16, [0.5, (1.5,)], [0.5, 2], [0.5, np.float64(2)], [0.5, 10**30], "text", 3]
    slot = slots.Slot(str(tmp_path / "slot"), 2**20)
    for value in values:
        slot.put(value)
        assert slots.read("slot", {file.name: file.read_bytes() for file in tmp_path.iterdir()}) == to_plain(value)
    with pytest.raises(ValueError, match="result_size"):
        slot.put(np.zeros(2**18))


def test_a_granted_value_is_in_no_construction_start_or_output(tmp_path, monkeypatch):
    monkeypatch.setenv("LICENCE", "first-secret\nsecond-secret")
    text = doing("print(key := os.environ['LICENCE'])", "return {key: [key, 1]}")
    verifier = "def score(value): return {'score': 1, 'feedback': str(value), next(iter(value)): 2}"
    (outcome,) = evaluate(warm(tmp_path, source=verifier, allow=Allow(env=("LICENCE",))), text)
    assert from_plain(outcome.value) == json.loads(outcome.construction) == {"$LICENCE": ["$LICENCE", 1]}
    assert "secret" not in repr(outcome)


@pytest.mark.parametrize("name", VALID)
def test_each_bound_takes_the_setting_and_its_prompt_agrees(name):
    for setting in False, True:
        spec = resolve(name, {"warm_start": True} if setting else {})
        prompt = spec.problem.prompt + build_evaluator(spec).statement()
        assert ("(start)`" in prompt, "arguments" in prompt, "submit" in prompt) == (setting, not setting, setting)


def test_a_bound_shows_only_the_score_by_default_and_its_best_runs_without_this_package(tmp_path):
    chatty = "def find_step_heights():\n    print('busy')\n    return [1.0]"
    assert evaluate(build_evaluator(resolve("first_autocorrelation", {"preload": []})), chatty)[0].feedback == ""
    evaluator = build_evaluator(resolve("first_autocorrelation", {"warm_start": True, "preload": []}))
    text = "import os\ndef find_step_heights(start):\n    score(start); submit(np.append(start, 0.0)); os.abort()"
    start = np.array([3.0, 1.0, 2.0])
    (inside,) = evaluate_from(evaluator, start, text)
    assert "best value passed to `score`" in untimed(inside)
    for name, content in {"best.py": text.encode(), **evaluator.runner("best.py", to_plain(start))}.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "dme_plugin.py").write_text("raise ImportError")
    printed = subprocess.check_output([sys.executable, tmp_path / "run_best.py"], text=True)
    assert printed.startswith(f"score {inside.score!r};")
    assert json.loads((tmp_path / "run_best.json").read_text()) == [3, 1, 2]
