name: regex_eval
description: A task of RegexEval (Siddiq et al., 2024); needs --set dataset=FILE --set task=ID
prompt: Write a Python regular expression that fits this description.
evaluator:
  kind: regex
  feedback: false  # as in the paper, examples outside the description stay hidden
search:
  strategy: dme
  batch: 64
  samples: 10240
