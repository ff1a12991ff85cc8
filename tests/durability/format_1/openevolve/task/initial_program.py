def approximate(x):
    return 0.1 * x
