"""Whole runs against an endpoint that misbehaves."""

import random
import signal
import subprocess
import sys
import time

import pytest

import dme_plugin
from dme_plugin import DMEError, ModelError
from tests.mock_server import Answer, MockServer, Response, logprob_of, tokenise
from tests.remote.helpers import choice, serving
from tests.toy import NUMBERS

KEY = "sk-test-0123456789abcdefWXYZ"


def regex(request, seed):
    return f"```\n\\d{{{seed % 97}}}:\n```"


def run(server, out, **settings):
    settings = {
        "model": "vllm/mock",
        "model.retry_delay": 0.001,
        "samples": 40,
        "batch": 4,
        "max_tokens": 64,
        **settings,
    }
    return dme_plugin.run("clock_time", base_url=server.url, out=out, **{"strategy": "dme"} | settings)


def records(folder):
    return [(row["text"], row["status"], row["parent"], row["logprob"]) for row in dme_plugin.export(folder)]


def test_faults_leave_no_trace_in_a_run(tmp_path):
    rng = random.Random(0)
    faults = [Response(429, "busy"), Response(500, "oops"), Response(body={"choices": []}), None, None, None]
    with MockServer(regex) as calm, MockServer(regex, lambda r: r.number and rng.choice(faults)) as stormy:
        run(calm, tmp_path / "calm")
        result = run(stormy, tmp_path / "stormy")
    assert result.counts == {"ok": 40} and len(stormy.requests) > len(calm.requests)
    assert records(tmp_path / "stormy") == records(tmp_path / "calm")
    for text, _, _, logprob in records(tmp_path / "calm"):
        assert logprob == pytest.approx(sum(map(logprob_of, tokenise(f"{text}\n```"))))


def test_a_key_revoked_mid_run_is_in_no_file_and_the_run_resumes(tmp_path, monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", KEY)
    with MockServer(regex, lambda r: Response(401, f"{KEY} was revoked") if r.number == 4 else None) as server:
        with pytest.raises(ModelError, match=r"\[key\] was revoked"):
            run(server, tmp_path / "run")
        assert dme_plugin.show(tmp_path / "run").samples == 12
        assert dme_plugin.resume(tmp_path / "run").counts == {"ok": 40}
        assert server.stats()["replies"] == 40 + 2 * 2  # nothing bought twice, besides the probes
    assert not any(KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_without_logprobs_dme_spends_nothing_and_archive_runs(tmp_path):
    with MockServer(regex, logprobs=False) as server:
        with pytest.raises(DMEError, match="archive"):
            run(server, tmp_path / "dme")
        assert len(server.requests) == 1
        assert run(server, tmp_path / "archive", strategy="archive").counts == {"ok": 40}


def test_without_logprobs_a_scorer_gives_approximate_weights(tmp_path):
    pytest.importorskip("transformers")
    scorer = {"scorer": "local/HuggingFaceTB/SmolLM2-135M-Instruct", "scorer.threads": 1}
    with MockServer(regex, logprobs=False) as server:
        result = run(server, tmp_path / "run", samples=4, batch=2, **scorer)
    assert result.verdict.weights == "approximate"
    assert [logprob < 0 for *_, logprob in records(tmp_path / "run")] == [True] * 4


def test_a_cap_counts_the_prompts_of_a_server_that_reports_no_usage(tmp_path):
    problem = NUMBERS | {"prompt": "word " * 1000}
    with serving(choice("7", ["7"])) as server:
        settings = {"model": "vllm/mock", "base_url": server.url, "samples": 40, "batch": 1, "max_tokens": 8}
        result = dme_plugin.run(problem, out=tmp_path, max_total_tokens=20_000, **settings)
    assert result.stopped == "max_total_tokens"
    assert 0 < sum(len(tokenise(request.prompt)) for request in server.requests if not request.is_probe) <= 20_000


@pytest.mark.parametrize(
    "key", [KEY, "gsk_aB3dE6gH9jK2mN5p", "AKIAIOSFODNN7EXAMPLE", "secret123", "HELD_ELSEWHERE", 12345678]
)
@pytest.mark.parametrize("role", ["model", "scorer"])
def test_a_key_given_for_its_variables_name_is_neither_shown_nor_stored(tmp_path, monkeypatch, role, key):
    monkeypatch.setenv("MY_API_KEY", "HELD_ELSEWHERE")
    with MockServer() as server, pytest.raises(DMEError, match="api_key_env: takes the name") as caught:
        run(server, tmp_path / "run", **{role: "vllm/mock", f"{role}.api_key_env": key})
    assert str(key) not in str(caught.value) and not list(tmp_path.iterdir()) and not server.requests


def test_replies_that_arrive_while_the_run_is_suspended_are_not_bought_again(tmp_path):
    def hold(request, seed):
        if len(server.requests) == 1 + 4:
            process.send_signal(signal.SIGSTOP)
            suspended.append(True)
        return 0.5

    suspended = []
    with MockServer(regex, latency=hold) as server:
        options = f"--model vllm/mock --base-url {server.url} --samples 4 --batch 4 --out {tmp_path}"
        command = [
            sys.executable,
            "-m",
            "dme_plugin",
            "run",
            "clock_time",
            *options.split(),
            "--set",
            "model.timeout=3",
            "--set",
            "max_tokens=999",
        ]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while not suspended and process.poll() is None:
                time.sleep(0.05)
            time.sleep(3.5)
            process.send_signal(signal.SIGCONT)
    assert process.returncode == 0 and len(server.requests) == 1 + 4


def test_behind_a_gateway_that_cuts_silent_requests_no_reply_is_lost(tmp_path):
    with MockServer(regex, latency=lambda request, seed: 0.8 * (seed % 2), gateway=0.6, trickle=True) as server:
        result = run(server, tmp_path / "streamed", samples=8, batch=8, max_tokens=999)
        assert (result.counts, result.verdict.weights, len(server.requests)) == ({"ok": 8}, "exact", 1 + 8)
        result = run(server, tmp_path / "whole", samples=8, batch=8, max_tokens=999, **{"model.stream": False})
    assert 0 < result.counts["broken"] < 8 and result.usage.completion_tokens > 2 * 999 * result.counts["broken"]


def test_a_broken_reply_is_recorded_and_reported_and_never_a_parent(tmp_path):
    def reply(request, seed):
        return Answer(
            f"{regex(request, seed)}\nThat is the whole answer, as you can see from it.", breaks="cut" * (seed % 3 == 0)
        )

    with MockServer(reply) as server:
        result = run(server, tmp_path, max_tokens=999)
    rows = list(dme_plugin.export(tmp_path))
    broken = {row["id"] for row in rows if row["status"] == "broken"}
    assert len(broken) == result.counts["broken"] > 0 and not broken & {row["parent"] for row in rows}
    assert len(server.requests) == 1 + 40 and all(row["score"] is None for row in rows if row["id"] in broken)
    assert "the connection broke" in str(result)


def test_one_refused_prompt_costs_one_request(tmp_path):
    refusal = Response(400, {"error": {"message": "Invalid prompt.", "code": "invalid_prompt"}})
    with MockServer(regex, lambda request: refusal if request.number == 3 else None) as server:
        assert run(server, tmp_path).counts == {"ok": 36, "refused": 4}


def test_a_change_of_model_lowers_the_verdict(tmp_path):
    def reply(request, seed):
        server.answers_as = "other" if request.number > 3 else None
        return regex(request, seed)

    with MockServer(reply) as server:
        verdict = run(server, tmp_path).verdict
    assert verdict.weights == "approximate" and "now answers as other" in " ".join(verdict.notes)
