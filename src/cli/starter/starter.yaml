# Teaches a 135M model to pick the right number out of a note about an order.
#
# For your own task, put your rows in train.jsonl and test.jsonl, make room for your replies under
# `rollout`, and start anew with `headrace train starter.yaml --fresh`.
# `headrace config starter.yaml` shows the other keys.

model: HuggingFaceTB/SmolLM2-135M-Instruct # a hub id, a folder or a .gguf file
data: train.jsonl # rows with a prompt and an answer; CSV works too

# A reply earns 1 if it matches the row's answer: as a number, as JSON or as text.
# To score replies with your own Python function instead, take the # off the next line.
# env: {python: "reward.py:reward"}

eval:
  data: test.jsonl # never trained on
  every: 10 # steps

rollout:
  group_size: 8 # replies to one prompt, which are compared with each other
  max_tokens: 24 # of a reply; one that is cut short is wrong
  max_length: 256 # tokens of prompt and reply

learn:
  steps: 40 # raise it, and the same command carries on
  lr: 4.0e-4
