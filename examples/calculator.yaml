# Teaches a 135M model to solve word problems with a calculator tool.
model: HuggingFaceTB/SmolLM2-135M-Instruct
run: ../runs/calculator
env:
  name: calculator
  max_turns: 2 # a call, then the answer
eval:
  episodes: 200
rollout:
  max_tokens: 56
  max_length: 320
learn:
  minutes: 9.5
  lr: 3.0e-4
