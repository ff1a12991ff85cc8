prompt: >
  Write `pack(sizes)`, which puts items into bins that hold 100 each, and returns the number of each item's bin.
  Use as few bins as you can.
goal: minimize
initial: start.py
evaluator:
  kind: function
  function: pack  # called on each input, in the sandbox
  inputs: score.py:training  # a list, or a function that returns one
  verifier: score.py:score  # candidates cannot read it; raising means invalid
  timeout: 10  # for each input
holdout:  # for the final figure; the search never sees these
  inputs: score.py:held_out
search:  # optional; flags win
  samples: 64
