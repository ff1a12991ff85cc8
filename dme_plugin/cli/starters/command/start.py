def approximate(x: float) -> float:
    return x - x**3 / 6
