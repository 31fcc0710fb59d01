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
  temperature: 0.7 # at 1.0 this small a model seldom writes a valid call
learn:
  steps: 36
  minutes: 9.5 # for slower machines
  lr: 4.0e-4
