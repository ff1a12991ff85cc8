"""Scores an approximation of the sine. This file runs under OpenEvolve and under DME alike."""

import builtins
import math
from pathlib import Path

POINTS = [step / 20 for step in range(31)]


def evaluate(program_path):
    program = {"__builtins__": vars(builtins) | {"__import__": None}}  # so no `import math`
    try:
        exec(Path(program_path).read_text(), program)
        gap = max(abs(program["approximate"](x) - math.sin(x)) for x in POINTS)
    except Exception as error:
        return {"combined_score": 0.0, "error": repr(error)}
    return {"combined_score": 1 / (1 + gap), "gap": gap}
