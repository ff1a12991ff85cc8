import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

import dme_plugin
from tests.commands import DME, dme, dme_json
from tests.mock_server import MockServer
from tests.openevolve.support import KEY, checkpoint_numbers, improve, paid, read_json, write_task

STOCK = Path(DME).with_name("openevolve-run")
EXAMPLE = Path(__file__).parents[2] / "examples" / "openevolve"


@pytest.fixture
def server():
    with MockServer(improve, key=KEY) as server:
        yield server


def stock(*arguments):
    if not STOCK.exists():
        pytest.skip("needs openevolve")
    done = subprocess.run([STOCK, *map(str, arguments)], capture_output=True, text=True, timeout=240)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done


def best_score(folder):
    return read_json(folder / "best_program_info.json")["metrics"]["combined_score"]


def test_a_run_writes_openevolves_outputs_and_goes_on_without_buying_again(tmp_path, server):
    task = write_task(
        tmp_path, server.url, checkpoint_interval=5, llm={"temperature": 0.7}, database={"num_islands": 2}
    )
    output = tmp_path / "openevolve_output"
    done = dme("openevolve", *task, "--logger-prefix", "left", "--strategy", "dme", "--json")
    first = json.loads(done.stdout)
    assert done.stderr.count("left: These config keys have no meaning under DME: database.num_islands") == 1
    assert (first["samples"], len(paid(server)), checkpoint_numbers(output)) == (8, 8, [5, 8])
    assert first["verdict"]["weights"] == "approximate" and "temperature is 0.7" in str(first["verdict"])
    assert {request.body["temperature"] for request in paid(server)} == {0.7}
    assert "- length: " in paid(server)[0].prompt
    assert (output / "best" / "best_program.py").read_text() == first["best"]["text"]
    assert read_json(output / "best" / "best_program_info.json")["generation"] == 2

    again = dme_json("openevolve", *task, "--checkpoint", output / "checkpoints" / "checkpoint_5", "-i", 12)
    assert (again["samples"], len(paid(server))) == (12, 12)
    resumed = dme_json("resume", output, "--samples", 16)
    assert checkpoint_numbers(output) == [5, 8, 10, 12, 15, 16]
    assert best_score(output / "best") == resumed["best"]["score"] > again["best"]["score"] > first["best"]["score"]
    assert len(list(dme_plugin.export(output))) == 17
    assert Path(dme("report", output).stdout.strip()).exists()
    assert not any(KEY.encode() in path.read_bytes() for path in output.rglob("*") if path.is_file())


def test_checkpoints_open_in_both_directions(tmp_path, server):
    task = write_task(tmp_path, server.url, checkpoint_interval=4, diff_based_evolution=False)
    output = tmp_path / "openevolve_output"
    stock(*task, "-i", 4)
    theirs, before = best_score(output / "best"), len(paid(server))

    ours = dme_json("openevolve", *task, "--checkpoint", output / "checkpoints" / "checkpoint_4", "-i", 12)
    assert (ours["samples"], len(paid(server)) - before, checkpoint_numbers(output)) == (8, 8, [4, 8, 12])
    assert next(dme_plugin.export(output))["score"] == theirs
    assert [best_score(folder) for folder in output.glob("earlier/*/best")] == [theirs]

    log = stock(*task, "--checkpoint", output / "checkpoints" / "checkpoint_12", "-i", 4, "-o", tmp_path / "on").stderr
    assert "Loaded database with 9 programs" in log and "missing" not in log
    children = [read_json(path) for path in (tmp_path / "on" / "checkpoints" / "checkpoint_16" / "programs").iterdir()]
    assert any(child["iteration_found"] > 12 for child in children)
    assert best_score(tmp_path / "on" / "best") >= ours["best"]["score"]


def test_a_rerun_keeps_the_earlier_run_and_a_refused_one_changes_nothing(tmp_path, server):
    task, output = write_task(tmp_path, server.url), tmp_path / "openevolve_output"
    first = dme_json("openevolve", *task)
    files = {path for path in output.rglob("*") if path.name != ".lock"}
    server.logprobs = False
    assert "--strategy archive" in dme("openevolve", *task, "--beta", 9, status=2).stderr
    assert {path for path in output.rglob("*") if path.name != ".lock"} == files

    second = dme_json("openevolve", *task, "--strategy", "archive", "-i", 4)
    (earlier,) = (output / "earlier").iterdir()
    assert (second["samples"], checkpoint_numbers(output), checkpoint_numbers(earlier)) == (4, [4], [8])
    assert dme_plugin.show(earlier).best.score == first["best"]["score"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_loses_no_sample(tmp_path, server, number):
    server.latency = lambda request, seed: 600 if request.number > 6 else 0
    task, output = write_task(tmp_path, server.url, checkpoint_interval=4), tmp_path / "openevolve_output"
    with subprocess.Popen([DME, "openevolve", *task], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        deadline = time.monotonic() + 120
        while not (len(paid(server)) == 8 and dme_plugin.show(output).samples == 6) and time.monotonic() < deadline:
            time.sleep(0.05)
        process.send_signal(number)
    assert process.returncode == (130 if number == signal.SIGINT else -number)
    assert (output / "best" / "best_program.py").exists()
    server.latency = 0
    latest = output / "checkpoints" / f"checkpoint_{checkpoint_numbers(output)[-1]}"
    assert dme_json("openevolve", *task, "--checkpoint", latest)["samples"] == 8
    assert len(paid(server)) == 8 + 2  # the two that never came back


def test_a_denial_stops_the_run_before_anything_is_spent(tmp_path, server):
    evaluator = """
        import os

        def evaluate(path, scale):
            try:
                return {"score": scale * len(open(os.path.dirname(__file__) + "/config.yaml").read())}
            except OSError as error:
                return {"score": 0, "error": str(error)}
    """
    task = *write_task(tmp_path, server.url, evaluator), "--evaluator-args", '{"scale": 2}'
    assert "allow: {read:" in dme("openevolve", *task, status=2).stderr
    assert not paid(server) and not (tmp_path / "openevolve_output").exists()
    done = dme("openevolve", *task, "--set", f"allow.read={tmp_path / 'config.yaml'}", "-t", 1)
    assert "mean of its numeric metrics" in done.stderr and "target reached" in done.stdout


def test_mistyped_arguments_are_refused(tmp_path, server):
    program, evaluator, *config = write_task(tmp_path, server.url)
    assert "absent.yaml" in dme("openevolve", program, evaluator, "-c", "absent.yaml", status=2).stderr
    assert "absent.py" in dme("openevolve", program, "absent.py", *config, status=2).stderr
    assert "metadata.json" in dme("openevolve", program, evaluator, *config, "--checkpoint", tmp_path, status=2).stderr
    assert not server.requests


def test_the_example_runs_on_the_endpoint_that_the_flags_name(tmp_path):
    reply = "```python\ndef approximate(x):\n    return x - x**3 / 6\n```"
    with MockServer(lambda request, seed: reply) as server:
        arguments = "initial_program.py", "evaluator.py", "-c", "config.yaml", "-o", tmp_path, "-i", 8
        flags = "--api-base", server.url, "--primary-model", "mine"
        result = dme_json("openevolve", *arguments, *flags, cwd=EXAMPLE, env=os.environ | {"OPENAI_API_KEY": ""})
    assert result["best"]["score"] == pytest.approx(0.9434, abs=1e-4)
    assert "with the function alone" in paid(server)[0].prompt and paid(server)[0].body["model"] == "mine"
