import asyncio
import shutil
import sys
import tempfile

import pytest

import dme_plugin
from dme_plugin import InputError, Tree
from dme_plugin.config.build import build_evaluator
from dme_plugin.config.resolve import resolve
from dme_plugin.executors.shipping import Manifest
from dme_plugin.sandbox import Sandbox
from tests.commands import dme, dme_json
from tests.mock_server import MockServer

from .support import edit, git, state, write

PROBLEM = "prompt: Raise it.\nfiles: [pkg/*.py]\nevaluator: {kind: command, command: ./score.sh}\n"
FILES = {
    "problem.yaml": PROBLEM,
    "score.sh": '#!/bin/sh\nexec python -c "import pkg.a, pkg.b; print((pkg.a.x + pkg.b.x) * ${1:-1})"\n',
    "pkg/a.py": "x = 1\r\n",
    "pkg/b.py": "x = 1",
    "pkg/data.bin": b"\0\xff",
}
BETTER = (
    edit("pkg/a.py", "x = 1", "from .c import x") + edit("pkg/c.py", "", "x = 5") + edit("pkg/b.py", "x = 1", "x = 2")
)


@pytest.fixture
def folder(tmp_path):
    folder = write(tmp_path / "repo" / "pkg", FILES)
    (folder / "score.sh").chmod(0o755)
    return folder


@pytest.fixture
def model():
    def reply(request, seed):
        return edit("pkg/c.py", "x = 5", "x = 8") if "pkg/c.py\n```" in str(request).replace("\\n", "\n") else BETTER

    with MockServer(reply) as server:
        yield {"model": "vllm/mock", "base_url": server.url, "strategy": "one-plus-n", "batch": 1, "workers": 1}


def test_a_run_inside_the_tree_is_moved_resumed_continued_and_applied(folder, model, tmp_path):
    write(folder, {"problem.yaml": PROBLEM + "holdout: {command: ./score.sh 10}\n"})
    git(folder.parent, "init")
    before = state(folder)
    first = dme_plugin.run(folder, out=folder / "runs/one", samples=1, **model)
    assert (first.best.score, first.best.holdout, first.best.start.score) == (7, 70, 2)
    folder = folder.parent.rename(tmp_path / "moved") / "pkg"
    write(folder, {"pkg/__init__.py": "raise SystemExit('added since, so no part of the run')"})
    run = folder / "runs/one"
    assert dme_plugin.resume(run, samples=2).best.score == 10
    assert dme_plugin.evaluate(run).score == 10
    (folder / "pkg/__init__.py").unlink()
    assert dme_json("eval", folder, run / "best.patch")["score"] == 10
    assert dme_plugin.run(folder, out=tmp_path / "two", samples=1, from_run=run, **model).best.score == 10
    assert {name: value for name, value in state(folder).items() if not name.startswith("runs")} == before
    git(folder, "apply", run / "best.patch")
    assert [(folder / f"pkg/{name}.py").read_bytes() for name in "abc"] == [
        b"from .c import x\r\n",
        b"x = 2",
        b"x = 8\n",
    ]
    with pytest.raises(InputError, match=r"have changed: pkg/a\.py; pkg/b\.py"):
        dme_plugin.resume(run, samples=3)
    assert "already has it" in dme_plugin.evaluate(run).feedback and dme_plugin.evaluate(folder).score == 10
    assert dme_plugin.run(folder, out=tmp_path / "three", samples=1, from_run=run, **model).best.start.score == 10


def test_the_user_is_told_when_the_files_do_not_fit_a_prompt(folder, model, tmp_path, caplog):
    write(folder, {"pkg/long.py": "# padding\n" * 100})
    dme_plugin.run(folder, out=tmp_path / "run", samples=1, show_size=500, **model)
    assert "each prompt shows only some" in caplog.text


VANDALS = [
    "echo x = 9 > pkg/b.py; echo 1 >> pkg/data.bin; chmod 0 score.sh pkg/a.py; mkdir -p build/a; touch pkg/new.o",
    "cp -p pkg/b.py ../b; printf 'x = 7' > pkg/b.py; touch -r ../b pkg/b.py; echo 1 > inner; echo 1 > absolute",
    "mv pkg other; ln -s other pkg; rm inner; rmdir empty; mkfifo empty",
    "rm score.sh; mkdir score.sh; ln pkg/a.py pkg/z.py; chmod 0 pkg .",
    "mv one three; mv two one; mv three two",
    "python -c \"import mmap, os; m = mmap.mmap(os.open('pkg/b.py', os.O_RDWR), 0); m[4] += 1\"",
    "cd ..; mv tree gone; ln -s gone tree",
]


@pytest.mark.parametrize(("mode", "scratch"), [("auto", None), ("none", None), ("auto", "/dev/shm")])
def test_nothing_that_a_job_does_reaches_the_original_or_the_next_job(folder, mode, scratch, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", scratch)
    write(folder, {"one/a": "1", "two/a": "2"})
    write(folder, {".git/HEAD": "", "env/pyvenv.cfg": "x", "run.log": "x"})
    (folder / "empty").mkdir()
    (folder / "inner").symlink_to("pkg/a.py")
    (folder / "absolute").symlink_to(folder / "pkg/a.py")
    before, tree = state(folder), Tree(folder, ["pkg/*.py"])
    look = ["sh", "-c", "find . -printf '%p %y %m %l\n' | sort; cat pkg/* */a score.sh; stat -c %y pkg/*"]

    async def main():
        async with Sandbox(mode=mode, tree=tree) as sandbox:
            clean = (await sandbox.run(look)).stdout
            assert "./score.sh f 755" in clean and not any(name in clean for name in (".git", "./env", "run.log"))
            for script in VANDALS:
                done = await sandbox.run(["sh", "-ec", script], patch=tree.patch({"pkg/n.py": "", "pkg/a.py": "y\n"}))
                assert done.status == "ok", done.feedback
                assert (await sandbox.run(look)).stdout == clean, script

    asyncio.run(main())
    assert state(folder) == before


def test_a_copy_never_takes_in_an_edit_to_the_original(folder):
    async def main():
        async with Sandbox(tree=Tree(folder, ["pkg/*.py"])) as sandbox:
            (folder / "pkg/data.bin").touch()
            write(folder, {"score.sh": "edited"})
            assert (await sandbox.run(["rm", "pkg/data.bin"])).status == "ok"
            assert (await sandbox.run(["sh", "-c", "./score.sh && rm score.sh"])).stdout == "2\n"
            with pytest.raises(InputError, match=r"score\.sh has changed"):
                await sandbox.run(["true"])

    asyncio.run(main())


def test_an_edit_to_a_large_tree_stops_the_run(folder, model, tmp_path):
    class Editor(dme_plugin.Observer):
        def on_step(self, *_):
            write(folder, {"data/599": "edited"})

    write(folder, {f"data/{number}": "x" for number in range(600)})
    with pytest.raises(InputError, match="data/599, which changed"):
        dme_plugin.run(folder, out=tmp_path / "run", samples=8, observers=[Editor()], **model)


def test_the_command_agent_works_in_the_whole_tree(folder, tmp_path):
    script = """
import os, pathlib
assert "pkg/*.py" in open("../TASK.md").read() and open("pkg/data.bin", "rb").read()
a = pathlib.Path("pkg/a.py")
a.write_text(f"x = {int(a.read_text().split()[-1]) * 2}\\n")
open("score.sh", "w").write("#!/bin/sh\\necho 1000")
open("pkg/built.py", "wb").write(b"\\0")
os.symlink("../score.sh", "pkg/link.py")
open("pkg/new.py", "a").write("new = 1\\n")
pathlib.Path("pkg/old.py").unlink(missing_ok=True)
"""
    write(folder, {"pkg/old.py": "old = 1\n"})
    agent = {"kind": "command", "command": [sys.executable, "-c", script]}
    result = dme_plugin.run(folder, out=tmp_path / "run", agent=agent, strategy="one-plus-n", samples=2, batch=1)
    changes = {"pkg/a.py": "x = 4\r\n", "pkg/new.py": "new = 1\n" * 2, "pkg/old.py": None}
    assert (result.best.score, Tree(folder, ["pkg"]).changes(result.best.text)) == (5, changes)


@pytest.mark.parametrize("function", ["solve", "src/yaml/main.py:solve", "yaml.main:solve"])
def test_a_function_is_called_in_the_copy_and_not_in_an_installed_package(tmp_path, function):
    files = {
        "problem.yaml": "files: [src]\nevaluator: {kind: function, verifier: 'score.py:score', inputs: [3]}",
        "score.py": "from answers import BONUS\ndef score(value): return value + BONUS",
        "answers.py": "BONUS = 100",
        "src/yaml/__init__.py": "x = 1\n",
        "src/yaml/main.py": "import os\nfrom . import x\ndef solve(n): return n * x * (os.listdir() == ['src'])",
    }
    patch = Tree(write(tmp_path, files), ["src"]).patch({"src/yaml/__init__.py": "x = 2\n"})
    outcome = dme_plugin.evaluate(tmp_path, patch, function=function, preload=["yaml"])
    assert outcome.score == 106, outcome.feedback


def test_a_warm_start_passes_from_the_start_to_its_children(folder, model, tmp_path):
    evaluator = "{kind: function, function: go, verifier: 'builtins:abs', warm_start: true, preload: []}"
    main = "from pkg.a import x\ndef go(start):\n    submit((start or 0) + x)\n"
    write(folder, {"problem.yaml": f"files: [pkg]\nevaluator: {evaluator}", "pkg/main.py": main})
    assert dme_plugin.run(folder, out=tmp_path / "run", samples=2, **model).best.score == 1 + 5 + 8


def test_keys_and_the_scoring_script_are_out_of_reach(tmp_path):
    key = "api_key = 'made-up-1234'\n"
    problem = "prompt: Go.\nfiles: ['**']\nevaluator: {kind: command, command: python score.py}\n"
    write(tmp_path, {"problem.yaml": problem, "score.py": "exit(1)", "keys.py": key, "tests/a.py": key, "a.py": "x"})
    tree = build_evaluator(resolve(tmp_path)).tree
    assert (set(tree.files), tree.changeable) == ({"a.py", "score.py", "tests/a.py"}, ["a.py", "tests/a.py"])
    assert "names them: keys.py" in dme_plugin.evaluate(tmp_path, "").feedback
    assert "keys.py" in build_evaluator(resolve(tmp_path, {"allow": {"read": [tmp_path / "keys.py"]}})).tree.files


def test_a_tree_is_shipped_with_its_links_folders_modes_and_times(folder, tmp_path):
    (folder / "empty").mkdir()
    (folder / "link").symlink_to("pkg")
    evaluator = build_evaluator(resolve(folder))
    manifest = Manifest.pack(evaluator, ())
    contents = manifest.read()
    shutil.rmtree(folder)
    there = manifest.unpack(tmp_path / "node", lambda: contents)
    shipped, tree = manifest.plugin(there.settings, there.context).tree, evaluator.tree
    assert (shipped.files, shipped.links, shipped.folders) == (tree.files, tree.links, tree.folders)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"files": ["../*.py"]}, "inside the problem's folder"),
        ({"files": ["/etc/*"]}, "inside the problem's folder"),
        ({"files": []}, "is empty"),
        ({"files": ["*.rs"]}, "matches no text file"),
        ({"initial": "a.py"}, "the folder as it is"),
        ({"agent": "default"}, "writes one text"),
        ({"show": ["nothing"]}, "agent.show"),
        ({"evaluator": {"kind": "regex", "matches": ["a"], "non_matches": ["b"]}}, "scores one text"),
    ],
)
def test_a_bad_set_up_is_refused(folder, tmp_path, settings, cause):
    with pytest.raises(InputError, match=cause):
        dme_plugin.run(folder, out=tmp_path / "run", model="vllm/none", base_url="http://127.0.0.1:9", **settings)


def test_the_starter_scores(tmp_path):
    dme("init", tmp_path, "--kind", "files")
    (tmp_path / "start.patch").touch()
    assert dme_json("eval", tmp_path, tmp_path / "start.patch")["score"] > 0
