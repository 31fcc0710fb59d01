# Starts worker.py once, which is much faster. It needs `pip install openai`.
model: HuggingFaceTB/SmolLM2-135M-Instruct
data: letters.jsonl
env:
  agent: {worker: [python3, worker.py]}
learn: {steps: 30, lr: 5.0e-4}
eval: {}
