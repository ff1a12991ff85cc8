import numpy as np


def priority(item, room):
    """Best fit."""
    return -np.abs(room - item)
