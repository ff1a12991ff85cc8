# A LiveCodeBench task (Jain et al., 2025) as Gideoni and Gal ran it (arXiv:2610.03833, section 6.2).
name: livecodebench
evaluator:
  kind: tests
  timeout: 6
  score_on: all
  private_feedback: true  # quirk: the model sees a failing private test, so "solved" is not a held-out result
search:
  strategy: dme
  model: vllm/Qwen/Qwen2.5-Coder-1.5B-Instruct
  samples: 300
  batch: 8
  beta: 1000
  max_tokens: 2000
  agent:
    system: You are a helpful assistant.
    begin_reply: false
    answer: last  # quirk: the last block is the program, even if it is an example of its output
    keep_empty: true  # quirk: a reply with no code has log p = 0, and under the length prior restarts the chain
    template_file: stdin-repairs.jinja  # quirk: a repair always asks for stdin and drops the starter code
