def inversions(numbers: list[int]) -> int:
    return sum(first > second for i, first in enumerate(numbers) for second in numbers[i + 1 :])
