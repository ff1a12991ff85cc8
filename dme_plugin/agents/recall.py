"""Words what a request recalls of the search so far, within a fixed size."""

from difflib import unified_diff

from ..sandbox import clip
from ..seams.strategy import SIGN, Candidate, Goal, Propose
from ..trees.tree import Tree
from .answers import fence_for
from .listing import difference

_EXAMPLE, _ATTEMPT, _FEEDBACK = 8_000, 1_500, 700  # characters of each
_LINES_COMPARED = 2_000
_GUIDANCE = {
    "combine": "Improve it by bringing in what the other good answers do well.",
    "diverge": (
        "Small changes have stopped paying. Think about what limits this approach, and replace it with a different "
        "one that could do much better."
    ),
}


def result(candidate: Candidate, goal: Goal) -> str:
    if candidate.score is None:
        return "It failed."
    text = f"It scored {candidate.score:.10g}{' (lower is better)' * (goal == 'minimize')}."
    if candidate.start_score is None:
        return text
    improved = SIGN[goal] * (candidate.score - candidate.start_score) > 0
    return f"{text} It {'improved' if improved else 'did not improve'} on its own start, {candidate.start_score:.10g}."


def examples(request: Propose, language: str, tree: Tree | None) -> str:
    if tree:  # only one parent's files are shown, so any others are examples too
        return "\n\n".join(
            f"Another good answer, for ideas only, scored {each.score:.10g} with these changes to the original files:\n"
            + _fenced(clip(difference(tree, "", each.text), _EXAMPLE), "diff")
            for each in (*request.parents[1:], *request.examples)
            if each.score is not None and each.text
        )
    return "\n\n".join(
        f"Another good answer, for ideas only, which scored {each.score:.10g}:\n"
        + _fenced(clip(each.text, _EXAMPLE), language)
        for each in request.examples
        if each.score is not None
    )


def attempts(request: Propose, language: str, tree: Tree | None) -> str:
    parent = request.parent.text if request.parent else ""
    opening = "This was just tried on it" if parent or tree else "This was just tried"
    told = (
        "\n".join(
            filter(
                None,
                [
                    f"{opening}, and {_fate(each)}:",
                    _change(parent, each.text, language, tree),
                    clip(each.feedback, _FEEDBACK),
                ],
            )
        )
        for each in request.attempts
    )
    return "\n\n".join(dict.fromkeys(told))


def guidance(request: Propose) -> str:
    best = "" if request.best_score is None else f"The best score so far is {request.best_score:.10g}. "
    return best + _GUIDANCE.get(request.move, "Write a better one." if request.parents or best else "")


def _fate(attempt: Candidate) -> str:
    return f"failed ({attempt.status})" if attempt.score is None else f"scored {attempt.score:.10g}, which is no better"


def _change(parent: str, child: str, language: str, tree: Tree | None) -> str:
    """A small edit as a diff, and anything else as it stands."""
    if tree:
        diff = child and difference(tree, parent, child)
        return diff and _fenced(clip(diff, _ATTEMPT), "diff")
    before, after = (text.splitlines()[:_LINES_COMPARED] for text in (parent, child))
    diff = "\n".join(list(unified_diff(before, after, lineterm="", n=1))[2:])
    if diff and len(diff) < len(child):
        return _fenced(clip(diff, _ATTEMPT), "diff")
    return child and _fenced(clip(child, _ATTEMPT), language)


def _fenced(text: str, tag: str) -> str:
    fence = fence_for(text)
    return f"{fence}{tag}\n{text}\n{fence}"
