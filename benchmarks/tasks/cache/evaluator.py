import runpy

import numpy as np

LENGTH, CAPACITY = 30_000, 200


def traces(rng):
    def skewed(keys, power):
        weights = 1 / np.arange(1, keys + 1) ** power
        return rng.choice(keys, LENGTH, p=weights / weights.sum())

    at = np.arange(LENGTH)
    scans = np.where(at % 3000 < 600, 10_000 + at, skewed(3000, 0.9))
    drift = skewed(2000, 0.9) + 60 * (at // 1500)
    looping = rng.random(LENGTH) < 0.6
    loops = np.where(looping, 10_000 + looping.cumsum() % 330, skewed(1500, 1.0))
    bursts = skewed(20_000, 0.7)
    for position in np.flatnonzero(rng.random(LENGTH) < 0.35):
        bursts[position] = bursts[max(position - rng.geometric(1 / 120), 0)]
    names = rng.permutation(50_000)
    return [names[trace].tolist() for trace in (scans, drift, loops, bursts)]


def evaluate(path):
    rates = []
    for trace in traces(np.random.default_rng(20270102)):
        policy, cached, hits = runpy.run_path(path)["Policy"](CAPACITY), set(), 0
        for key in trace:
            if key in cached:
                hits += 1
                policy.hit(key)
                continue
            full = len(cached) == CAPACITY
            victim = policy.miss(key, full)
            cached.add(key)
            if full:
                cached.remove(victim)
        rates.append(hits / LENGTH)
    return {"combined_score": sum(rates) / 4} | {f"trace_{n + 1}": rate for n, rate in enumerate(rates)}
