prompt: "12"
evaluator:
  kind: regex
  matches: ["12"]
  non_matches: ["1", "2", "21"]
search:
  target: null
