# Trains a 135M model against an OpenEnv server. Start that first: python3 guess_server.py
model: HuggingFaceTB/SmolLM2-135M-Instruct
run: ../../runs/openenv
env:
  openenv: http://localhost:8000
  max_turns: 3
  options:
    action: text # where the model's reply goes in the action
    observation: text # what the model reads of the observation
rollout:
  max_tokens: 8
  max_length: 160
learn:
  steps: 30
