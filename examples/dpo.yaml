# Teaches a 135M model to prefer a bare answer to a padded one.
task: dpo
model: HuggingFaceTB/SmolLM2-135M-Instruct
# adapter: ../runs/sft # goes on from the run of sft.yaml
run: ../runs/dpo
data: data/preferences.jsonl
eval:
learn:
  epochs: 1
  beta: 0.1
