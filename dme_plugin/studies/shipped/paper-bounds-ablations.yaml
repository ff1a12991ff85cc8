description: The paper's sweep of β and the prior on a tenth bound (table 5). Needs GPT-OSS 20B on a vLLM server.
strategies:
  - {strategy: dme, label: beta=1e6, beta: 1e6}
  - {strategy: dme, label: beta=1e6 length prior, beta: 1e6, length_prior: true, vocabulary: 201088}
  - {strategy: dme, label: beta=1e3, beta: 1e3}
  - {strategy: dme, label: beta=1e3 length prior, beta: 1e3, length_prior: true, vocabulary: 201088}
problems: [third_autocorrelation]
seeds: 1
settings:
  model: vllm/openai/gpt-oss-20b
  model.reasoning_effort: medium
  max_tokens: 32768
  batch: 20
  agent.answer: last  # quirk: the last block is the program, even if it is an example of its output
  agent.terminator: false  # quirk: log p leaves out the closing fence
  all_failed: first  # quirk: if a whole batch fails, its first is the parent
  chains: 1
  samples: 1000
