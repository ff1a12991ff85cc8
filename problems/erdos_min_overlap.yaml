name: erdos_min_overlap
description: Lower the upper bound on Erdős' minimum overlap constant with a step function.
prompt: |
  You are an expert programmer who specialises in combinatorial number theory and numerical optimisation.

  Erdos' minimum overlap constant is the infimum, over functions f from [0, 2] to [0, 1] with integral 1, of the
  maximum over shifts s of the integral of f(x) * (1 - f(x+s)), where both factors are zero outside [0, 2]. Each
  such f gives an upper bound. Find a step function whose bound is as low as possible.

  The heights h[0], ..., h[n-1] define f, with n steps of equal width that cover the whole of [0, 2].

  Write a Python function that returns the construction. Its plain form is `def find_step_heights():`.

  Rules (a value that breaks one has no score):
  - Return a flat list or 1-D NumPy array of n heights. You choose n, from 1 to 4,194,304.
  - Every entry is a finite integer or float.
  - Every height lies in [0, 1], with no tolerance.
  - The mass defect d = |2 * sum(h) / n - 1| is at most 1e-9.

  For k = -(n-1), ..., n-1, let M[k] be the sum of h[i] * (1 - h[i+k]) over those i for which both indices are in
  range.

      score = d + (2 / n) * max(M)

  Lower is better.
goal: minimize
evaluator:
  kind: function
  function: find_step_heights
  verifier: "dme_plugin.evaluators.bounds:erdos_min_overlap"
  share_verifier: true
  show_run: false
  timeout: 300
  verifier_timeout: 60
search: {strategy: dme, beta: 1.0e+6, batch: 20, chains: 4, samples: 5040, max_tokens: 32768}
by_strategy:
  archive: {chains: 1}  # it keeps its own lines
  ttt-discover: {chains: 1, warm_start: true}  # as in its own paper
references:
  "DME paper (Gideoni and Gal, reported)": 0.3809
  "AlphaEvolve (Novikov et al.)": 0.3809230351
  "Best recomputed (Hyra)": 0.3808594
  "Best known (EinsteinArena, reported)": 0.3808586
