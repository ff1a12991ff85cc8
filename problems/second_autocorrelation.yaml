name: second_autocorrelation
description: Raise the lower bound on the second autocorrelation constant with a non-negative step function.
prompt: |
  You are an expert programmer who specialises in harmonic analysis and numerical optimisation.

  Let C be the least constant such that ||f*f||_2^2 <= C * ||f*f||_1 * ||f*f||_inf for every non-negative
  function f, where f*f is the autoconvolution. Each such f gives a lower bound on C. Find a step function whose
  bound is as high as possible.

  The heights h[0], ..., h[n-1] define a step function f with n steps of equal width on [-1/4, 1/4].

  Write a Python function that returns the construction. Its plain form is `def find_step_heights():`.

  Rules (a value that breaks one has no score):
  - Return a flat list or 1-D NumPy array of n heights. You choose n, from 1 to 4,194,304.
  - Every entry is a finite integer or float.
  - Every height is at least 0, with no tolerance, and at least one is positive.

  Let S = sum(h), and let c be the full convolution of h with itself: c[k] = sum over i of h[i] * h[k-i],
  for k = 0, ..., 2n-2.

      score = (2 * sum(c[k]^2) + sum(c[k] * c[k+1])) / (3 * S^2 * max(c))

  Higher is better.
goal: maximize
evaluator:
  kind: function
  function: find_step_heights
  verifier: "dme_plugin.evaluators.bounds:second_autocorrelation"
  share_verifier: true
  show_run: false
  timeout: 300
  verifier_timeout: 60
search: {strategy: dme, beta: 1.0e+6, batch: 20, chains: 4, samples: 5040, max_tokens: 32768}
by_strategy:
  archive: {chains: 1}  # it keeps its own lines
  ttt-discover: {chains: 1, warm_start: true}  # as in its own paper
references:
  "DME paper (Gideoni and Gal, reported)": 0.8868
  "AlphaEvolve (Novikov et al.)": 0.8962799442
  "Best recomputed (Hyra)": 0.9629011
  "Best known (EinsteinArena, reported)": 0.96359
