prompt: >
  Write `inversions(numbers)`, which returns how many pairs i < j have numbers[i] > numbers[j].
  Make it as fast as you can. The score is its time in milliseconds.
goal: minimize
initial: start.py
evaluator:
  kind: function
  function: inversions  # called on each input, in the sandbox
  inputs: score.py:training  # a list, or a function that returns one
  verifier: score.py:score  # it asks for `seconds`, which are measured outside the candidate
  timeout: 10  # for each input
holdout:  # for the final figure; the search never sees these
  inputs: score.py:held_out
search:  # optional; flags win
  samples: 64
  workers: 1  # programs that run together slow each other
