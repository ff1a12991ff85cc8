import dataclasses
import inspect
import runpy
import tempfile

import pytest

import dme_plugin
from dme_plugin import InputError
from dme_plugin.pipelines.openevolve import EvolutionFailedError, EvolutionResult, Program, run_evolution
from dme_plugin.pipelines.openevolve.observers import POPULATION
from tests.mock_server import MockServer
from tests.openevolve.support import EVALUATOR, KEY, checkpoint_numbers, improve, paid, read_json, write_task


@pytest.fixture
def server():
    with MockServer(improve, key=KEY) as server:
        yield server


def evolve(folder, server, *, arguments=None, **config):
    program, evaluator, _, path = write_task(folder, server.url, **config)
    return run_evolution(program, evaluator, path, output_dir=folder / "out", **arguments or {})


def test_it_has_the_shape_of_its_namesake():
    stock = pytest.importorskip("openevolve")

    def parameters(function):
        return [(name, parameter.default) for name, parameter in inspect.signature(function).parameters.items()]

    def fields(cls):
        return [field.name for field in dataclasses.fields(cls)]

    assert parameters(run_evolution)[:-2] == parameters(stock.run_evolution)
    assert fields(EvolutionResult)[:-1] == fields(stock.EvolutionResult)
    assert fields(Program) == fields(stock.database.Program)


def test_lines_a_lambda_and_a_config_object(tmp_path, server, monkeypatch):
    stock = pytest.importorskip("openevolve.config")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    config, offset = stock.Config(), 10**6
    config.llm.models = [stock.LLMModelConfig(name="mock", api_key=KEY, api_base=server.url)]
    result = run_evolution(["value = 1"], lambda path: {"score": runpy.run_path(path)["value"] - offset}, config, 4)
    assert result.best_score == result.metrics["score"] == int(result.best_code.split()[4]) - offset > 1 - offset
    assert (result.output_dir, result.best_program.code, result.run.samples) == (None, result.best_code, 4)
    assert not list(tmp_path.glob("openevolve_*"))
    with pytest.raises(InputError, match="API key"):
        run_evolution(["value = 1"], lambda path, key=KEY: {}, config)


def test_source_text_and_a_kept_folder_that_can_be_resumed(tmp_path, server, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = run_evolution("value = 1", EVALUATOR, write_task(tmp_path, server.url)[-1], 4, cleanup=False, batch=2)
    assert result.output_dir == str(tmp_path / "openevolve_output")
    assert dme_plugin.resume(result.output_dir, samples=6).best.score > result.best_score


def test_what_has_no_meaning_or_is_mistyped_is_refused(tmp_path, server):
    program, evaluator, _, config = write_task(tmp_path, server.url)
    with pytest.raises(InputError, match="island_selector"):
        run_evolution(program, evaluator, config, island_selector=min)
    with pytest.raises(InputError, match=r"progam\.py"):
        run_evolution("progam.py", evaluator, config)
    with pytest.raises(InputError, match="holds the evaluator"):
        run_evolution(program, evaluator, config, output_dir=tmp_path)
    assert not paid(server)


def test_a_run_with_no_score_raises(tmp_path, server):
    with pytest.raises(EvolutionFailedError, match="broken"):
        evolve(tmp_path, server, evaluator="def evaluate(path): return {'error': 'broken'}")


def test_checkpoints_do_not_grow_and_an_ensemble_goes_on_at_a_new_endpoint(tmp_path, server):
    config = {"llm": {"secondary_model": "other", "secondary_model_weight": 1}, "checkpoint_interval": 40}
    result = evolve(tmp_path, server, max_iterations=80, **config)
    for number in 40, 80:
        folder = tmp_path / "out" / "checkpoints" / f"checkpoint_{number}"
        assert len(list((folder / "programs").iterdir())) == POPULATION
    assert read_json(folder / "best_program_info.json")["metrics"] == result.metrics
    assert {request.body["model"] for request in paid(server)} == {"mock", "other"}
    with MockServer(improve, key=KEY) as moved:
        later = evolve(tmp_path, moved, max_iterations=88, arguments={"checkpoint_path": folder}, **config)
    assert (later.run.samples, len(paid(moved))) == (88, 8)


def test_a_changed_task_starts_anew_from_the_best(tmp_path, server):
    first = evolve(tmp_path, server)
    negated = EVALUATOR.replace("runpy.run_path", "-runpy.run_path")
    checkpoint = {"checkpoint_path": tmp_path / "out" / "checkpoints" / "checkpoint_8"}
    second = evolve(tmp_path, server, evaluator=negated, max_iterations=12, arguments=checkpoint)
    assert (second.best_score, second.run.samples) == (-first.best_score, 4)
    assert checkpoint_numbers(tmp_path / "out") == [8, 12]
    assert [dme_plugin.show(folder).samples for folder in (tmp_path / "out" / "earlier").iterdir()] == [8]


@pytest.mark.parametrize(
    ("config", "samples"),
    [
        ({"early_stopping_patience": 6, "convergence_threshold": 1e9}, 8),
        ({"early_stopping_patience": 6}, 16),
        ({"early_stopping_patience": -1, "early_stopping_metric": "solved", "convergence_threshold": 1}, 4),
    ],
)
def test_early_stopping_counts_samples(tmp_path, server, config, samples):
    evaluator = EVALUATOR.replace('"length"', '"solved": 1, "length"')
    run = evolve(tmp_path, server, evaluator=evaluator, max_iterations=16, dme={"strategy": "dme"}, **config).run
    assert (run.samples, run.stopped) == (samples, "budget" if samples == 16 else "early_stopping")
