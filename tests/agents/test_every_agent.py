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
