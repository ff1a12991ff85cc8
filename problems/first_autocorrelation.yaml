name: first_autocorrelation
description: Lower the upper bound on the first autocorrelation constant with a non-negative step function.
prompt: |
  You are an expert programmer who specialises in harmonic analysis and numerical optimisation.

  Let C be the greatest constant such that max(f*f) >= C * (integral of f)^2 for every non-negative function f
  supported on [-1/4, 1/4], where f*f is the autoconvolution. Each such f gives an upper bound on C. Find a step
  function whose bound is as low as possible.

  The heights h[0], ..., h[n-1] define a step function f with n steps of equal width on [-1/4, 1/4].

  Write a Python function that returns the construction. Its plain form is `def find_step_heights():`.

  Rules (a value that breaks one has no score):
  - Return a flat list or 1-D NumPy array of n heights. You choose n, from 1 to 4,194,304.
  - Every entry is a finite integer or float.
  - Every height is at least 0, with no tolerance, and at least one is positive.

  Let S = sum(h), and let c be the full convolution of h with itself: c[k] = sum over i of h[i] * h[k-i],
  for k = 0, ..., 2n-2.

      score = 2 * n * max(c) / S^2

  Lower is better.
goal: minimize
evaluator:
  kind: function
  function: find_step_heights
  verifier: "dme_plugin.evaluators.bounds:first_autocorrelation"
  share_verifier: true
  show_run: false
  timeout: 300
  verifier_timeout: 60
search: {strategy: dme, beta: 1.0e+6, batch: 20, chains: 4, samples: 5040, max_tokens: 32768}
by_strategy:
  archive: {chains: 1}  # it keeps its own lines
  ttt-discover: {chains: 1, warm_start: true}  # as in its own paper
references:
  "DME paper (Gideoni and Gal, reported)": 1.510
  "AlphaEvolve (Novikov et al.)": 1.5052939684
  "Best known (Hyra)": 1.5028503
