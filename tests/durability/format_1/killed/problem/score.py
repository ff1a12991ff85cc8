from itertools import pairwise


def score(numbers: list[float]) -> float:
    if len(numbers) != 5 or not all(0 <= number <= 1 for number in numbers):
        raise ValueError("return five numbers from 0 to 1")
    return float(min(high - low for low, high in pairwise(sorted(numbers))))
