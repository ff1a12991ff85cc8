name: circle_packing
description: Pack 26 circles in the unit square to maximise the sum of their radii.
prompt: |
  You are an expert programmer who specialises in packing problems and numerical optimisation.

  Place 26 circles, of any sizes, in the square [0, 1] x [0, 1] so that no two overlap and the sum of their radii is
  as large as possible.

  Write a Python function that returns the construction. Its plain form is `def pack_circles():`.

  Rules (a value that breaks one has no score):
  - Return 26 rows [x, y, r], each a centre and a radius: a list of lists or a NumPy array of shape (26, 3). Return
    nothing else with it.
  - Every entry is a finite integer or float.
  - Every radius is greater than 0.
  - Let v be the greatest of 0; of r - x, r - y, x + r - 1 and y + r - 1 over all circles; and of (r1 + r2 - d) / 2
    over all pairs of circles, where d is the distance between their centres. v is at most 1e-6.

  The score is the sum left after every radius shrinks by v, so overlapping gains nothing.

      score = sum(r) - 26 * v

  Higher is better.
goal: maximize
evaluator:
  kind: function
  function: pack_circles
  verifier: "dme_plugin.evaluators.bounds:circle_packing"
  share_verifier: true
  show_run: false
  timeout: 300
  verifier_timeout: 30
search: {strategy: dme, beta: 1.0e+6, batch: 20, chains: 4, samples: 5040, max_tokens: 32768}
by_strategy:
  archive: {chains: 1}  # it keeps its own lines
references:
  "DME paper (Gideoni and Gal, reported)": 2.63598
  "AlphaEvolve (Novikov et al.)": 2.6358627564
  "Best known (AlphaEvolve, arXiv:2511.02864)": 2.6359831
