def solve():
    return [0.0, 0.25, 0.5, 0.75, 1.0]
