from textwrap import indent

import pytest

import dme_plugin
from dme_plugin import AgentContext, Candidate, Capabilities, Propose, Reply, Sampling
from dme_plugin.agents.edit import EditAgent, EditSettings
from tests.mock_server import MockServer, logprob_of, tokenise
from tests.toy import NUMBERS

from .helpers import hunk, propose

PARENT = "a = 1\n# EVOLVE-BLOCK-START\nb = 2  \n\nif b:\n    c = 3\nb = 2\n# EVOLVE-BLOCK-END\nd = 4\n"


@pytest.fixture(scope="module")
def server():
    with MockServer() as server:
        yield server


@pytest.fixture
def edit(server, tmp_path_factory):
    def edit(reply, **settings):
        folder = tmp_path_factory.mktemp("edit")
        (folder / "start.txt").write_text(PARENT)
        server.reply = reply if callable(reply) else lambda request, seed: reply
        settings = {"samples": 1, "agent": "edit", "model": "vllm/mock", "base_url": server.url, **settings}
        dme_plugin.run(
            NUMBERS | {"initial": folder / "start.txt"}, out=folder / "run", **{"strategy": "dme"} | settings
        )
        return list(dme_plugin.export(folder / "run"))[1:]

    return edit


@pytest.mark.parametrize(
    ("reply", "old", "new"),
    [
        (hunk("    c = 3", "    c = 5"), "c = 3", "c = 5"),
        (hunk("b = 2", "b = 7"), "b = 2\n", "b = 7\n"),
        (hunk("b = 2\n\nif b:", "if 1:"), "b = 2  \n\nif b:", "if 1:"),
        (f"Like so:\n```\n{hunk('if b:', 'if x:')}{hunk('if x:', 'if y:')}```", "if b", "if y"),
        (hunk("if b:", "if x:") * 2, "if b", "if x"),
        (f"Title\n=======\n{hunk('if b:', 'if x:')}", "if b", "if x"),
        (hunk("if b:", "if x:").replace("\n", "\r\n").replace("===\r", "=== \r"), "if b", "if x"),
        (f"<think>{hunk('if b:', 'draft')}</think>\n{hunk('if b:', 'if x:')}", "if b", "if x"),
        ("<<<<<<< SEARCH\nif b:\n=======\n>>>>>>> REPLACE", "if b:\n", ""),
    ],
)
def test_diffs_apply(edit, reply, old, new):
    assert edit(reply)[0]["text"] == PARENT.replace(old, new)


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ("No change is needed.", "no_answer"),
        (hunk("c = 4", "c = 5"), "no_match"),
        (hunk("if b:", "if b:"), "no_change"),
        (hunk("d = 4", "d = 5"), "evolve_blocks"),
        (hunk("if b:", "=======\nif x:"), "bad_diff"),
        (hunk("# EVOLVE-BLOCK-END", ""), "evolve_blocks"),
    ],
)
def test_diffs_that_fail_are_spent_and_not_evaluated(edit, reply, status):
    assert edit(reply)[0]["status"] == status


def test_a_reply_that_loops_is_rejected(edit):
    assert edit(hunk("if b:", "if x:") * 257, max_tokens=20_000)[0]["status"] == "bad_diff"


def test_only_hunks_that_take_effect_are_weighted(edit):
    useful = hunk("if b:", "if x:")
    expected = sum(map(logprob_of, tokenise(useful.removeprefix("<<<<<<< SEARCH\n").rstrip())))
    padded = f"Odd words.\n{hunk('rare', 'rare')}{useful}{hunk('d = 4', 'd  =  4')}More."
    assert edit(padded)[0]["logprob"] == pytest.approx(expected)


def test_a_rewrite_is_confined_to_the_blocks_unless_that_is_off(edit):
    rewritten = PARENT.replace("= 3", "= 5").replace("= 4", "= 6")
    reply = f"```text\n{rewritten}```\nUse it so:\n```sh\nrun\n```"
    assert edit(reply, rewrite_probability=1)[0]["text"] == PARENT.replace("= 3", "= 5")
    assert edit(reply, rewrite_probability=1, enforce_blocks=False)[0]["text"] == rewritten.rstrip()
    assert edit("```\nb = 3\n```", rewrite_probability=1)[0]["status"] == "evolve_blocks"


def test_a_batch_is_all_diffs_or_all_rewrites(edit):
    def reply(request, seed):
        return hunk("if b:", "if diff:") if "SEARCH" in request.prompt else f"```\n{PARENT}```"

    kinds = ["diff" in row["text"] for row in edit(reply, rewrite_probability=0.5, samples=40, batch=2)]
    assert kinds[::2] == kinds[1::2] and set(kinds) == {True, False}


def test_a_pattern_of_ones_own(edit):
    assert "if x:" in edit("OLD if b: NEW if x: END", diff_pattern="OLD (.*?) NEW (.*?) END")[0]["text"]


def test_what_a_rewrite_says_outside_the_blocks_is_not_weighted(edit):
    rewritten = PARENT.replace("= 3", "= 5")
    plain, odd = (f"```text\n{text}```" for text in (rewritten, f"odd words\n{rewritten}rare words\n"))
    (first,), (second,) = (edit(reply, rewrite_probability=1) for reply in (plain, odd))
    assert (first["text"], first["logprob"]) == (second["text"], pytest.approx(second["logprob"]))
    assert second["reply"][slice(*second["span"])] == "b = 2  \n\nif b:\n    c = 5\nb = 2\n# EVOLVE-BLOCK-END"
    assert edit(odd, rewrite_probability=1, enforce_blocks=False)[0]["logprob"] < second["logprob"]


LOOP = "def f(xs):\n    total = 0\n    for x in xs:\n        total += x\n\n    return total\n"


@pytest.mark.parametrize(
    ("reply", "old", "new"),
    [
        (hunk("    total = 0", "    total = 1") + hunk("     total = 1", "     total = 2"), "= 0", "= 2"),
        (hunk("   total = 0", "    total = 2"), "= 0", "= 2"),
        (hunk("    total=0", "    total = 2"), "= 0", "= 2"),
        (hunk("total += x", "if x:\n    total += x"), "total += x", "if x:\n            total += x"),
        (hunk("        total += x\n    return total", "        total -= x\n\n    return total"), "+=", "-="),
        (hunk("for x in xs:\n        total += x", "for x in xs:\n        total -= x"), "+=", "-="),
        (
            hunk("    total = 0\n     for x in xs:", "    total = 0\n     for x in xs:\n        x += 1"),
            "xs:\n",
            "xs:\n        x += 1\n",
        ),
        (
            hunk("for x in xs:\n        total += x", "for x in xs:\n        x += 1\n        total += x"),
            "xs:\n",
            "xs:\n        x += 1\n",
        ),
        (indent(hunk("    total = 0", "    total = 2"), "   "), "= 0", "= 2"),
        ("So:<<<<<< SEARCH\n    total = 0\n=======\n    total = 2\n>>>>>>>> REPLACE```", "= 0", "= 2"),
        (hunk("    total = 0", '    """A\n    =======\n    """'), "total = 0", '"""A\n    =======\n    """'),
        (hunk("    total = 0", "    total = 0  # ends at </think>"), "= 0", "= 0  # ends at </think>"),
    ],
)
def test_a_hunk_with_one_place_but_for_white_space_is_applied(reply, old, new):
    assert propose("edit", reply, parent=LOOP).text == LOOP.replace(old, new)


def test_a_program_with_tabs_keeps_them():
    reply = hunk("    for x in xs:\n        total += x", "    for x in xs:\n        if x:\n            total += x")
    child = propose("edit", reply, parent=LOOP.replace("    ", "\t")).text
    assert child == LOOP.replace("    ", "\t").replace("total += x", "if x:\n\t\t\ttotal += x")


@pytest.mark.parametrize(
    ("second", "status", "reason"),
    [
        (
            hunk("c = 33", "x"),
            "no_match",
            "block 2 of 2 matches nothing. It has `c = 33` where the program has `c = 3`",
        ),
        (hunk("if x:\n    e = 3", "x"), "no_match", "It has `e = 3` where the program has `c = 3`"),
        (hunk("c =", "x"), "no_match", "Copy whole lines"),
        (hunk("b=2", "x"), "no_match", "2 places, such as lines 3 and 7"),
        (hunk("", "x"), "no_match", "searches for nothing"),
        (hunk("a = 1", "a = 9"), "evolve_blocks", "Only what lies between"),
        (hunk("b = 2", "# EVOLVE-BLOCK-END"), "evolve_blocks", "left out or added"),
        ("<<<<<<< SEARCH\nb = 2\n=======\nb = 3\n", "bad_diff", "block 2 has a marker too few"),
        ("b = 2\n=======\nb = 3\n>>>>>>> REPLACE", "bad_diff", "block 2 has a marker too few"),
    ],
)
def test_half_a_diff_is_never_applied(second, status, reason):
    proposal = propose("edit", hunk("if b:", "if x:") + second, parent=PARENT)
    assert (proposal.failure, proposal.text) == (status, "")
    assert reason in proposal.feedback


def test_a_diff_that_is_cut_off_between_hunks_is_not_applied():
    assert propose("edit", Reply(hunk("if b:", "if x:") + "And th", "length"), parent=PARENT).failure == "cut_off"


def test_a_match_in_fixed_code_is_no_rival():
    parent = f"if b:\n{PARENT}"
    assert propose("edit", hunk("if b:", "if x:"), parent=parent).text == "if b:\n" + PARENT.replace("if b", "if x")
    assert propose("edit", hunk("if b:", "if x:"), parent=parent, enforce_blocks=False).failure == "no_match"


@pytest.mark.parametrize("reply", ["I would use a heap.", f"```python\n{LOOP}```"])
def test_a_reply_with_no_diff_names_its_cause(reply):
    assert "no SEARCH/REPLACE block" in propose("edit", reply, parent=PARENT).feedback


def test_a_rewrite_that_equals_its_parent_is_a_child_only_for_the_default_agent():
    proposal = propose("edit", f"```\n{LOOP}```", parent=LOOP, rewrite_probability=1)
    assert proposal.failure == "no_change" and "the same as" in proposal.feedback
    assert propose("default", f"```\n{LOOP}```", parent=LOOP).failure is None


@pytest.mark.parametrize("rewrites", [0, 1])
def test_the_prompt_says_which_of_several_parents_is_edited(rewrites):
    agent = EditAgent(EditSettings(rewrite_probability=rewrites), AgentContext("Do.", None, Sampling(9)))
    parents = Candidate(""), Candidate("alpha", 1.0), Candidate("beta", 2.0)
    prompt = agent.prompt(Propose(1, parents), Capabilities("exact"), 0)
    text = prompt.messages[-1].content
    assert prompt.parent == "alpha" and text.index("alpha") < text.index("beta") and "Edit the first program" in text
