import asyncio
import json
from pathlib import Path

import pytest

import dme_plugin
from dme_plugin import EvaluatorContext, InputError
from dme_plugin.evaluators.regex import RegexEvaluator, RegexSettings

SOLUTIONS = {
    "clock_time": r"^([01]\d|2[0-3]):[0-5]\d$",
    "hex_colour": r"^#([0-9a-fA-F]{3}){1,2}$",
    "signed_decimal": r"^[-+]?\d+(\.\d+)?$",
    "ticket_code": r"^[A-Z]+-\d+$",
    "version_number": r"^v?\d+\.\d+\.\d+$",
}


def outcomes(texts, **settings):
    async def all_at_once():
        evaluator = RegexEvaluator(RegexSettings(**settings), EvaluatorContext(Path()))
        await evaluator.start()
        try:
            return await asyncio.gather(*map(evaluator.evaluate, texts))
        finally:
            await evaluator.aclose()

    return asyncio.run(all_at_once())


@pytest.mark.parametrize(("problem", "regex"), SOLUTIONS.items())
def test_each_built_in_problem_can_be_solved(problem, regex):
    assert dme_plugin.evaluate(problem, f"{regex}\n").score == 1


def test_cases_and_feedback():
    (outcome,) = outcomes(["é"], matches=("café", "tea"), non_matches=("x", "é\n"))
    assert (outcome.score, outcome.cases, outcome.feedback) == (0.5, (1, 0, 1, 0), 'It should match "tea".')


def test_a_bad_regex_costs_only_itself():
    texts = ["a", "(a+)+$", "(", "(a+)+$", "a{99999999999999999999}", "(" * 5000, "b"]
    results = outcomes(texts, matches=("a" * 60 + "!",))
    assert [result.status for result in results] == ["ok", "timeout", "invalid", "timeout", "invalid", "invalid", "ok"]
    assert [result.score for result in results] == [1, None, None, None, None, None, 0]
    assert all(result.exact for result in results)


def test_the_papers_zero_for_a_failure_is_an_option():
    assert outcomes(["("], matches=("a",), failures_score_zero=True)[0].score == 0


def test_regex_eval_tasks(shared):
    dataset = shared / "data" / "RegexEval.json"
    reference = {task["id"]: task["expression"] for task in json.loads(dataset.read_bytes())}
    for task in 2447, 1873, 183:
        assert dme_plugin.evaluate("regex_eval", reference[task], dataset=dataset, task=task).score == 1
    assert dme_plugin.evaluate("regex_eval", reference[1660], dataset=dataset, task=1660).status == "timeout"
    with pytest.raises(InputError, match="no task with examples has the id 999999"):
        dme_plugin.evaluate("regex_eval", "a", dataset=dataset, task=999999)
