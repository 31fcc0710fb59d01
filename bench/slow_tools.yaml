# A task with a slow checker, in which most groups have signal. See utilization.py.
model: HuggingFaceTB/SmolLM2-135M-Instruct
run: ../runs/slow_tools
env:
  command: [python3, keywords_env.py, "3", "1"] # the median delay in seconds, and its sigma
  max_turns: 1
  timeout: 600
eval:
  episodes: 200
  temperature: 1
rollout:
  max_tokens: 20
  max_length: 128
  threads: 1
learn:
  steps: 70
  batch: 2
  lr: 1.5e-4
  threads: 1
