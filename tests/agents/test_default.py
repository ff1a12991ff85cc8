from itertools import pairwise
from random import Random

import pytest

import dme_plugin
from dme_plugin import AgentContext, Candidate, Capabilities, Propose, Reply, Sampling
from dme_plugin.agents.default import DefaultAgent, DefaultSettings
from tests.mock_server import MockServer
from tests.toy import NUMBERS

SERVER, EMBEDDED = Capabilities("exact"), Capabilities("exact", prefill=True, embedded=True)
FINAL = "<|channel|>analysis<|message|>```\ndraft\n```<|end|><|start|>assistant<|channel|>final<|message|>"


def agent(one_line=False, **settings):
    return DefaultAgent(
        DefaultSettings(**settings), AgentContext("Do {it} {{ now }}", None, Sampling(99), one_line=one_line)
    )


def reply(*pieces, finish="stop"):
    """Each token has its own power of two as its log-prob, so a sum tells which were counted."""
    tokens = [piece if isinstance(piece, bytes) else piece.encode() for piece in pieces]
    return Reply("", finish, tokens, [-(2.0**index) for index in range(len(tokens))])


def counted(proposal):
    return [index for index in range(60) if int(-proposal.logprob) >> index & 1]


@pytest.mark.parametrize(
    ("text", "answer", "span"),
    [
        ("```\na\n```\nor\n```py\nb\nc\n```\nDone.", "b\nc", "b\nc\n```"),
        ("```Python3 x\r\nb\r\nc\r\n```\r\n", "b\nc", "b\r\nc\r\n```"),
        ("````md\n```\nb\n```\n````", "```\nb\n```", "```\nb\n```\n````"),
        ("1. Here:\n   ```\n   if b:\n     c\n   ```", "if b:\n  c", "   if b:\n     c\n   ```"),
        ("~~~\nb\n~~~", "b", "b\n~~~"),
        ("```\nb\n```\n```", "b", "b\n```"),
        ("```\nb\n", "b", "b\n"),
        ("<think>```\ndraft\n```</think> b ", "b", "b "),
        ("```\ndraft\n```\n</think>\n```\né\n```", "é", "é\n```"),
        (f"{FINAL}```\nb\n```<|return|>", "b", "b\n```"),
        ("`b+`", "b+", "b+`"),
    ],
)
def test_the_answer_and_its_span(text, answer, span):
    proposal = agent().proposal(Reply(text))
    assert (proposal.text, proposal.reply[slice(*proposal.span)], proposal.failure) == (answer, span, None)


@pytest.mark.parametrize(
    ("text", "finish", "failure"),
    [
        ("", "stop", "no_answer"),
        ("```\n\n```", "stop", "no_answer"),
        ("<think>```\ndraft\n```", "length", "cut_off"),
        ("<|channel|>analysis<|message|>```\ndraft\n```", "length", "cut_off"),
        ("```\ndraft\n```\n```\nhal", "length", "cut_off"),
        ("some prose", "length", "cut_off"),
        ("```\nb\n```\nand so o", "length", None),
    ],
)
def test_replies_without_an_answer(text, finish, failure):
    assert agent().proposal(Reply(text, finish)).failure == failure


def test_the_span_has_its_terminator_and_no_more():
    fenced = agent().proposal(reply("Hm", "\n```", "py", "\n", "a", "b\n", "``", "`\n", "Done", ""))
    assert (counted(fenced), fenced.terminated) == ([4, 5, 6, 7], True)
    bare = reply("\n", " a", "b", "\n", "")
    assert counted(agent().proposal(bare)) == [1, 2, 3, 4]
    assert counted(agent(terminator=False).proposal(bare)) == [1, 2]
    assert counted(agent(keep_cut_off=True).proposal(reply("a", "b", finish="length"))) == [0, 1]


def test_only_a_missing_value_inside_the_span_spoils_it():
    tokens = [b"Hm\n```\n", b"a", b"\n```"]
    assert agent().proposal(Reply("", "stop", tokens, [float("nan"), -1, -2])).logprob == -3
    assert agent().proposal(Reply("", "stop", tokens, [-1, float("nan"), -2])).logprob is None


@pytest.mark.parametrize("seed", range(200))
def test_the_span_is_right_however_the_bytes_are_cut(seed):
    before, span = b"<think>\xff\xf0\x9f\x99\x82</think>\n```\n", "🙂é\n時\n```".encode()
    data, rng = before + span + "\né".encode(), Random(seed)
    cuts = [0, *sorted(rng.sample(range(1, len(data)), rng.randrange(1, 35))), len(data)]
    proposal = agent().proposal(reply(*(data[start:end] for start, end in pairwise(cuts))))
    overlapping = [i for i, (a, b) in enumerate(pairwise(cuts)) if b > len(before) and a < len(before + span)]
    assert (proposal.text, counted(proposal)) == ("🙂é\n時", overlapping)
    assert proposal.reply[slice(*proposal.span)] == span.decode()


def test_a_begun_reply_ends_at_its_stop():
    line = agent(one_line=True).proposal(reply("^a", "$\n", "b"), ("\n", "```"))
    assert (line.text, counted(line)) == ("^a$", [0, 1])
    assert agent().proposal(reply("a", "\n", "```"), ("\n```",)).text == "a"
    assert agent().proposal(reply("```"), ("\n```",)).failure == "no_answer"


def test_the_prompt_holds_the_parent_as_text():
    parent = Candidate("```\n{{ 1 + 1 }}", 0.25, feedback="Too slow.")
    prompt = agent().prompt(Propose(1, (parent,)), EMBEDDED, 0)
    text = prompt.messages[0].content
    assert text.startswith("Do {it} {{ now }}")
    assert "````python\n```\n{{ 1 + 1 }}\n````\nIt scored 0.25.\nToo slow." in text
    assert (prompt.prefill, agent().prompt(Propose(1), SERVER, 0).prefill) == ("````python\n", "")


def test_a_template_of_ones_own_as_a_plain_completion(tmp_path):
    (tmp_path / "t.jinja").write_text("{{ prompt }} After {{ parent }} comes: \n")
    settings = {"template_file": tmp_path / "t.jinja", "chat": False, "answer": "whole", "samples": 2, "batch": 1}
    with MockServer(lambda request, seed: " 41") as server:
        result = dme_plugin.run(
            NUMBERS, strategy="dme", model="vllm/mock", base_url=server.url, out=tmp_path / "run", **settings
        )
    assert server.requests[-1].path == "/v1/completions"
    assert (server.requests[-1].prompt, result.best.score) == ("Name a large number. After 41 comes: ", 41)


def test_a_quoted_block_is_not_the_answer_however_often_it_is_repeated():
    assert agent().proposal(Reply("```\nb\n```\n" + "> ```\nx\n" * 10_000)).text == "b"
