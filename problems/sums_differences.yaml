name: sums_differences
description: Raise the lower bound on the sums-and-differences exponent with a finite set of integers.
prompt: |
  You are an expert programmer who specialises in additive combinatorics.

  Let T be the greatest exponent for which there are arbitrarily large sets of integers A and B with |A+B| = O(|A|)
  and |A-B| of order at least |A+B|^T. Each finite set U of non-negative integers that contains 0 gives a lower
  bound on T. Find a set whose bound is as high as possible.

  Write a Python function that returns the construction. Its plain form is `def propose_integer_set():`.

  Rules (a value that breaks one has no score):
  - Return a flat list or 1-D NumPy array (not a Python set) of 2 to 100,000 entries.
  - Every entry is a whole number from 0 to 10^10.
  - 0 is present, and so is at least one positive number.
  - U is the set of the entries: order and repeats are ignored, but repeats count towards the size limit.

  U+U is the set of all a + b, and U-U the set of all a - b, for a and b in U. They may be equal, and differences
  take both signs.

      score = 1 + ln(|U-U| / |U+U|) / ln(2 * max(U) + 1)

  Higher is better.
goal: maximize
evaluator:
  kind: function
  function: propose_integer_set
  verifier: "dme_plugin.evaluators.bounds:sums_differences"
  share_verifier: true
  show_run: false
  timeout: 300
  verifier_timeout: 600
search: {strategy: dme, beta: 1.0e+6, batch: 20, chains: 4, samples: 5040, max_tokens: 32768}
by_strategy:
  archive: {chains: 1}  # it keeps its own lines
references:
  "DME paper (Gideoni and Gal, reported)": 1.117
  "AlphaEvolve (Novikov et al.), best listed set": 1.1584172816
  "Best known (optimizationproblems table, too large to list, reported)": 1.1835129
