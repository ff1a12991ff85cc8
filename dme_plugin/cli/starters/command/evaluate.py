"""It shares a sandbox with the program, which could forge its result. The `function` evaluator prevents that."""

import argparse
import json
import math
import re
import runpy
import sys
from pathlib import Path
from random import Random

parser = argparse.ArgumentParser()
parser.add_argument("program", type=Path)
parser.add_argument("--seed", type=int, default=0)
arguments = parser.parse_args()

if re.search(r"import\b|__import__|\b(?:eval|exec)\b", arguments.program.read_text()):
    sys.exit("Use only arithmetic: import nothing.")  # a failure, and this is its feedback
approximate = runpy.run_path(str(arguments.program))["approximate"]
rng = Random(arguments.seed)
errors = [abs(approximate(x) - math.sin(x)) for x in (rng.uniform(0, 3) for _ in range(200))]
if not all(map(math.isfinite, errors)):
    sys.exit("Every result must be a finite number.")
print(json.dumps({"largest_error": max(errors), "mean_error": sum(errors) / len(errors)}))
