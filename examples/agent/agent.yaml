# Starts agent.py once an episode. It needs `pip install openai`.
model: HuggingFaceTB/SmolLM2-135M-Instruct
data: letters.jsonl
env:
  agent: [python3, agent.py]
learn: {steps: 30, lr: 5.0e-4}
eval: {}
