prompt: >
  Write `approximate(x)`, which is close to the sine of x from 0 to 3, using only arithmetic.
  The score is its largest error.
goal: minimize
initial: start.py
evaluator:
  kind: command
  command: python evaluate.py {program}  # any command; its last line is a number or a JSON object
  args: {seed: 0}  # appended as --seed 0
  metric: largest_error  # the key that is the score
  timeout: 10
holdout:  # for the final figure; the search never sees these
  args: {seed: 1}
search:  # optional; flags win
  samples: 64
