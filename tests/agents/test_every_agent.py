import pytest

from dme_plugin import Reply, Usage

from .helpers import hunk, propose


@pytest.mark.parametrize("text", ["", "```\nb\n```", "```try\nb\n```", hunk("a", "b")])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("default", {}),
        ("default", {"keep_empty": True, "keep_cut_off": True}),
        ("edit", {}),
        ("edit", {"rewrite_probability": 1}),
        ("tools", {}),
        ("tools", {"turns": 1}),
    ],
)
def test_a_broken_reply_is_never_a_child(kind, settings, text):
    proposal = propose(kind, Reply(text, "broken"), parent="a", **settings)
    assert (proposal.failure, proposal.text, proposal.reply, proposal.turns) == ("broken", "", text, 1)


def test_a_conversation_has_the_usage_of_all_its_turns():
    turns = Reply("```try\n1\n```", usage=Usage(10, 2, 0.5)), Reply("```\n2\n```", usage=Usage(20, 3, 0.25))
    assert propose("tools", *turns).usage == Usage(30, 5, 0.75)


def test_one_template_can_serve_for_diffs_and_rewrites():
    templates = {"template": "{{ parent }}", "rewrite_template": "{{ parent }}"}
    assert propose("edit", hunk("a", "b"), parent="a", **templates).text == "b"
    assert propose("edit", "```\nc\n```", parent="a", rewrite_probability=1, **templates).text == "c"


MARKED = "fixed = 1\n# EVOLVE-BLOCK-START\nfree = 1\n# EVOLVE-BLOCK-END\nlast = 1"
CHANGED, CONFINED = MARKED.replace("1", "2"), MARKED.replace("free = 1", "free = 2")


@pytest.mark.parametrize(("kind", "settings"), [("default", {}), ("edit", {"rewrite_probability": 1}), ("tools", {})])
def test_fixed_code_is_kept_and_not_weighted_unless_the_user_says_not(kind, settings):
    reply = f"```python\n{CHANGED}\n```"
    kept = propose(kind, Reply(reply, "stop", [*map(str.encode, reply)], [-1] * len(reply)), parent=MARKED, **settings)
    span = "free = 2\n# EVOLVE-BLOCK-END"
    assert (kept.text, kept.reply[slice(*kept.span)], kept.logprob) == (CONFINED, span, -len(span))
    assert propose(kind, reply, parent=MARKED, enforce_blocks=False, **settings).text == CHANGED
    bare = propose(kind, "```\nfixed = 2\n```", parent=MARKED, **settings)
    assert (bare.failure, bare.text) == ("evolve_blocks", "") and "EVOLVE-BLOCK-START" in bare.feedback


def test_drafts_keep_fixed_code_too():
    drafts, turn = [], f"```python\nx = 1\n```\n```try\n{CHANGED}\n```"
    answer = propose("tools", "```try\nfixed = 2\n```", turn, turn, parent=MARKED, drafts=drafts, turns=3)
    assert (drafts, answer.text, answer.evaluations) == ([CONFINED], CONFINED, 1)
    assert "It was not scored. An EVOLVE-BLOCK-START" in answer.reply


@pytest.mark.parametrize("comment", ["// {}", "/* {} */", "<!-- {} -->", "    -- {}", "x = 0  # {}"])
def test_markers_are_found_in_any_comment_and_not_in_a_sentence(comment):
    start, end = (comment.format(f"EVOLVE-BLOCK-{edge}") for edge in ("START", "END"))
    parent = f"# Edit below EVOLVE-BLOCK-START only\n{start}\nfree = 1\n{end}\nlast = 1"
    child = propose("default", f"```\n{parent.replace('1', '2')}\n```", parent=parent)
    assert child.text == parent.replace("free = 1", "free = 2")


def test_text_between_blocks_cancels_when_an_answer_is_rescored():
    text = f"```\n{CHANGED}\n{CHANGED}\n```"
    reply = Reply(text, "stop", [*map(str.encode, text)], [-1] * len(text), [*map(ord, text)])
    proposal = propose("default", reply, parent=f"{MARKED}\n{MARKED}")
    assert proposal.logprob == -2 * len("free = 2\n# EVOLVE-BLOCK-END")
    assert proposal.trace.lead_logprob + proposal.logprob == -proposal.trace.span[1]
