name: kissing_11d
description: Raise the lower bound on the kissing number in 11 dimensions with a set of vectors.
prompt: |
  You are an expert programmer who specialises in sphere packing and discrete geometry.

  The kissing number is the most unit spheres that can touch a central unit sphere without overlapping. If no two of
  some non-zero vectors are closer together than the longest is long, then their directions give such an
  arrangement. Find as many such vectors as possible in 11 dimensions.

  Write a Python function that returns the construction. Its plain form is `def kissing_points():`.

  Rules (a value that breaks one has no score):
  - Return n rows of 11 numbers: a list of lists or a NumPy array of shape (n, 11), with n from 2 to 868.
  - Every entry is a finite integer or float.
  - No row is all zeros.
  - The smallest squared distance between two rows is at least the largest squared length of a row. Equality passes.
    Lengths may differ, but rows are not normalised for you.
  - The comparison is exact, with no tolerance and no rounding. Prefer integer coordinates, which may be as large
    as 10^308: rounding errors in floats can make a tight arrangement invalid.

  The score is the number of rows.

      score = n

  Higher is better.
goal: maximize
evaluator:
  kind: function
  function: kissing_points
  verifier: "dme_plugin.evaluators.bounds:kissing_11d"
  share_verifier: true
  show_run: false
  timeout: 300
  verifier_timeout: 60
search: {strategy: dme, beta: 1.0e+6, batch: 20, chains: 4, samples: 5040, max_tokens: 32768}
by_strategy:
  archive: {chains: 1}  # it keeps its own lines
references:
  "DME paper (Gideoni and Gal, reported)": 582
  "AlphaEvolve (Novikov et al.)": 593
  "Best known (EinsteinArena, reported)": 604
