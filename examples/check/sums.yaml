# Rows with a prompt and an answer need no code. A reply is right if its last number is.
model: HuggingFaceTB/SmolLM2-135M-Instruct
run: ../../runs/sums
data: sums.jsonl
env:
  options:
    prompt: "Complete: {{ a }} + {{ b }} ="
    answer: sum
eval: {every: 10} # holds out a tenth of the rows
rollout: {max_tokens: 32, max_length: 128, temperature: 0.7}
learn: {steps: 20, lr: 4.0e-4}
