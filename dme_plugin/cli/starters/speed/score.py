from bisect import bisect
from random import Random


def instances(seed: int) -> list[list[int]]:
    rng = Random(seed)
    return [[rng.randrange(10**6) for _ in range(size)] for size in (1500, 2000, 2500)]


def training() -> list[list[int]]:
    return instances(0)


def held_out() -> list[list[int]]:
    return instances(1)


def score(count: int, input: list[int], seconds: float) -> float:
    seen: list[int] = []
    expected = 0
    for number in input:
        place = bisect(seen, number)
        expected += len(seen) - place
        seen.insert(place, number)
    if count != expected:
        raise ValueError("the count is wrong")  # without the answer, which a program could memorise
    return 1000 * seconds
