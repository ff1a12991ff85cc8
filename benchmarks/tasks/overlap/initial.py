import numpy as np


def find_step_heights():
    return np.full(64, 0.5)
