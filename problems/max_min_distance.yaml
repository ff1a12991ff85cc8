name: max_min_distance
description: Place 16 points in the plane to minimise the ratio of their largest to their smallest distance.
prompt: |
  You are an expert programmer who specialises in discrete geometry and numerical optimisation.

  Place 16 points in the plane so that the largest distance between two of them is as small a multiple of the
  smallest as possible.

  Write a Python function that returns the construction. Its plain form is `def minimize_ratio():`.

  Rules (a value that breaks one has no score):
  - Return 16 rows [x, y]: a list of lists or a NumPy array of shape (16, 2).
  - Every entry is a finite integer or float.
  - The points may lie anywhere, but no two are equal.

  Let D be the largest and d the smallest Euclidean distance between two of the points.

      score = D^2 / d^2

  Lower is better.
goal: minimize
evaluator:
  kind: function
  function: minimize_ratio
  verifier: "dme_plugin.evaluators.bounds:max_min_distance"
  share_verifier: true
  show_run: false
  timeout: 300
  verifier_timeout: 30
search: {strategy: dme, beta: 1.0e+6, batch: 20, chains: 4, samples: 5040, max_tokens: 32768}
by_strategy:
  archive: {chains: 1}  # it keeps its own lines
references:
  "DME paper (Gideoni and Gal, reported)": 12.8893
  "AlphaEvolve (Novikov et al.)": 12.8892661120
  "Best known (Together AI)": 12.8892299
