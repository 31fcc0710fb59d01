# Teaches a 135M model to answer briefly, and to sign off as on the radio.
task: sft
model: HuggingFaceTB/SmolLM2-135M-Instruct
run: ../runs/sft
data: data/answers.jsonl
eval: # holds out one row in ten
learn:
  epochs: 2
  lr: 5.0e-4
