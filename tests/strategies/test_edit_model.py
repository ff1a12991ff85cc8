import asyncio
import math
from collections import defaultdict
from itertools import product
from random import Random

import pytest

import dme_plugin
from dme_plugin import InputError, ModelContext, Prompt, Sampling
from dme_plugin.models.edit import EditModel, EditSettings, Splice
from tests.commands import dme_json
from tests.strategies.helpers import fits

DELETION, INSERTION, CHANCES = 0.4, 0.2, {"a": 2 / 3, "b": 1 / 3}
SPLICE = Splice("aab", DELETION, INSERTION)
PARENTS = ["", "a", "aaa", "abab", "baab", "aéa"]


def texts(alphabet, longest):
    return ["".join(letters) for length in range(longest + 1) for letters in product(alphabet, repeat=length)]


def by_enumeration(parent, longest):
    """The chance of each child of up to `longest` characters, from every splice that makes it."""
    stretches = [(start, end) for end in range(len(parent) + 1) for start in range(end + 1)]
    total = sum(DELETION ** (end - start) if end > start else INSERTION for start, end in stretches)
    chances = defaultdict(float)
    for (start, end), inserted in product(stretches, texts("ab", longest)):
        child = parent[:start] + inserted + parent[end:]
        if (end > start or inserted) and len(child) <= longest:
            typing = math.prod(INSERTION * CHANCES[letter] for letter in inserted) * (1 - INSERTION)
            chances[child] += DELETION ** (end - start) * typing / total
    return chances


@pytest.mark.parametrize("parent", PARENTS)
def test_a_probability_sums_every_way_of_reaching_the_text(parent):
    expected = by_enumeration(parent, 6)
    for child in texts("abé", 6):
        assert math.exp(SPLICE.logprob(parent, child)) == pytest.approx(expected.get(child, 0), rel=1e-12, abs=0)


@pytest.mark.parametrize("parent", ["", "a", "aba"])
def test_probabilities_sum_to_one(parent):
    total = sum(math.exp(SPLICE.logprob(parent, child)) for child in texts("ab", len(parent) + 9))
    assert 1 - INSERTION**9 - 1e-12 <= total <= 1


@pytest.mark.parametrize("parent", PARENTS)
def test_frequencies_match_the_probabilities(parent):
    rng = Random(0)
    common = {child: chance for child, chance in by_enumeration(parent, 6).items() if chance > 1e-3}
    children = [SPLICE.sample(rng, parent) for _ in range(20_000)]
    assert fits([child if child in common else None for child in children], common | {None: 1 - sum(common.values())})


def test_long_and_unrelated_texts_do_not_underflow():
    assert -1e5 < SPLICE.logprob("a" * 20_000, "b" * 20_000) < -1e4
    assert SPLICE.logprob("a" * 20_000, "a" * 19_999) > -3


def replies(model, parent, seeds, sampling):
    async def collect():
        return [
            reply async for batch in model.sample(Prompt(parent=parent), seeds, sampling) for reply in batch.values()
        ]

    return asyncio.run(collect())


MODEL = EditModel(EditSettings(), ModelContext("text"))


@pytest.mark.parametrize("parent", [None, "naïve = 1"])
def test_scoring_text_or_ids_agrees_with_sampling(parent):
    sampling = Sampling(1000, token_ids=True)
    sampled = replies(MODEL, parent, range(30), sampling)
    assert sampled == replies(MODEL, parent, range(29, -1, -1), sampling)[::-1]
    for reply in sampled:
        assert b"".join(reply.tokens).decode() == reply.text
        assert sum(reply.logprobs) == MODEL.splice(parent).logprob(parent or "", reply.text)
        for given in reply.text, reply.token_ids:
            assert asyncio.run(MODEL.score(Prompt(parent=parent), given)).logprobs == reply.logprobs


def test_a_reply_past_max_tokens_is_cut_off():
    (reply,) = replies(MODEL, "x" * 50, [1], Sampling(10))
    assert (len(reply.text), reply.finish) == (10, "length")


def test_an_unknown_name_needs_an_alphabet():
    with pytest.raises(InputError, match=r"model\.alphabet.*did you mean 'regex'"):
        dme_plugin.probe("edit/regexp")


def test_a_run_records_the_exact_probability_of_each_text(tmp_path):
    result = dme_json(
        "run", "clock_time", "--beta", 1000, "--model", "edit/regex", "--samples", 640, "--out", tmp_path / "run"
    )
    assert result["verdict"]["weights"] == "exact"
    rows = {row["id"]: row for row in dme_plugin.export(result["run_dir"])}
    model = EditModel(EditSettings(), ModelContext("regex"))
    answered = [row for row in rows.values() if row["text"]]
    assert len(answered) > 600
    for row in answered:
        parent = rows[row["parent"]]["text"] if row["parent"] else ""
        assert row["logprob"] == model.splice(parent).logprob(parent, row["text"])
