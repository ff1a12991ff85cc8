"""The bill stays within the cap, however a provider counts and whatever it drops."""

import pytest

import dme_plugin
from dme_plugin import InputError
from tests.mock_server import Answer, MockServer
from tests.toy import NUMBERS

from .helpers import LONG, make, sample
from .providers import PRICE_INPUT, PRICE_OUTPUT, WAYS, billing

CAP = 0.2


def number(request, seed):
    return f"```\n{seed % 1000}\n```"


def run(server, out, **settings):
    settings = {"model": "openai/mock", "samples": 400, "batch": 4, "max_tokens": 1024, "max_cost": CAP, **settings}
    prices = {"price_input": PRICE_INPUT, "price_output": PRICE_OUTPUT}
    return dme_plugin.run(NUMBERS, base_url=server.url, out=out, **prices, **settings)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("max_tokens", [256, 1024])
def test_thinking_counts_even_beyond_max_tokens(tmp_path, way, max_tokens):
    with billing(way, number, thinking=2000) as server:
        result = run(server, tmp_path, max_tokens=max_tokens, concurrency=4)
    assert result.stopped == "max_cost" and CAP / 2 < sum(server.bill) <= CAP
    assert result.usage.cost == pytest.approx(sum(server.bill[1:]))


@pytest.mark.parametrize("way", ["xAI", "OpenRouter", "OpenRouter, own key"])
def test_a_reported_cost_is_the_whole_bill(way):
    with billing(way, number, thinking=2000) as server:
        (reply,) = sample(make("openai", server.url), sampling=LONG)
    assert reply.usage.cost == pytest.approx(server.bill[-1])


def test_streams_that_break_before_their_count_stay_within_the_cap(tmp_path):
    def reply(request, seed):
        return Answer(number(request, seed), breaks="cut" * (seed % 2))

    with billing("OpenAI", reply, thinking=900) as server:
        result = run(server, tmp_path)
    assert result.counts["broken"] and sum(server.bill[1:]) <= result.usage.cost <= CAP


def test_a_cap_is_refused_where_tokens_are_not_counted(tmp_path):
    with MockServer(number, usage=lambda request, usual: None, owned_by="someone") as server:
        with pytest.raises(InputError, match="does not report the tokens"):
            run(server, tmp_path / "capped")
        assert all(request.is_probe for request in server.requests)
        assert run(server, tmp_path / "free", max_cost=None, samples=4).counts == {"ok": 4}
