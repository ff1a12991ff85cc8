"""The user's verifier as the evaluator sees it. A failure of its surroundings is never a value's."""

import math
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from dme_plugin import EvaluatorContext, InputError, Outcome
from dme_plugin.sandbox import Allow, NotPlain, Result, Sandbox, SandboxSettings, to_plain

from .. import tracing
from ..dependencies import Dependencies
from ..feedback import describe, lines, redacted
from ..imports import local_imports
from ..setups import Symptoms, check_variables, code_of
from . import scoring
from .scoring import Check
from .settings import FunctionSettings, Reference

_REPEATS = 3  # the first valid values are scored twice, to learn whether the verifier's scores vary
_COMPILED_FORMATS = re.compile(r"""["']([\w./-]+\.(?:h5|hdf5|nc|parquet|feather|arrow|safetensors|onnx|mps))["']""")


class Verifier:
    def __init__(self, settings: FunctionSettings, context: EvaluatorContext, dependencies: Dependencies) -> None:
        self.reference = Reference.parse("verifier", settings.verifier, context.folder)
        given = settings.inputs
        self._inputs = Reference.parse("inputs", given, context.folder) if isinstance(given, str) else None
        self.asks: set[str] = set()
        self.steady = True  # no value has had two different scores
        self._settings, self._folder, self._dependencies = settings, context.folder, dependencies
        self._label = f"verifier {settings.verifier}"
        self._valid: tuple[bytes, dict[str, Any]] | None = None
        self._repeated: set[int] = set()
        self._symptoms = Symptoms()
        self._sandbox = self._make_sandbox(context.workers)

    @cached_property
    def code(self) -> list[Path]:
        """The files of the verifier and the inputs, and those that they import from beside them."""
        files = [each.file for each in (self.reference, self._inputs) if each and each.file]
        return list(dict.fromkeys(path for file in files for path in (file, *local_imports(file))))

    @cached_property
    def sources(self) -> list[Path]:
        """Where the verifier and the inputs are defined, be it in a file or a module."""
        return [path for each in (self.reference, self._inputs) if each and (path := each.locate())]

    async def start(self) -> None:
        check_variables({*self.code, *self.sources}, self._settings.allow)
        # Compiled libraries open these, which no audit hook sees.
        named = [(file.parent, name) for file in self.code for name in _COMPILED_FORMATS.findall(code_of(file))]
        self._dependencies.add([*self.code, *((folder / name).resolve() for folder, name in named)])
        parameters = (await self._call("describe_verifier", timeout=120)).value()
        offered = set(scoring.EXTRAS) - (set() if self._settings.inputs else {"input"})
        self.asks = offered & set(parameters)
        if unmet := [name for name, required in parameters.items() if required and name not in offered]:
            cure = "give `inputs`" if unmet == ["input"] else f"it can ask only for {', '.join(scoring.EXTRAS)}"
            raise InputError(f"{self._label}: nothing supplies its parameter `{unmet[0]}`; {cure}")
        if self._settings.share_verifier and self.asks:
            raise InputError(f"{self._label}: `share_verifier` needs one that takes the value alone")

    async def inputs(self) -> list[bytes]:
        """Each as plain data."""
        label = f"inputs {self._settings.inputs}" if self._inputs else "inputs"
        if not self._inputs:
            try:
                return list(map(to_plain, self._settings.inputs or ()))
            except NotPlain as error:
                raise InputError(f"{label}: {error}") from error
        first = await self._call("make_inputs", *self._inputs)
        if first.status != "ok" or not (inputs := first.value()):
            raise InputError(f"{label}: {first.feedback or 'it gave none'}")
        if (await self._call("make_inputs", *self._inputs)).data != first.data:
            raise InputError(f"{label}: two calls gave different inputs, so no two runs would agree. Seed it")
        return list(inputs)

    async def score(self, data: bytes, **offered: Any) -> tuple[Outcome, str]:
        """The outcome of a value, and its form in words."""
        extras = {name: offered[name] for name in self.asks}
        checked = await self._check(data, extras)
        if isinstance(checked, Check) and checked.trouble:
            checked = await self._unless_at_fault(checked, data, extras)
        if isinstance(checked, Result):
            return Outcome(checked.status, feedback=f"The returned value could not be scored. {checked.feedback}"), ""
        if checked.score is not None:
            self._valid, self._symptoms.scored = (data, extras), True
            await self._test_steadiness(checked.score, data, extras)
        return self._outcome(checked), self._sandbox.redact(checked.form)

    def score_here(self, value: object) -> Outcome:
        """In this process, for a value that comes from the user."""
        with scoring.importing_beside(self.reference.file):
            if needed := [name for name, required in scoring.parameters(self._function).items() if required]:
                raise InputError(f"{self._label} needs `{needed[0]}`, so it scores only programs: use `dme eval`")
            try:
                data = to_plain(value)
            except NotPlain as error:
                return Outcome("invalid", feedback=str(error))
            checked = scoring.check(self._function, data, {}, keep=True)
        if self._is_certain_fault(checked, data):
            raise InputError(self._advice(checked))
        return self._outcome(checked)

    async def aclose(self) -> None:
        await self._sandbox.aclose()

    @cached_property
    def _function(self) -> scoring.Verifier:
        try:
            return scoring.load_verifier(*self.reference)
        except (Exception, SystemExit) as error:
            raise InputError(f"{self._label}: {type(error).__name__}: {error}") from error

    async def _call(self, name: str, *arguments: Any, **options: Any) -> Result:
        try:
            result = await self._sandbox.call(
                f"{scoring.__name__}:{name}", *arguments, collect=[tracing.LOG], **options
            )
        except InputError as error:
            self._dependencies.check()
            raise InputError(f"{self._label}: {error}") from error
        self._dependencies.update(result.files.get(tracing.LOG, b""))
        return result

    async def _check(self, data: bytes, extras: dict[str, Any]) -> Check | Result:
        result = await self._call("check_value", data, extras, not self._settings.inputs)
        return Check(*result.value()) if result.status == "ok" else result

    async def _unless_at_fault(self, checked: Check, data: bytes, extras: dict[str, Any]) -> Check | Result:
        """A value can name a missing file too, so in doubt one that was valid before decides."""
        if self._is_certain_fault(checked, data):
            raise InputError(self._advice(checked))
        if self._valid:
            control = await self._check(*self._valid)
            if isinstance(control, Check) and control.trouble:
                raise InputError(self._advice(control))
            return await self._check(data, extras)  # the trouble may have passed
        if checked.subject and not _comes_from(checked.subject, data):
            self._symptoms.add(self._advice(checked), data)
        return checked

    def _is_certain_fault(self, checked: Check, data: bytes) -> bool:
        if checked.trouble != "missing" or not checked.subject or _comes_from(checked.subject, data):
            return checked.trouble == "machine"
        name, files = re.escape(checked.subject), {*self.code, *self.sources}
        return any(re.search(rf"""["'/]{name}["']|\b(?:import|from) +{name}\b""", code_of(file)) for file in files)

    def _advice(self, checked: Check) -> str:
        cure = "Free space on that disk, or mend it" if checked.trouble == "machine" else "Mend that"
        return self._sandbox.redact(f"{self._label} fails through no fault of the value: {checked.feedback}. {cure}")

    async def _test_steadiness(self, score: float, data: bytes, extras: dict[str, Any]) -> None:
        wanted = self.steady and len(self._repeated) < _REPEATS and hash(data) not in self._repeated
        if wanted and not self._settings.inputs and "seconds" not in extras:
            again = await self._check(data, extras)
            self._repeated.add(hash(data))
            second = again.score if isinstance(again, Check) else None
            self.steady &= second is not None and math.isclose(score, second, rel_tol=1e-12)  # as BLAS rounds

    def _outcome(self, checked: Check) -> Outcome:
        redact, construction = self._sandbox.redact, checked.construction
        if checked.score is None:
            return Outcome("invalid", feedback=redact(checked.feedback))
        if construction and self._settings.allow.env and b'"' in construction:
            construction = msgspec.json.encode(redacted(msgspec.json.decode(construction), redact))
        metrics = redacted(checked.metrics, redact)
        return Outcome(
            score=checked.score, feedback=redact(checked.feedback), construction=construction, metrics=metrics
        )

    def _make_sandbox(self, workers: int) -> Sandbox:
        """The verifier is the user's own code, so it has limits and a clean environment but no confinement."""
        settings = self._settings
        limits = SandboxSettings(
            timeout=settings.verifier_timeout,
            memory=f"{max(settings.in_bytes('memory'), SandboxSettings().in_bytes('memory'))}B",
            result_size=f"{12 * settings.in_bytes('result_size') + 2**24}B",  # JSON is the longer form
            allow=Allow(env=settings.allow.env, gpu=settings.allow.gpu),
        )
        folder = str(self._folder) if self.code else None
        setup = (f"{scoring.__name__}:prepare", *self.reference, folder, "\n".join(map(code_of, self.code)))
        return Sandbox(limits, mode="none", workers=workers, preload=["numpy"], setup=setup)


def with_metrics(outcome: Outcome, *more: str) -> Outcome:
    feedback = lines(describe(outcome.metrics or {}, {}), outcome.feedback, *more)
    return msgspec.structs.replace(outcome, feedback=feedback)


def _comes_from(subject: str, data: bytes) -> bool:
    return Path(subject).stem.encode() in data
