import pytest

import dme_plugin
from tests.mock_server import MockServer, logprob_of, tokenise
from tests.toy import NUMBERS


def converse(tmp_path, script, **settings):
    def reply(request, seed):
        return script[min(len(request.body["messages"]) // 2, len(script) - 1)]

    with MockServer(reply) as server:
        settings = {"agent": "tools", "agent.preload": [], "samples": 2, **settings}
        result = dme_plugin.run(
            NUMBERS, strategy="dme", model="vllm/mock", base_url=server.url, out=tmp_path / "run", **settings
        )
    return result, next(dme_plugin.export(result.run_dir)), server.requests


def test_tools_are_used_counted_and_left_out_of_the_weight(tmp_path):
    (tmp_path / "secret").write_text("hidden-text")
    script = f"print(6 * 7)\nprint(open({str(tmp_path / 'secret')!r}).read())"
    turns = [f"```run\n{script}\n```", "```try\n41\n```", "So:\n```text\n42\n```"]
    result, row, requests = converse(tmp_path, turns)
    assert (row["text"], row["turns"], row["evaluations"], result.samples) == ("42", 3, 1, 2)
    assert row["logprob"] == pytest.approx(sum(map(logprob_of, tokenise("42\n```"))))
    assert row["reply"][slice(*row["span"])] == "42\n```"
    shown = requests[-1].prompt
    assert "42\n" in shown and "PermissionError" in shown and "It scored 41." in shown and "hidden-text" not in shown
    assert result.usage.completion_tokens == 2 * sum(len(tokenise(turn)) + 1 for turn in turns)


def test_turns_and_drafts_are_capped_and_a_last_draft_is_the_answer(tmp_path):
    _, row, requests = converse(tmp_path, ["```try\n7\n```"], turns=4, evaluations=1)
    assert (row["score"], row["turns"], row["evaluations"], len(requests)) == (7, 4, 1, 1 + 2 * 4)
    assert "no drafts left" in requests[-1].prompt and "last reply" in requests[-1].prompt


def test_tokens_are_capped_and_a_script_is_no_answer(tmp_path):
    result, row, _ = converse(tmp_path, ["```run\n7\n```"], turns=50, sample_tokens=25)
    assert row["score"] is None and result.usage.completion_tokens <= 2 * 25
