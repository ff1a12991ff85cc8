"""What the mock server answered when the stored runs of format 1 were made, and answers when they resume."""

from random import Random

REGEXES = ["[0-9]+", "[0-9]{3}", "[A-Z]+-[0-9]+", "[A-Z]{3}-[0-9]{3}", "(", ".*", "[A-Z]{2,3}-\\d{1,3}", "é+"]
PROGRAMS = [
    "def solve():\n    return [0.0, 0.25, 0.5, 0.75, 1.0]",
    "def solve():\n    return [1.0, 0.75, 0.5, 0.25, 0.0]",
    "def solve():\n    return [i / 5 for i in range(5)]",
    "def solve():\n    return [2.0]",
    "def solve():\n    return 1 / 0",
]


def reply(request, seed):
    rng = Random(seed)
    if "approximate" in request.prompt:
        return f"```python\ndef approximate(x):\n    return {rng.randrange(10, 99) / 100} * x\n```"
    if "solve" in request.prompt:
        return f"```python\n{rng.choice(PROGRAMS)}\n```"
    if rng.random() < 0.1:
        return "I cannot say."
    return f"Try this.\n```\n{rng.choice(REGEXES)}\n```"
