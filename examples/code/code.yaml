# Short Python functions that must pass tests in a sandbox. Needs bubblewrap.
model: HuggingFaceTB/SmolLM2-135M-Instruct
run: runs/code
data: train.jsonl
eval: {data: test.jsonl, episodes: 8}
env:
  name: code
  max_turns: 2 # a failed attempt hears why, and tries once more
  options: {reward: share}
rollout: {max_tokens: 192, max_length: 768}
learn: {steps: 20}
