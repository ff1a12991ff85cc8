import math
from collections import Counter
from random import Random

CAPACITY = 100


def instances(seed: int) -> list[list[int]]:
    rng = Random(seed)
    return [[rng.randint(low, high) for _ in range(120)] for low, high in [(1, 100), (20, 70), (10, 50), (25, 45)]]


def training() -> list[list[int]]:
    return instances(0)


def held_out() -> list[list[int]]:
    return instances(1)


def score(bins: list[int], input: list[int]) -> dict[str, float]:
    """The bins used, over a bound on the fewest. The other keys are metrics."""
    if len(bins) != len(input):
        raise ValueError("return one bin number for each item")
    loads: Counter[int] = Counter()
    for number, size in zip(bins, input, strict=True):
        loads[int(number)] += size
    if max(loads.values()) > CAPACITY:
        raise ValueError(f"a bin holds {max(loads.values())}, which is over {CAPACITY}")
    return {"score": len(loads) / math.ceil(sum(input) / CAPACITY), "bins": len(loads)}
