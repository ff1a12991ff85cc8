def approximate(x):
    return 0.75 * x
