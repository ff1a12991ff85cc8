name: heilbronn_triangle
description: Place 11 points in an equilateral triangle to maximise the smallest triangle that they span.
prompt: |
  You are an expert programmer who specialises in discrete geometry and numerical optimisation.

  Place 11 points inside or on the equilateral triangle with corners (0, 0), (1, 0) and (1/2, sqrt(3)/2), so that
  the smallest of the 165 triangles formed by three of them is as large as possible.

  Write a Python function that returns the construction. Its plain form is `def heilbronn_points():`.

  Rules (a value that breaks one has no score):
  - Return 11 rows [x, y]: a list of lists or a NumPy array of shape (11, 2).
  - Every entry is a finite integer or float.
  - Let v be the furthest that any point lies beyond an edge: the greatest of 0, -y, (y - sqrt(3)*x) / 2 and
    (y - sqrt(3)*(1-x)) / 2 over all points. v is at most 1e-6.

  Let A be the smallest area of a triangle on three of the points, which is 0 if three are collinear. The last
  factor below charges for v, so leaving the triangle gains nothing.

      score = A / (sqrt(3) / 4) / (1 + 2 * sqrt(3) * v)^2

  Higher is better.
goal: maximize
evaluator:
  kind: function
  function: heilbronn_points
  verifier: "dme_plugin.evaluators.bounds:heilbronn_triangle"
  share_verifier: true
  show_run: false
  timeout: 300
  verifier_timeout: 30
search: {strategy: dme, beta: 1.0e+6, batch: 20, chains: 4, samples: 5040, max_tokens: 32768}
by_strategy:
  archive: {chains: 1}  # it keeps its own lines
references:
  "DME paper (Gideoni and Gal, reported)": 0.0365
  "AlphaEvolve (Novikov et al.), best known": 0.0365298899
