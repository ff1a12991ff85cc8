def pack(sizes: list[int]) -> list[int]:
    bins, number, load = [], 0, 0
    for size in sizes:
        if load + size > 100:
            number, load = number + 1, 0
        load += size
        bins.append(number)
    return bins
