# Teaches a 135M model to call a tool once, with the right number.
model: HuggingFaceTB/SmolLM2-135M-Instruct
run: ../../runs/python-tank
env:
  python: tank.py:Tank
  max_turns: 2 # a call, then the answer
rollout: {max_tokens: 32, temperature: 0.7}
learn: {steps: 20, lr: 4.0e-4}
