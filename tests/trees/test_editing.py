import pytest

from dme_plugin import AgentContext, Candidate, Capabilities, Propose, Sampling, Tree
from dme_plugin.agents.edit import EditAgent, EditSettings
from tests.agents.helpers import propose

from .support import edit, state, write

FILES = {
    "pkg/a.py": "x = 1\ny = 1\n",
    "pkg/b.py": "\ufeffx = 1\r\ny = 1\nz = 1\r\n",
    "pkg/marked.py": "fixed = 1\n# EVOLVE-BLOCK-START\nfree = 1\n# EVOLVE-BLOCK-END\n",
    "pkg/latin.py": b"\xe9 = 1\n",
    "pkg/held.py": "x = 1\n",
    "tests/test_a.py": "x = 1\n",
}


@pytest.fixture
def tree(tmp_path):
    folder = write(tmp_path / "problem", FILES)
    write(tmp_path, {"outside/a.py": "x = 1\n"})
    (folder / "pkg/link.py").symlink_to(tmp_path / "outside/a.py")
    (folder / "pkg/out").symlink_to(tmp_path / "outside")
    (folder / "pkg/tests").symlink_to("../tests")
    return Tree(folder, ["pkg/**/*.py"], hidden=[folder / "pkg/held.py"])


def child(tree, reply, parent=None):
    return propose("edit", reply, parent=parent, context={"tree": tree})


def test_one_reply_edits_adds_and_deletes_and_its_child_goes_on_from_there(tree):
    reply = edit("pkg/b.py", "x = 1", "x = 2\nw = 2") + edit("pkg/new/c.py", "", "c = 1") + edit("pkg/a.py", "", "")
    first = child(tree, reply).text
    changed = {"pkg/a.py": None, "pkg/b.py": "\ufeffx = 2\r\nw = 2\r\ny = 1\nz = 1\r\n"}
    assert tree.changes(first) == changed | {"pkg/new/c.py": "c = 1\n"}
    assert child(tree, edit("pkg/new/c.py", "c = 1", ""), first).text == tree.patch(changed)


@pytest.mark.parametrize(
    "line",
    [
        "`pkg/a.py`",
        "**pkg/a.py**:",
        "### File: ./pkg/a.py",
        "pkg/a.py\n```python",
        "```py\npkg/a.py",
        "In `pkg/a.py`, do:",
    ],
)
def test_a_path_may_be_dressed_up_and_holds_for_the_next_hunk(tree, line):
    reply = "Unlike pkg/b.py:\n\n" + edit(line, "x = 1", "x = 2") + edit("\nAnd then:", "y = 1", "y = 2")
    assert tree.changes(child(tree, reply).text) == {"pkg/a.py": "x = 2\ny = 2\n"}


@pytest.mark.parametrize("parts", [("x = 1", "x = 2"), ("", "x = 2"), ("", "")])
def test_no_other_path_can_be_touched(tree, tmp_path, parts):
    before = state(tmp_path)
    names = "../outside/a.py pkg/../tests/test_a.py tests/test_a.py pkg/link.py pkg/out/a.py pkg/out/new.py pkg/held.py"
    names += f" pkg/tests/test_a.py pkg/.hidden/a.py pkg/latin.py pkg/a.py/b.py ~/a.py pkg\\a.py pkg/{'n' * 300}.py"
    for name in *names.split(), tmp_path / "outside/a.py", tree.folder / "pkg/a.py":
        proposal = child(tree, edit("pkg/a.py", "y = 1", "y = 2") + edit(name, *parts))
        assert (proposal.failure, proposal.text) == ("bad_path", ""), name
    assert state(tmp_path) == before


@pytest.mark.parametrize(
    ("reply", "status", "cause"),
    [
        (edit("", "x = 1", "x = 2"), "bad_diff", "no file's path"),
        (edit("pkg/a.py", "q = 1", "x = 2"), "no_match", "In pkg/a.py"),
        (edit("pkg/a.py", "", "import os"), "no_match", "the file exists"),
        (edit("pkg/c.py", "x = 1", "x = 2"), "no_match", "no such file"),
        (edit("pkg/a.py", "x = 1", "x = 1"), "no_change", "the same"),
        (edit("pkg/a.py", "x = 1", "\0"), "bad_path", "not be text"),
        (edit("pkg/c.py", "", "c") + edit("pkg/c.py/d.py", "", "d"), "bad_path", "inside another"),
        (edit("pkg/marked.py", "fixed = 1", "fixed = 2"), "evolve_blocks", "may change"),
        (edit("pkg/marked.py", "", ""), "evolve_blocks", "deleted"),
        (edit("pkg/marked.py", "", "") + edit("pkg/marked.py", "", "fixed = 2"), "evolve_blocks", "deleted"),
        ("Looks fine.", "no_answer", "no SEARCH"),
    ],
)
def test_a_failed_edit_says_why(tree, reply, status, cause):
    proposal = child(tree, reply)
    assert proposal.failure == status and cause in proposal.feedback


def agent(tree, task="Do.", **settings):
    return EditAgent(EditSettings(**settings), AgentContext(task, None, Sampling(9), memory=True, tree=tree))


def prompt(agent, request, seed=0):
    return agent.prompt(request, Capabilities("exact"), seed).messages[-1].content


def test_the_prompt_shows_the_parents_files_and_its_memory_as_changes(tree):
    parent, attempt, other = (tree.patch({"pkg/a.py": f"x = {x}\ny = {y}\n"}) for x, y in [(2, 1), (2, 3), (7, 1)])
    request = Propose(
        1, (Candidate(parent, 2.0),), examples=(Candidate(other, 1.5),), attempts=(Candidate(attempt, 0.5),)
    )
    text = prompt(agent(tree, show=("tests",)), request)
    assert "pkg/a.py\n```py\nx = 2\ny = 1\n```" in text and "tests/test_a.py\n```py\nx = 1\n```" in text
    assert " x = 2\n-y = 1\n+y = 3\n" in text and "-x = 1\n+x = 7\n" in text
    assert not any(word in text for word in ("\r", "held", "latin", "diff --git"))
    assert "It scored 4" in prompt(agent(tree), Propose(1, (Candidate("", 4.0),)))


def test_a_scorer_sees_each_hunk_with_its_path(tree):
    reply = edit("pkg/a.py", "x = 1", "x = 2") + edit("pkg/b.py", "x = 1", "x = 2")
    editor = agent(tree)
    asked = editor.prompt(Propose(1), Capabilities("exact"), 0)
    assert editor.restate(child(tree, f"Thus:\n{reply}Done."), asked) == (reply.rstrip(), False)


def test_what_does_not_fit_has_its_turn(tmp_path):
    files = {f"m{n}.py": f"own_{n} = 1\n" * 50 for n in range(8)} | {"long.py": "".join(f"v{n}_\n" for n in range(900))}
    tree = Tree(write(tmp_path, files), ["*.py"])
    editor, request = agent(tree, show_size=2000), Propose(1, (Candidate("", 1.0),))
    texts = [prompt(editor, request, seed) for seed in range(300)]
    assert max(map(len, texts)) < 2000 + 800
    assert all(word in "".join(texts) for word in [*(f"own_{n}" for n in range(8)), "v0_", "v450_", "v899_"])
    editor = agent(tree, "Look at m3.py.", show_size=2000)
    request = Propose(1, (Candidate(tree.patch({"m5.py": "changed = 1\n" * 50}), 1.0),))
    assert all("own_3" in (text := prompt(editor, request, seed)) and "changed" in text for seed in range(10))
