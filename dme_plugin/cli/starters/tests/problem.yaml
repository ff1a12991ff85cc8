prompt: Write a program that reads whole numbers from one line of standard input and prints the sum of the even ones.
evaluator:
  kind: tests  # the score is the share of cases passed
  cases:
    - {input: "1 2 3 4", output: "6"}
    - {input: "7 9", output: "0"}
    - {input: "-2 10 5", output: "8"}
search:  # optional; flags win
  samples: 64
