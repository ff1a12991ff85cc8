strategies: [best-of-n, dme]
problems: [problem.yaml]
seeds: 2
settings:
  model: edit/regex
  samples: 8
  batch: 4
