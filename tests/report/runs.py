"""Runs to report on, made by the real loop from scripted replies."""

import math
from random import Random
from typing import ClassVar

import dme_plugin
from dme_plugin import Capabilities, Model, Reply, Usage
from tests import toy


class ScriptedModel(Model):
    """`script/NAME` replies with `scripts[NAME](parent's text, rng)`: an answer, (reasoning, answer), or a Reply."""

    scripts: ClassVar[dict] = {}

    async def open(self, sampling, *, chat=True):
        return Capabilities("exact", vocabulary=100_000)

    async def sample(self, prompt, seeds, sampling):
        yield {slot: self._reply(prompt.parent, Random(seed)) for slot, seed in enumerate(seeds)}

    def _reply(self, parent, rng):
        made = self.scripts[self.context.name](parent, rng)
        if isinstance(made, Reply):
            return made
        thought, answer = made if isinstance(made, tuple) else ("Let me try this.", made)
        parts = [answer[at : at + 4] for at in range(0, len(answer), 4)]
        tokens = [f"{thought}\n", "```\n", *parts, "\n```", ""]
        logprobs = [-1.0, 0.0, *(-3 * rng.random() for _ in parts), 0.0, 0.0]
        usage = Usage(10, len(thought) // 4 + len(parts))
        return Reply("".join(tokens), "stop", [token.encode() for token in tokens], logprobs, usage=usage)


class FirstLine(toy.NumberEvaluator):
    """`kind: first_line` scores a text as the number on its first line."""

    async def evaluate(self, text):
        try:
            return dme_plugin.Outcome("ok", float(text.partition("\n")[0]), feedback=text.partition("\n")[2][:100])
        except ValueError:
            return dme_plugin.Outcome("invalid", feedback="not a number")


class _Plugin:
    @dme_plugin.hookimpl
    def register_models(self, register):
        register("script", ScriptedModel)

    @dme_plugin.hookimpl
    def register_evaluators(self, register):
        register("first_line", FirstLine)


dme_plugin.add_plugin(_Plugin(), "scripted")

NUMBERS = toy.NUMBERS | {"evaluator": {"kind": "first_line"}}


def model(script):
    ScriptedModel.scripts[name := f"s{len(ScriptedModel.scripts)}"] = script
    return f"script/{name}"


def run(out, script, problem=NUMBERS, **settings):
    chosen = {} if "ensemble" in settings else {"model": model(script)}
    return dme_plugin.run(problem, out=out, **{"samples": 80, "strategy": "dme"} | chosen | settings)


def walk(parent, rng, scale=1.0):
    """A number near its parent's."""
    return f"{float((parent or '0').split()[0]) + rng.gauss(0, scale):.12g}"


def ring_of_circles(parent, rng):
    """A program that packs 26 circles, badly."""
    radius = 0.03 + 0.012 * rng.random()
    points = f"[[0.5 + 0.4 * math.cos(k * {math.tau / 26}), 0.5 + 0.4 * math.sin(k * {math.tau / 26}), {radius}]"
    return f"import math\n\ndef pack_circles():\n    return {points} for k in range(26)]"
