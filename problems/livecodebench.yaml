name: livecodebench
description: Solve one LiveCodeBench task, named by --set dataset=FILE --set task=ID.
evaluator:
  kind: tests
search: {strategy: dme}
