prompt: >
  Write `solve()`, which returns a list of five numbers from 0 to 1.
  Make the smallest gap between any two of them as large as you can.
goal: maximize
initial: start.py  # optional; paths are relative to this file
evaluator:
  kind: function
  function: solve  # called in the sandbox
  verifier: score.py:score  # run apart from the candidate; raising means invalid
  timeout: 10
search:  # optional; flags win
  samples: 64
