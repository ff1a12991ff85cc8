description: The paper's nine mathematical bounds (table 2, figure 4). Needs GPT-OSS 20B on a vLLM server.
strategies:
  - {strategy: best-of-n, chains: 1}
  - {strategy: scs, form: program, shown: 3, chains: 25}  # 25 trials of 10 generations
  - {strategy: dme, beta: 1e6, chains: 4, all_failed: first}  # quirk: if a whole batch fails, its first is the parent
problems:
  - first_autocorrelation
  - second_autocorrelation
  - uncertainty_inequality
  - erdos_min_overlap
  - sums_differences
  - max_min_distance
  - heilbronn_triangle
  - kissing_11d
  - circle_packing
seeds: 1
settings:
  model: vllm/openai/gpt-oss-20b
  model.reasoning_effort: medium
  max_tokens: 32768
  batch: 20
  agent.answer: last  # quirk: the last block is the program, even if it is an example of its output
  agent.terminator: false  # quirk: log p leaves out the closing fence
  samples: 5000
