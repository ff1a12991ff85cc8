name: uncertainty_inequality
description: Lower the upper bound on a sign uncertainty constant with three Hermite coefficients.
prompt: |
  You are an expert programmer who specialises in Fourier analysis and numerical optimisation.

  For a function f, let A(f) be the radius beyond which f stays non-negative. Let C be the greatest constant such
  that A(f) * A(g) >= C whenever f is even, g is its Fourier transform, and f(0) and g(0) are negative. Find the
  coefficients that give the lowest upper bound on C by the following construction.

  Take P = c0*H_0 + c1*H_4 + c2*H_8 + c3*H_12 in the physicists' Hermite polynomials (H_4(x) = 16x^4 - 48x^2 + 12).
  You choose c0, c1 and c2. The verifier sets c3 = -(c0 + 12*c1 + 1680*c2) / 665280, so that P(0) = 0.

  Write a Python function that returns the construction. Its plain form is `def find_hermite_coefficients():`.

  Rules (a value that breaks one has no score):
  - Return [c0, c1, c2]: a flat list or 1-D NumPy array of exactly 3 numbers.
  - Every entry is a finite integer or float.
  - At least one of them is not zero.

  Let r be the largest positive x at which P changes sign. It is found in exact arithmetic: a root of even
  multiplicity does not count, and every sign change does, however slight. The overall sign and scale of the
  coefficients do not matter.

      score = r^2 / (2 * pi)

  Lower is better.
goal: minimize
evaluator:
  kind: function
  function: find_hermite_coefficients
  verifier: "dme_plugin.evaluators.bounds:uncertainty_inequality"
  share_verifier: true
  show_run: false
  timeout: 300
  verifier_timeout: 30
search: {strategy: dme, beta: 1.0e+6, batch: 20, chains: 4, samples: 5040, max_tokens: 32768}
by_strategy:
  archive: {chains: 1}  # it keeps its own lines
references:
  "DME paper (Gideoni and Gal, reported)": 0.3521
  "AlphaEvolve (Novikov et al.), best known for three coefficients": 0.3520991044
