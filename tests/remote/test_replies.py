"""Each provider's way of reporting tokens becomes the same kind of reply."""

import json
from math import isnan

import pytest

from dme_plugin import Prompt, Sampling, Usage
from tests.mock_server import Answer, MockServer, Response

from .helpers import LONG, PROMPT, SHORT, choice, make, sample, serving

HARMONY = ["<|channel|>", "analysis", "<|message|>", "draft", "<|end|>", "<|start|>", "assistant"]
FINAL = ["<|channel|>", "final", "<|message|>", "x = 1", "<|return|>"]


def read(answer, provider="vllm", sampling=SHORT, prompt=PROMPT, usage=None, **settings):
    with serving(answer, usage=usage) as server:
        (reply,) = sample(make(provider, server.url, **settings), sampling=sampling, prompt=prompt)
    if reply.tokens is not None:
        assert len(reply.tokens) == len(reply.logprobs)
        assert b"".join(reply.tokens).decode(errors="replace") == reply.text
    return reply


def missing(reply):
    return [index for index, value in enumerate(reply.logprobs) if isnan(value)]


@pytest.mark.parametrize(
    "eos", ["<|im_end|>", "</s>", "<|eot_id|>", "<end_of_turn>", "<｜end▁of▁sentence｜>", "[e~[", ""]
)
def test_end_of_sequence_has_no_text(eos):
    reply = read(choice("a>", ["a", ">", eos]))
    assert (reply.tokens, reply.logprobs) == ([b"a", b">", b""], [-1, -2, -3])


def test_a_tag_that_ends_the_answer_is_not_end_of_sequence():
    assert read(choice("a</s>", ["a", "</s>"])).tokens == [b"a", b"</s>"]
    assert read(choice("a</s>", ["a", "</", "s>", "</s>"])).tokens == [b"a", b"</", b"s>", b""]


def test_a_special_token_that_the_content_skips_leaves_no_residue():
    reply = read(choice("ab", ["a", "<|im_start|>", "b", "<|im_end|>"]))
    assert reply.text == "ab" and sum(reply.logprobs) == -10


def test_bytes_that_split_a_character_are_joined():
    reply = read(choice("a🙂", ["a", b"\xf0\x9f", b"\x99\x82"]))
    assert reply.text == "a🙂" and not missing(reply)


def test_vllms_empty_parts_of_a_character_are_not_end_of_sequence():
    reply = read(choice("a 🙂", ["a", "", "", " 🙂", "<|im_end|>"]))
    assert reply.tokens == [b"a", b" \xf0", b"\x9f", b"\x99\x82", b""] and not missing(reply)


@pytest.mark.parametrize(("content", "last"), [("a", ""), ("a\ufffd", ""), ("a\ufffd", b"\xf0\x9f"), ("a", b"\xf0")])
def test_a_character_split_by_the_cap(content, last):
    reply = read(choice(content, ["a", last], finish="length"))
    assert reply.finish == "length" and b"" not in reply.tokens and not missing(reply)


@pytest.mark.parametrize("tokens", [["a", "\ufffd", "\ufffd", "b"], ["a", "ðŁ", "ĻĤ", "b"], ["a", "b"], ["a🙂bc"]])
def test_tokens_that_disagree_with_the_content_give_the_content_and_no_weight(tokens):
    reply = read(choice("a🙂b", tokens))
    assert reply.text == "a🙂b" and all(map(isnan, reply.logprobs))


def test_sglang_completions_show_parts_of_a_character_as_latin_1():
    arrays = {"tokens": ["é", "\xf0\x9f", "\x99\x82"], "token_logprobs": [-1, -2, -3], "text_offset": [-1] * 3}
    reply = read({"text": "é🙂", "finish_reason": "stop", "logprobs": arrays}, "sglang", prompt=Prompt(prefill="go"))
    assert (reply.text, reply.logprobs) == ("é🙂", [-1, -2, -3])


def test_together_sends_parallel_arrays_in_chat():
    arrays = {"tokens": ["a", "b", "</s>"], "token_logprobs": [-1, -2, -3], "token_ids": [7, 8, 2]}
    reply = read({"message": {"content": "ab"}, "finish_reason": "eos", "logprobs": arrays}, "together")
    assert (reply.tokens, reply.token_ids, reply.finish) == ([b"a", b"b", b""], [7, 8, 2], "stop")


def test_entries_without_bytes():
    assert read(choice("aé", ["a", "é"], with_bytes=False)).tokens == [b"a", "é".encode()]


@pytest.mark.parametrize("bad", [None, -9999.0, -3.4e38, 0.5])
def test_values_that_cannot_be_trusted(bad):
    assert missing(read(choice("abc", list("abc"), [-1.0, bad, -1.0]))) == [1]


@pytest.mark.parametrize("bad", ["nan", "-inf", "inf"])
def test_a_value_that_is_not_json_costs_the_weight_but_not_the_reply(bad):
    body = json.dumps({"choices": [choice("NaN,b", ["NaN,", "b"], [-1.0, float(bad)])]}).encode()
    with MockServer(fault=lambda request: None if request.is_probe else Response(body=body)) as server:
        (reply,) = sample(make("vllm", server.url))
    assert reply.text == "NaN,b" and missing(reply) == [1] and len(server.requests) == 2


def test_rounding_noise_and_single_zeros_are_kept():
    assert read(choice("abc", list("abc"), [5e-5, 0.0, -1.0])).logprobs == [0, 0, -1]


def test_a_long_reply_of_zeros_is_a_placeholder():
    assert len(missing(read(choice("a" * 40, ["a"] * 40, [-0.3] + [0.0] * 39)))) == 40


def test_speculative_zeros_are_told_from_real_ones():
    answer = choice("abc", list("abc"), [-1.0, 0.0, 0.0])
    for entry, drafted in zip(answer["logprobs"]["content"], (False, True, False), strict=True):
        entry["top_logprobs"] = [] if drafted else [dict(entry)]
    reply = read(answer, "llamacpp")
    assert missing(reply) == [1] and "speculative decoding" in reply.caveat


def test_the_twentieth_value_stands_in_only_when_asked():
    answer = choice("ab", ["a", "b"], [-1.0, -9999.0])
    answer["logprobs"]["content"][1]["top_logprobs"] = [{"token": "z", "logprob": -rank} for rank in range(1, 21)]
    assert missing(read(answer, "openai")) == [1]
    assert read(answer, "openai", substitute_missing=True).logprobs == [-1, -20]


@pytest.mark.parametrize(("counted", "flagged"), [(2, []), (3, []), (4, [1])])
def test_a_swallowed_token_shows_in_the_count(counted, flagged):
    assert missing(read(choice("a🙂", ["a", "🙂"]), "ollama", usage={"completion_tokens": counted})) == flagged


@pytest.mark.parametrize(("tokens", "finish"), [(["a", "🙂"], "length"), (["a", "🙂", ""], "stop")])
def test_only_an_end_token_that_ollama_left_out_may_be_missing_from_the_count(tokens, finish):
    reply = read(choice("a🙂", tokens, finish=finish), "ollama", usage={"completion_tokens": len(tokens) + 1})
    assert missing(reply) == [1]


def test_llamacpp_is_asked_which_entries_are_whole_tokens():
    answer = choice("é🙂", ["é", "🙂"])
    for number, entry in enumerate(answer["logprobs"]["content"]):
        entry["id"] = number
    pieces = {"tokens": [{"id": 0, "piece": "é"}, {"id": 1, "piece": [0x99, 0x82]}]}
    bodies = {"/tokenize": pieces, "/v1/chat/completions": {"choices": [answer], "usage": {"completion_tokens": 3}}}
    with MockServer(fault=lambda request: Response(body=bodies[request.path])) as server:
        (reply,) = sample(make("llamacpp", server.url))
    assert missing(reply) == [1] and reply.token_ids is None and reply.usage.completion_tokens == 3


def test_llamacpp_repeats_the_prefill_in_the_content():
    reply = read(choice("x = 1", [" 1"]), "llamacpp", prompt=Prompt(PROMPT.messages, "x ="))
    assert (reply.text, reply.logprobs) == (" 1", [-1])


def test_vllm_keeps_the_stop_strings_token_but_nothing_after_it():
    reply = read(choice("a)", ["a", ")\na"]), sampling=Sampling(64, stop=("\n",)))
    assert (reply.tokens, reply.logprobs) == ([b"a", b")\n"], [-1, -2])


def test_a_stop_string_that_the_provider_leaves_out():
    assert read(choice("a", ["a"]), "openai", Sampling(64, stop=("\n",))).tokens == [b"a"]


def test_llamacpp_is_stopped_afterwards_so_that_the_terminator_has_a_value():
    with serving(choice("a\nb", ["a", "\n", "b"], finish="length")) as server:
        (reply,) = sample(make("llamacpp", server.url), sampling=Sampling(3, stop=("\n",)))
    assert "stop" not in server.requests[-1].body
    assert (reply.text, reply.finish, reply.logprobs, reply.usage.completion_tokens) == ("a\n", "stop", [-1, -2], 3)


def test_a_model_that_takes_no_stop_string_is_stopped_afterwards():
    with serving(choice("a\nb"), owned_by="system") as server:
        (reply,) = sample(make("openai", server.url, name="o3"), sampling=Sampling(64, stop=("\n",)))
    assert reply.text == "a"


@pytest.mark.parametrize("opening", [["<think>"], []])
@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_stays_in_the_tokens(opening, field):
    tokens = [*opening, "draft", "</think>", "\n\n", "x = 1", "<|im_end|>"]
    reply = read(choice("x = 1", tokens, **{field: "draft"}))
    assert reply.text == "".join(tokens[:-1]) and reply.reasoning == "" and not missing(reply)


def test_reasoning_that_the_tokens_do_not_cover():
    reply = read(choice("x = 1", ["x = 1"], reasoning_content="draft"))
    assert (reply.text, reply.reasoning, reply.logprobs) == ("x = 1", "draft", [-1])


def test_reasoning_in_unknown_markers_is_taken_out_of_the_tokens():
    reply = read(choice("x = 1", ["[THINK]", "x = 1", "[/THINK]x", " = 1", "</s>"], reasoning="x = 1"))
    assert (reply.tokens, reply.logprobs, reply.reasoning) == ([b"x", b" = 1", b""], [-3, -4, -5], "x = 1")


@pytest.mark.parametrize("tokens", [["```\n", "draft", "\n```"], HARMONY[:4]])
def test_a_reply_cut_off_while_reasoning_has_no_text(tokens):
    reply = read(choice(None, tokens, finish="length", reasoning="draft"))
    assert (reply.text, reply.finish, reply.reasoning) == ("", "length", "draft")
    assert reply.usage.completion_tokens == len(tokens)


@pytest.mark.parametrize("content", ["x = 1", "Some commentary.\nx = 1"])
def test_gpt_oss_channels(content):
    reply = read(choice(content, HARMONY + FINAL, reasoning="draft"))
    assert reply.text.endswith("<|channel|>final<|message|>x = 1") and reply.tokens[-1] == b"" and not missing(reply)


def test_content_in_parts():
    parts = [{"type": "thinking", "thinking": [{"text": "hm"}]}, {"type": "text", "text": "x = 1"}]
    assert read(choice(parts)).text == "x = 1"


@pytest.mark.parametrize(
    "finish",
    ["insufficient_system_resource", "aborted", "abort", "error", "network_error", "server_interrupted", None, "novel"],
)
@pytest.mark.parametrize("sampling", [SHORT, LONG])
def test_an_unknown_finish_reason_is_a_broken_reply_that_is_paid_for(finish, sampling):
    with MockServer(lambda request, seed: Answer("x = 1", finish=finish)) as server:
        (reply,) = sample(make("ollama", server.url), sampling=sampling)
    assert (reply.finish, reply.tokens, reply.usage.completion_tokens) == ("broken", None, 4)
    assert (finish or "no finish reason") in reply.caveat


def test_a_server_that_never_gives_a_finish_reason_is_taken_at_its_word():
    with serving(choice("a", ["a"], finish=None), probe_too=True) as server:
        assert sample(make("openai", server.url))[0].finish == "stop"


def test_a_reply_that_was_all_hidden_thinking_is_not_bought_again():
    reply = read({"finish_reason": "length"}, "openai", usage={"prompt_tokens": 9, "total_tokens": 73})
    assert (reply.text, reply.finish, reply.usage) == ("", "length", Usage(9, 64))


@pytest.mark.parametrize("sampling", [SHORT, LONG])
def test_an_endpoint_that_starts_answering_as_another_model(sampling):
    def reply(request, seed):
        server.answers_as = "other" if seed else "first"
        return "a"

    with MockServer(reply, answers_as="first") as server:
        same, changed = sample(make("vllm", server.url, concurrency=1), [0, 1], sampling)
    assert same.caveat == "" and changed.caveat == "the endpoint now answers as other, and at first as first"


def test_usage_adds_up_to_the_requests():
    usage = {"prompt_tokens": 100, "completion_tokens": 11, "cost": 0.5}
    with serving(choice("a", ["a"]), choice("ab", ["a", "b"]), usage=usage) as server:
        first, second = sample(make("vllm", server.url), [1, 2])
    assert (first.usage, second.usage) == (Usage(100, 5, 0.5), Usage(0, 6))
