prompt: Make `commonest` faster, without changing what it returns. The score is in seconds.
goal: minimize
files: [words.py, counts.py]  # patterns such as "pkg/*.py" work too
evaluator:
  kind: command
  command: python score.py  # runs in a private copy of this folder
  timeout: 30
search:
  samples: 64
  workers: 1  # timings disturb each other
  show: [score.py]
