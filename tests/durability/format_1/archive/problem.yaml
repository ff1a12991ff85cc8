prompt: Write a regular expression for ticket codes such as OPS-142.
evaluator:
  kind: regex
  matches: [OPS-142, QA-7, DEV-33]
  non_matches: [ops-142, OPS142, "142", OPS-1420]
