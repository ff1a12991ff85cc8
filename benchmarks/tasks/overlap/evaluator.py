"""The built-in problem's verifier, for OpenEvolve. Programs get the same `score` and `np` as under DME."""

import runpy

import numpy as np

from dme_plugin.evaluators.bounds import erdos_min_overlap


def evaluate(path):
    program = runpy.run_path(path, {"score": erdos_min_overlap, "np": np})
    bound = erdos_min_overlap(program["find_step_heights"]())
    return {"combined_score": 1 - bound, "bound": bound}
