"""Any program, wrapped as models wrap it, comes back unchanged with its span aligned."""

from functools import cache
from itertools import pairwise
from random import Random
from textwrap import indent

import pytest

from dme_plugin import AgentContext, Reply, Sampling
from dme_plugin.agents.default import DefaultAgent, DefaultSettings

from .helpers import hunk, propose

PROGRAM = "import math\n\n\ndef solve(n):\n    total = n\n    total += 1\n    return total"
STATEMENTS = [
    "import math",
    "π = 3.14  # 時 🙂",
    "END = '</think>'",
    'PARTS = "a".split("<|channel|>")[0] + "<|end|>"',
    "THOUGHT = r'<think>.*?</think>'",
    "# Reasoning ends at </think> in Qwen's replies",
    'FENCE = "```"',
    'QUOTES = "\'\'\'"  # or """',
    'def helper(x):\n    """Use:\n\n    ```\n    helper(1)\n    ```\n    """\n    return x',
    "def other(x):\n  '''\n  ```python\n  other(1)\n  ```\n  '''",
    'PROMPT = """Reply so:\n```json\n{}\n```\nor\n```\n1\n```\n"""',
    'BEGUN = """\n```python\n"""',
    "REPLY = '''\n<think>\nHm.\n</think>\n'''",
    "class A:\n\tx = 1\n\n\n\ty = 2",
]
REASONING = [
    "",
    "<think>\nLet's try\n```python\ndef solve(n):\n    return 0\n```\nNo, it's wrong.\n</think>\n\n",
    "It's easy.</think>",
    "<think>\n```python\ndef solve(n):\nOr rather not.\n</think>\n",
    "<|channel|>analysis<|message|>```py\ndef solve(n): 0\n```<|end|><|start|>assistant<|channel|>final<|message|>",
]
BEFORE = [
    "",
    "Here's the program:\n\n",
    "```bash\npip install numpy\n```\n",
    "A first try:\n```python\ndef solve(n):\n    return 1\n```\nBetter:\n",
    "> ```python\n> def solve(n): pass\n> ```\n\n",
]
AFTER = [
    "",
    "\nThat's all. It uses `solve`.",
    "\nOutput:\n```\n42\n```",
    "\n**Output:**\n```python\n[4, 2]\n```\n",
    "\nRun it:\n```sh\npython a.py\n```\n```text\n42\n```",
    "\nTo call it:\n```python\nprint(solve(3))\n```",
    "\nThe key line is\n```python\n    return n + 1\n```",
    "\n```python\n>>> 1 + 1\n2\n```",
]
TAGS = ["python", "py", "Python", "python3", "python title='a.py'", "{.python}", "solution.py", " python"]


@cache
def agent(language="python", defines=None, **settings):
    context = AgentContext("Do.", None, Sampling(99), language=language, defines=defines)
    return DefaultAgent(DefaultSettings(**settings), context)


def in_tokens(text, rng):
    data = text.encode()
    cuts = list(pairwise([0, *sorted(rng.sample(range(1, len(data)), len(data) // 3)), len(data)]))
    return Reply(text, "stop", [data[a:b] for a, b in cuts], [-rng.random() for _ in cuts]), cuts


@pytest.mark.parametrize("seed", range(20))
def test_any_program_comes_back_with_its_span(seed):
    rng = Random(seed)
    for _ in range(100):
        parts = [*rng.sample(STATEMENTS, rng.randrange(5)), "def solve(n):\n    n *= 2\n    return n + 1"]
        rng.shuffle(parts)
        program, defines = "\n\n".join(parts), rng.choice([None, "solve"])
        fence, margin = rng.choice(["```", "```", "````", "~~~"]), rng.choice(["", "", "   "])
        before = rng.choice(REASONING) + rng.choice(BEFORE) + "1. Code:\n" * bool(margin)
        before += f"{margin}{fence}{rng.choice(TAGS + [''] * bool(defines))}\n"
        span, after = indent(f"{program}\n{fence}", margin), rng.choice(AFTER)
        if rng.random() < 0.2:
            before, span, after = (text.replace("\n", "\r\n") for text in (before, span, after))
        reply, cuts = in_tokens(before + span + after, rng)
        proposal = agent(defines=defines).proposal(reply)
        assert (proposal.text, proposal.span) == (program, (len(before), len(before + span))), reply.text
        first, last = len(before.encode()), len((before + span).encode())
        weighted = [value for value, (a, b) in zip(reply.logprobs, cuts, strict=True) if b > first and a < last]
        assert (proposal.logprob, proposal.tokens) == (pytest.approx(sum(weighted)), len(weighted))


@pytest.mark.parametrize("seed", range(5))
def test_a_program_that_is_cut_anywhere_is_not_an_answer(seed):
    rng = Random(seed)
    before = REASONING[seed] + "```bash\nls\n```\n```python\n"
    text = before + "\n\n".join([PROGRAM, *rng.sample(STATEMENTS, 8)]) + "\n``"
    for end in range(len(text) + 1):
        assert agent(defines="solve").proposal(Reply(text[:end], "length")).failure == "cut_off", text[:end]


@pytest.mark.parametrize("seed", range(5))
def test_any_diff_gives_its_program(seed):
    rng = Random(seed)
    for _ in range(20):
        lines = [f"{'    ' * rng.randrange(1, 4)}x{number} = {rng.random()}" for number in range(30)]
        parent, reply = "\n".join(lines), rng.choice(REASONING)
        for step in range(rng.randint(1, 5)):  # a hunk may search for what an earlier one wrote
            at, size, slip = rng.randrange(len(lines)), rng.randint(1, 4), rng.choice(["", "", " ", "    "])
            old = lines[at : at + size]
            new = [old[0] + " + 1", *(f"        y{step}_{n} = 0" for n in range(rng.randrange(3)))]
            said = hunk(*(indent("\n".join(each), slip) for each in (old, new)))
            reply += rng.choice(["{}", "Next:\n```python\n{}```\n", "Step\n=======\n{}"]).format(said)
            lines[at : at + size] = new
        assert propose("edit", reply, parent=parent).text == "\n".join(lines), reply


@pytest.mark.parametrize(
    ("language", "tag", "answer"),
    [
        ("text", "text", "Reply as:\n```json\n{}\n```\nBe brief."),
        ("text", "", "Reply as:\n```\n{}\n```\nBe brief."),
        ("markdown", "md", "Think in\n<think>\n</think>\nthen\n```json\n{}\n```"),
        ("cpp", "c++", "int main() {\n    /*\n    ```\n    */\n}"),
        ("rust", "rs", "/// ```\n/// f();\n/// ```\nfn f() {}"),
        ("javascript", "JS", "const a = `\n```json\n{}\n```\n`;"),
        ("regex", "", "^a+$"),
        ("python", "python", "~~~1"),
    ],
)
def test_other_languages(language, tag, answer):
    reply = f"```bash\nmake\n```\n```{tag}\n{answer}\n```\nTry it:\n```console\n$ run\n```"
    assert agent(language).proposal(Reply(reply)).text == answer


@pytest.mark.parametrize(
    "wrapping",
    [
        "Here it is: ```python\n@\n```",
        " ```python\n@\n```",
        "```python\n@```",
        "```python\n@\n    ```",
        "```python\n@\n``` That is all.",
        "```python\n@\n```bash\nrun\n```",
        "```python\ndef solve(\n```python\n@\n```",
        "```js\n@\n```",
        "```python\n@\n```\nIn short:\n```python\ndef solve(n):\n    # ... as above\n```",
        "@",
    ],
)
def test_careless_fences(wrapping):
    assert agent().proposal(Reply(wrapping.replace("@", PROGRAM))).text == PROGRAM


@pytest.mark.parametrize("statement", STATEMENTS[2:5] + STATEMENTS[6:12])
def test_a_program_with_no_fence_around_it(statement):
    assert agent().proposal(Reply(f"{statement}\n{PROGRAM}")).text == f"{statement}\n{PROGRAM}"


def test_a_program_stands_if_only_its_output_is_cut_off():
    assert agent().proposal(Reply(f"```python\n{PROGRAM}\n```\nOutput:\n```\n1\n2", "length")).text == PROGRAM


def test_prose_is_no_program_when_the_function_is_known():
    proposal = agent(defines="solve").proposal(Reply("I cannot do that."))
    assert proposal.failure == "no_answer" and "`solve`" in proposal.feedback


def test_the_papers_rule_is_the_last_block():
    assert agent(answer="last").proposal(Reply(f"```python\n{PROGRAM}\n```\nOutput:\n```\n42\n```")).text == "42"


@pytest.mark.parametrize(
    "loop", ["```py\n", "```\n", "</think>", "```\n'''\n", "`", " ", "    ```\n", "a ", "<<<<<<< "]
)
def test_a_reply_that_loops_does_not_hold_up_the_run(loop):
    reply = "```python\n" + loop * 20_000 + "</think>```"
    assert propose("default", reply).reply == propose("edit", reply, parent="a").reply == reply
