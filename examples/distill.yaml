# Draws a 135M model's predictions toward those of a larger one with the same tokenizer.
task: distill
model: HuggingFaceTB/SmolLM2-135M-Instruct
teacher: HuggingFaceTB/SmolLM2-360M-Instruct
run: ../runs/distill
data: data/answers.jsonl
eval:
learn:
  epochs: 2
  temperature: 2
