import runpy

import numpy as np


def evaluate(path):
    rng, used, needed = np.random.default_rng(20270102), 0, 0.0
    for _ in range(4):
        items = np.clip(np.rint(45 * rng.weibull(3, 2000)), 1, 100).astype(int)
        priority, room, opened = runpy.run_path(path)["priority"], np.full(len(items) + 1, 100), 0
        for item in items.tolist():
            fitting = np.flatnonzero(room[: opened + 1] >= item)
            chosen = fitting[int(np.argmax(priority(item, room[fitting])))]
            room[chosen] -= item
            opened += chosen == opened
        used, needed = used + int(opened), needed + items.sum() / 100
    return {"combined_score": float(needed / used)}
