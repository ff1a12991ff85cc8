"""The embedded model beside transformers' `generate`: replies a second and peak memory, each in a fresh process.

Both sample at temperature 1 with no end-of-sequence token, so every reply has the same length. An argument, such
as `float32`, gives both that type. Otherwise we use our default and `generate` its faster one.
"""

import asyncio
import multiprocessing
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from dme_plugin.models.local import LocalModel, LocalSettings
from dme_plugin.seams.model import ModelContext, Prompt, Sampling

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TASK = (
    "Write a regular expression for a product code: two or three capital letters, a hyphen, then four digits.\n"
    "It must match AB-1234, XYZ-0001 and QQ-9090. It must not match ab-1234, A-1234 or ABCD-12.\n"
)
NOTE = "Depot {0} ships crates of part {1} on weekdays, and returns any that fail inspection. "


class Case(NamedTuple):
    name: str
    parents: int
    children: int
    tokens: int
    notes: int  # sentences that lengthen the prompt
    rounds: int
    target: float


CASES = (
    Case("64 x 16 tokens, one parent", 1, 64, 16, 0, 3, 5),
    Case("64 x 16 tokens, eight parents", 8, 8, 16, 0, 3, 5),
    Case("8 x 256 tokens, long prompt", 1, 8, 256, 21, 1, 2),
)


def prompts(case, step):
    """Each step has new parents, as in a search. They are equally long, so `generate` pads nothing."""
    notes = "".join(NOTE.format(n, 100 + 7 * n) for n in range(case.notes))
    return [
        f"<|im_start|>user\n{notes}{TASK}Improve this attempt: [A-Z]{{{step},{parent}}}-\\d+<|im_end|>\n"
        "<|im_start|>assistant\n"
        for parent in range(case.parents)
    ]


def figures(case, seconds):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return case.parents * case.children / statistics.median(seconds), peak


def ours(case, dtype="auto"):
    async def collect(model, text, seeds, sampling):
        return [r async for part in model.sample(Prompt(prefill=text), seeds, sampling) for r in part.values()]

    async def measure():
        model = LocalModel(LocalSettings(device="cpu", dtype=dtype), ModelContext(MODEL))
        sampling = Sampling(case.tokens)
        await model.open(sampling)
        model.sampler.codec.ends = []
        await collect(model, "Warm up", range(2), Sampling(2))
        seconds = []
        for step in range(case.rounds):
            start = time.perf_counter()
            seeds = iter(range(1000 * step, 1000 * (step + 1)))
            calls = [
                collect(model, p, [next(seeds) for _ in range(case.children)], sampling) for p in prompts(case, step)
            ]
            replies = [reply for call in await asyncio.gather(*calls) for reply in call]
            seconds.append(time.perf_counter() - start)
            assert [len(reply.logprobs) for reply in replies] == [case.tokens] * case.parents * case.children
        await model.aclose()
        return seconds, max(reply.usage.prompt_tokens for reply in replies)

    seconds, length = asyncio.run(measure())
    return *figures(case, seconds), length


def generate(case, dtype):
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    network = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=dtype)
    network.generation_config.eos_token_id = None
    options = {"do_sample": True, "top_k": 0, "top_p": 1.0, "temperature": 1.0}
    network.generate(**tokenizer("Warm up", return_tensors="pt"), max_new_tokens=2, **options)
    inputs = tokenizer(prompts(case, 0), return_tensors="pt")
    start = time.perf_counter()
    output = network.generate(**inputs, max_new_tokens=case.tokens, num_return_sequences=case.children, **options)
    seconds = time.perf_counter() - start
    assert output.shape[1] == inputs.input_ids.shape[1] + case.tokens
    return figures(case, [seconds])


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    trial = Case("", 1, 8, 16, 0, 1, 0)
    dtype = max(sys.argv[1:] or ("float32", "bfloat16"), key=lambda dtype: apart(generate, trial, dtype)[0])
    print(f"{MODEL} on the CPU; generate uses {dtype}")
    for case in CASES:
        rate, peak, length = apart(ours, case, *sys.argv[1:])
        their_rate, their_peak = apart(generate, case, dtype)
        print(
            f"{case.name} ({length} tokens): {rate:.2f} against {their_rate:.2f} replies/s, "
            f"{rate / their_rate:.1f}x (target {case.target}x); "
            f"peak {peak:.0f} against {their_peak:.0f} MiB (target: no higher)",
            flush=True,
        )


if __name__ == "__main__":
    main()
