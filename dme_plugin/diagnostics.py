"""What to change when a run looks wrong. The terminal and the report both say it from these rules."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from .errors import ModelError
from .journal.format import Sample

_FEW_SAMPLES, _MANY_SAMPLES = 8, 100
_COMMON, _MOSTLY = 0.2, 0.8
_WINDOW = 16  # samples that the terminal judges at a time
_LOGPROB_WINDOW = 32

_EDITS = "Edits cannot be applied"
_REMEDIES = {
    "cut_off": (
        "Replies are cut off",
        "ran into the token limit before their answer ended. Raise it with `--set max_tokens=N` (`line_tokens`, for a "
        "regex on an embedded model), or ask for shorter answers.",
    ),
    "no_answer": (
        "Replies hold no answer",
        "had no answer to extract. Check that the prompt asks for the form of answer that the agent reads.",
    ),
    "no_change": ("Replies change nothing", "gave their parent back. Raise `temperature`, or add a `--hint`."),
    "no_match": (_EDITS, "edited lines that the program lacks. `--set rewrite_probability=1` asks for whole programs."),
    "bad_diff": (_EDITS, "held a malformed edit. `--set rewrite_probability=1` asks for whole programs."),
    "broken": ("Replies break off", "were paid for and never finished. Check the endpoint and any gateway before it."),
    "overflow": ("Prompts do not fit", "had a prompt too long for the model. Lower `max_length` or `max_tokens`."),
    "refused": ("Prompts are refused", "had a prompt that the provider would not take. Reword it, or change model."),
    "too_long": ("Answers are too long", "were over the length limit. Raise it with `--set max_length=N`."),
    "timeout": (
        "Candidates run out of time",
        "timed out. Raise the limit with `--set evaluator.timeout=SECONDS`, or ask for faster answers.",
    ),
    "memory": (
        "Candidates run out of memory",
        "hit the memory limit. Raise it with `--set evaluator.memory=SIZE`, or state it in the prompt.",
    ),
    "denied": (
        "The sandbox stops candidates",
        "tried something that the sandbox denies. Rule it out in the prompt, or grant it under `evaluator.allow`.",
    ),
}


class Advice(NamedTuple):
    title: str
    text: str  # `backticks` mark what to type
    example: int | None = None  # a sample that shows it


def on_failures(
    failures: Counter[str], total: int, examples: Mapping[str, int], *, solved: bool = False, noun: str = "the samples"
) -> Iterator[Advice]:
    """`failures` are by status, among `total` evaluated samples."""
    if total < _FEW_SAMPLES:
        return
    explained = [status for status, n in failures.most_common() if status in _REMEDIES and n >= max(3, _COMMON * total)]
    for status in explained:
        title, remedy = _REMEDIES[status]
        yield Advice(title, f"{failures[status] / total:.0%} of {noun} {remedy}", examples[status])
    if not (explained or solved) and failures.total() >= _MOSTLY * total:
        yield Advice(
            "Most samples fail" if failures.total() < total else "Every sample fails",
            f"{failures.total():,} of {total:,} have no score, which leaves little to select from. Read their "
            "feedback, then state the broken rule in the prompt, give a working `initial` program, or use a stronger "
            "model.",
            examples[failures.most_common(1)[0][0]],
        )


def on_variety(total: int, repeats: int, scores: Counter[float], temperature: float) -> Iterator[Advice]:
    if total >= _MANY_SAMPLES and repeats >= _MOSTLY * total:
        yield Advice(
            "The model repeats itself",
            f"{repeats / total:.0%} of the samples repeat an earlier one, so most of the budget finds nothing new. "
            f"Raise `temperature` (now {temperature:g}), or use a model with more varied answers.",
        )
    elif scores.total() >= _MANY_SAMPLES and len(scores) == 1:
        yield Advice(
            "The score gives no signal",
            f"All {scores.total():,} valid samples have the same score, so there is nothing to climb. Unless that "
            "score is the best possible, have the evaluator give credit for partial progress.",
        )


class Monitor:
    """Applies the rules on failures to each stretch of a run as it goes, and watches its log-probs."""

    def __init__(self, notice: Callable[[str], None], budget: int, done: int, *, logprobs: bool) -> None:
        self._notice, self._needs_logprobs = notice, logprobs
        self._window, self._first = min(_WINDOW, budget), not done
        self._failed: list[Sample] = []
        self._said: set[str] = set()
        self._seen = self._valid = self._unweighted = 0

    def observe(self, sample: Sample) -> None:
        self._seen += 1
        if sample.score is not None:
            self._check_logprob(sample)
        elif sample.status != "instruction":
            self._failed.append(sample)
        if self._seen == self._window:
            if [each.status for each in self._failed] == ["broken"] * _WINDOW:
                raise ModelError(f"{_WINDOW} replies in a row broke off, and each is paid for. The notes say how")
            if 2 * len(self._failed) > self._window:
                self._advise()
            self._seen, self._failed, self._first = 0, [], False

    def _advise(self) -> None:
        failures = Counter(sample.status for sample in self._failed)
        examples = {sample.status: index for index, sample in enumerate(self._failed)}
        advice = next(on_failures(failures, self._window, examples, noun="them"), None)
        example = self._failed[(advice and advice.example) or 0]
        if (advice or self._first) and (title := advice.title if advice else "") not in self._said:
            self._said.add(title)
            feedback = example.outcome.feedback[-300:] if example.outcome else ""
            ending = f"Sample {example.id} ended {example.proposal.reply[-300:]!r}. " * bool(example.proposal.reply)
            self._notice(
                f"{len(self._failed)} of the {'first' if self._first else 'last'} {self._window} replies were "
                f"unusable, most often '{failures.most_common(1)[0][0]}'. {f'{advice.text} ' if advice else ''}"
                f"{ending}{feedback}".rstrip()
            )

    def _check_logprob(self, sample: Sample) -> None:
        if not self._needs_logprobs:
            return
        self._valid += 1
        if sample.proposal.logprob is None:
            self._unweighted += 1
            self._notice("Some answers lack a trustworthy log-prob. They can be the best, but never a parent.")
        if 2 * self._unweighted > _LOGPROB_WINDOW:
            raise ModelError(
                f"{self._unweighted} of the last {self._valid} valid answers lack a trustworthy log-prob, so the "
                "weights would be biased. Use `--strategy archive` or `--scorer MODEL` with this endpoint"
            )
        if self._valid == _LOGPROB_WINDOW:
            self._valid = self._unweighted = 0
