"""What the agents do for a problem with `files`: models see and edit files, and candidates are patches."""

from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from ..reasoning import visible
from ..seams.agent import AgentContext, Proposal
from ..seams.model import Prompt, Reply
from ..seams.strategy import Propose
from ..trees.patches import BadPatch
from ..trees.tree import Changes, Tree
from . import diffs, evolve, file_edits
from .answers import Answer
from .default import PromptSettings, chat_prompt, with_block_rule
from .diffs import Rejected
from .listing import Listing, changes_of
from .spans import Transcript
from .templates import FILES, PromptTemplate

_DIFF = """\
{{ prompt }}

You may change, add or delete the files that match {{ files }}, and no others. Give your changes as one or more blocks \
of this form, each with its file's path on the line before it. What you search for must be whole lines, copied exactly.
path/of/the/file
<<<<<<< SEARCH
the lines to replace
=======
the new lines
>>>>>>> REPLACE
To add a file, search for nothing. To delete one, leave both parts empty.
"""


def files_prompt(system: str | None, text: str, request: Propose) -> Prompt:
    """The first parent is the one to edit, even if its patch is empty."""
    return replace(
        chat_prompt(system, text, request), parent=request.parent.text if request.parent else "", mode="diff"
    )


def new_patch(tree: Tree, parent: str, changes: Changes) -> str:
    try:
        patch = tree.patch(changes)
    except BadPatch as error:
        raise Rejected("bad_path", f"Nothing was applied: {error}.") from None
    if patch == tree.patch(changes_of(tree, parent)):
        raise Rejected("no_change", "The files that may change are the same as they were.")
    if not patch:
        raise Rejected("no_change", "That undoes every change, which leaves the files that the search began with.")
    return patch


def taken_back(
    tree: Tree, found: Mapping[str, bytes | None], redact: Callable[[str], str], enforce_blocks: bool
) -> Changes:
    """From a copy in which a command has worked. What is not text, such as a build's output, is dropped."""
    changes: dict[str, str | None] = {}
    for name, data in found.items():
        text = None if data is None else data.decode(errors="replace")
        if tree.refusal(name) or (text and ("\0" in text or text.encode() != data)):
            continue
        before = tree.read(name) or ""
        if text and text != before:
            text = redact(text)
            if "\r\n" not in text or "\r\n" in before:  # many tools write every line end as theirs
                text = file_edits.like(before, file_edits.plain(text))
        if enforce_blocks and evolve.has_blocks(before) and (text := text and evolve.confine(before, text)) is None:
            raise Rejected("evolve_blocks", f"In {name}: {evolve.MARKERS_CHANGED}")
        changes[name] = text
    return changes


class FilesEditor:
    """The `edit` agent's prompts and proposals."""

    def __init__(
        self, tree: Tree, context: AgentContext, settings: PromptSettings, reference: Sequence[str], size: int
    ) -> None:
        self._tree, self._task, self._settings = tree, context.task, settings
        self._listing = Listing(tree, reference, size)
        built_in = with_block_rule(_DIFF + FILES, settings.enforce_blocks)
        self._template = PromptTemplate(settings.template_file or settings.template or built_in, context)

    def prompt(self, request: Propose, seed: int) -> Prompt:
        patch, feedback = (request.parent.text, request.parent.feedback) if request.parent else ("", "")
        listing = self._listing.render(patch, f"{self._task}\n{feedback}", seed)
        return files_prompt(self._settings.system, self._template.render(request, parent=listing), request)

    def proposal(self, parent: str, reply: Reply) -> Proposal:
        transcript, tree = Transcript(reply), self._tree
        part, before = visible(transcript.text), changes_of(tree, parent)
        try:
            # A reply that is cut off may have had more hunks to come.
            if not part or transcript.cut_off or not (hunks := diffs.parse(transcript.text, *part)):
                return transcript.failure(feedback="The reply held no SEARCH/REPLACE block, so it changes nothing.")
            names = list(file_edits.paths(transcript.text, hunks, tree, before, part[0]))
            changes, applied = file_edits.apply(
                tree, before, hunks, names, enforce_blocks=self._settings.enforce_blocks
            )
            patch = new_patch(tree, parent, changes)
        except Rejected as error:
            return transcript.failure(error.status, error.reason)
        return transcript.proposal(Answer(patch, tuple(hunk.span for hunk in applied), closed=True))

    def restate(self, proposal: Proposal, parent: str) -> str:
        reply = proposal.reply
        start, end = visible(reply) or (0, 0)
        hunks = diffs.parse(reply, start, end)
        names = file_edits.paths(reply, hunks, self._tree, changes_of(self._tree, parent), start)
        return "\n".join(
            f"{name}\n<<<<<<< SEARCH\n{reply[slice(*hunk.span)]}" for name, hunk in zip(names, hunks, strict=True)
        )
