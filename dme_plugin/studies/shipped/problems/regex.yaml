# A RegexEval task (Siddiq et al., 2024) as Gideoni and Gal ran it (arXiv:2610.03833, section 6.1).
name: regex
evaluator:
  kind: regex
  feedback: false
  failures_score_zero: true  # quirk: a regex that does not compile can become the parent
search:
  strategy: dme
  model: local/Qwen/Qwen3-0.6B
  samples: 100000
  batch: 64
  beta: 1000
  max_tokens: 16
  agent:
    chat: false
    answer: whole
    keep_cut_off: true  # quirk: a reply that reaches 16 tokens is used as it is
    keep_empty: true  # quirk: an empty reply is an answer with log p = 0
    terminator: false  # quirk: log p leaves out the end of the reply
    # The paper's layout in other words. The first hint is empty, and the cue ends in a space.
    template: "Write a regular expression for what is described next, and put nothing before or after it. {{ prompt }}\n\nThe previous attempt was {{ parent }}. The regular expression is: "
