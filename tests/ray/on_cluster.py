"""Tests on a two-node cluster. test_ray.py runs them in a network namespace. The last one kills a node."""

import asyncio
import signal
import subprocess
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import ray

import dme_plugin
from dme_plugin import InputError
from dme_plugin.config.build import build, build_evaluator
from dme_plugin.config.resolve import resolve
from dme_plugin.executors.ray import RayExecutor, RaySettings
from tests.commands import DME, dme_json
from tests.mock_server import MockServer
from tests.ray.cluster import ADDRESS, Node, until
from tests.ray.probe import Probe

SANDBOX = "dme_plugin.sandbox.supervisor"
ANY_VALUE = "def score(value):\n    return 1.0\n"


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory(prefix="ray") as root, tempfile.TemporaryDirectory() as private:
        nodes = [Node(Path(root), private, head=True)]
        try:
            nodes[0].wait()
            nodes.append(Node(Path(root), private, head=False, gpus=1))
            nodes[1].wait()
            yield SimpleNamespace(nodes=nodes, root=Path(root), private=Path(private))
        finally:
            for node in nodes:
                node.kill()


@pytest.fixture
def folder(cluster):
    """A folder that no node can see."""
    return Path(tempfile.mkdtemp(dir=cluster.private))


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def function_problem(folder, verifier=ANY_VALUE, **files):
    problem = "prompt: Go.\nevaluator: {kind: function, function: solve, verifier: 'score.py:score', preload: []}\n"
    return write(folder, {"problem.yaml": problem, "score.py": verifier, **files})


def executor(problem, **settings):
    spec = resolve(problem, {"executor": "ray", "address": ADDRESS, **settings})
    return build("executors", spec.executor, build_evaluator(spec))


def using(*executors, then):
    async def main():
        try:
            await asyncio.gather(*(each.start() for each in executors))
            return await then()
        finally:
            await asyncio.gather(*(each.aclose() for each in executors))

    return asyncio.run(main())


def returning(expression):
    return f"import os, time\ndef solve():\n    return {expression}\n"


def test_candidates_spread_over_the_nodes_in_the_sandbox_without_our_keys(cluster, folder, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-only-on-the-driver")
    allow = {"env": ["DME_TEST_NODE", "OPENAI_API_KEY"], "gpu": True}
    plain = executor(function_problem(folder), allow=allow)
    on_gpu = executor(folder, allow=allow, gpus=1)
    names = ("DME_TEST_NODE", "OPENAI_API_KEY", "OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES")
    report = returning(f"time.sleep(0.2) or [os.environ.get(name) or '' for name in {names}]")

    async def work():
        assert (plain.capacity, on_gpu.capacity) == (2, 1)
        spread = await asyncio.gather(*(plain.evaluate(report) for _ in range(6)))
        assert {each.construction for each in spread} == {b'["head","","1",""]', b'["worker","","1",""]'}
        assert (await on_gpu.evaluate(report)).construction == b'["worker","","1","0"]'
        refused = await plain.evaluate(returning(f"open({str(cluster.nodes[0].log)!r}).read()"))
        assert (refused.status, "allow:" in refused.feedback) == ("error", True)

    using(plain, on_gpu, then=work)
    assert not ray.is_initialized()
    until(lambda: not any(node.running(SANDBOX) for node in cluster.nodes))


def test_a_tree_is_shipped_and_each_patch_gets_a_clean_copy(cluster, folder):
    problem = "prompt: Go.\nfiles: [lib]\nevaluator: {kind: command, command: ./run.sh}\n"
    write(folder, {"problem.yaml": problem, "run.sh": "#!/bin/sh\ncat link/n; echo 9 > lib/n", "lib/n": "1\n"})
    (folder / "run.sh").chmod(0o755)
    (folder / "link").symlink_to("lib")
    remote = executor(folder)
    patches = [remote.evaluator.tree.patch({"lib/n": f"{n}\n"}) for n in (2, 1, 3, 1, 1)]

    async def work():
        assert [each.score for each in await asyncio.gather(*map(remote.evaluate, patches))] == [2, 1, 3, 1, 1]

    using(remote, then=work)


def test_a_task_folder_is_shipped_without_its_dotfiles_while_another_run_shares_the_cluster(cluster, folder):
    evaluate = "import pathlib, sys\nfrom lib.maths import twice\n"
    evaluate += "print(twice(pathlib.Path(sys.argv[1]).read_text()) + int(open('data/offset.txt').read()))\n"
    problem = "prompt: Go.\nevaluator: {kind: command, folder: ../task, command: [python, run.py, '{program}']}\n"
    files = {"run.py": evaluate, "lib/maths.py": "twice = lambda text: 2 * int(text)", "data/offset.txt": "100"}
    write(folder / "task", {**files, ".env": "KEY=never-shipped"})
    command = executor(write(folder / "problem", {"problem.yaml": problem}))
    verifier = (
        "import pathlib\ndef score(value):\n    return len(pathlib.Path(__file__).with_name('words').read_text())"
    )
    function = executor(function_problem(folder / "other", verifier, words="four"), ship=[folder / "other"])

    evolved = {"e.py": "from lib import N\nevaluate = lambda path: {'combined_score': N + int(open('n').read())}"}
    evolved |= {"lib.py": "N = 5", "n": "2", "problem.yaml": "prompt: Go.\nevaluator: {kind: openevolve, file: e.py}"}
    openevolve = executor(write(folder / "evolved", evolved))

    async def work():
        calls = command.evaluate("21"), function.evaluate(returning("0")), openevolve.evaluate("")
        assert [outcome.score for outcome in await asyncio.gather(*calls)] == [142, 4, 7]
        await function.aclose()
        assert (await command.evaluate("1")).score == 102

    using(command, function, openevolve, then=work)
    assert list(cluster.root.rglob("offset.txt"))
    assert not list(cluster.root.rglob(".env"))


def test_cancelling_ends_the_candidate_and_a_bad_set_up_is_refused(cluster, folder):
    running = executor(function_problem(folder))

    def sleepers():
        return [process for node in cluster.nodes for process in node.running("sleep 987")]

    async def work():
        task = asyncio.create_task(running.evaluate(returning("os.system('sleep 987')")))
        await asyncio.to_thread(until, sleepers)
        task.cancel()
        await asyncio.wait([task])
        await asyncio.to_thread(until, lambda: not sleepers(), 20)
        assert (await running.evaluate(returning("1"))).score == 1
        broken = executor(function_problem(folder / "broken", "import not_installed"))
        for other, message in (broken, r"(?s)on node .*not_installed"), (executor(folder, cpus=2), "no node"):
            with pytest.raises(InputError, match=message):
                await other.start()
            await other.aclose()

    using(running, then=work)


def probe(folder):
    """On the worker node alone, which reads `folder` in place."""
    evaluator = Probe(dme_plugin.Settings(), dme_plugin.EvaluatorContext(write(folder, {"score": "1"})))
    return RayExecutor(RaySettings(address=ADDRESS, gpus=1), evaluator)


def test_a_cancelled_evaluation_cleans_up_or_else_its_worker_is_killed(cluster, tmp_path, monkeypatch):
    running = probe(tmp_path)

    async def cancel(text):
        task = asyncio.create_task(running.evaluate(text))
        await asyncio.to_thread(until, (tmp_path / text).exists)
        task.cancel()
        await asyncio.wait([task])

    async def work():
        monkeypatch.setattr("dme_plugin.executors.ray._CANCEL_SECONDS", 60)
        await cancel("wait")
        assert (tmp_path / "cleaned up").exists()
        monkeypatch.setattr("dme_plugin.executors.ray._CANCEL_SECONDS", 0.5)
        await cancel("block")
        assert (await asyncio.wait_for(running.evaluate("score"), 60)).score == 1  # it needs the only GPU

    using(running, then=work)


def test_starts_seconds_errors_and_changed_files_reach_the_driver(cluster, tmp_path, monkeypatch):
    running, put, uploads = probe(write(tmp_path, {"late": "2"})), ray.put, []

    async def work():
        monkeypatch.setattr(ray, "put", lambda value: uploads.append(value) or put(value))
        outcomes = await asyncio.gather(*(running.evaluate_from("", bytes(size)) for size in [10**6] * 3 + [0]))
        assert [outcome.score for outcome in outcomes] == [10**6] * 3 + [0]
        assert all(outcome.seconds > 0 for outcome in outcomes)
        assert list(map(len, uploads)) == [10**6, 0]
        with pytest.raises(InputError, match=r"on node .*: the disk is full\nMake room"):
            await running.evaluate("fail")
        for name, before in ("score", "1"), ("late", "2"):
            assert (await running.evaluate(name)).score == int(before)
            (tmp_path / name).write_text("1000")
            with pytest.raises(InputError, match=f"{name} is not as it was"):
                await running.evaluate(name)
            (tmp_path / name).write_text(before)

    using(running, then=work)


def test_a_study_shares_the_cluster_and_ctrl_c_leaves_nothing_on_it(cluster, folder, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", ADDRESS)
    study = "strategies: [dme, best-of-n]\nproblems: [problem.yaml]\nseeds: 1\nsettings: {samples: 4, batch: 2}\n"
    function_problem(folder, **{"study.yaml": study})
    value = "1"
    with MockServer(lambda request, seed: f"```python\n{returning(value)}```") as server:
        flags = ["--executor", "ray", "--model", "vllm/mock", "--base-url", server.url]
        dme_json("compare", "study.yaml", *flags, "--parallel", 2, "--out", "study", cwd=folder)
        runs = [dme_plugin.show(journal.parent) for journal in (folder / "study").rglob("journal.sqlite")]
        assert [(run.samples, run.best.score) for run in runs] == [(4, 1)] * 2
        value = "os.system('sleep 987')"
        with subprocess.Popen([DME, "run", ".", *flags], cwd=folder) as run:
            until(lambda: any(node.running("sleep 987") for node in cluster.nodes))
            run.send_signal(signal.SIGINT)
            assert run.wait(30) == 130
    until(lambda: not any(node.running(word) for node in cluster.nodes for word in ("sleep 987", SANDBOX)), 30)


def test_a_run_that_loses_a_node_equals_a_local_run(cluster, folder):
    verifier = "from helper import PEAK\ndef score(value):\n    return -abs(value - PEAK)\n"
    problem = function_problem(folder, verifier, **{"helper.py": "PEAK = 500\n"})
    worker, midway, killed = cluster.nodes[1], threading.Event(), threading.Event()

    def reply(request, seed):
        value = "None" if seed % 7 == 0 else seed % 1000
        return "```python\n" + returning(f"os.system('sleep 0.25') or {value}") + "```"

    class Watch(dme_plugin.Observer):
        def on_step(self, chain, step, selection):
            midway.set()

    def kill_while_it_evaluates():
        midway.wait()
        until(lambda: worker.running("sleep 0.25"))
        worker.kill()
        killed.set()

    with MockServer(reply) as server:
        settings = {"model": "vllm/mock", "base_url": server.url, "strategy": "dme", "samples": 18, "batch": 6}
        local = dme_plugin.run(problem, out=folder / "local", **settings)
        threading.Thread(target=kill_while_it_evaluates, daemon=True).start()
        remote = dme_plugin.run(
            problem, out=folder / "ray", executor="ray", address=ADDRESS, observers=[Watch()], **settings
        )

    def rows(result):
        keys = ("id", "parent", "status", "score", "text")
        return [[row[key] for key in keys] for row in dme_plugin.export(result.run_dir)]

    assert killed.is_set()
    assert rows(remote) == rows(local)
    assert {status for _, _, status, _, _ in rows(remote)} == {"ok", "invalid"}
