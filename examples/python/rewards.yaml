# Teaches a 135M model to write six words around a given one.
model: HuggingFaceTB/SmolLM2-135M-Instruct
run: ../../runs/python-rewards
data: words.csv
env:
  python:
    rewards: [rewards.py:uses_the_word, rewards.py:has_six_words]
    success: 2 # the sum of both
  options: {prompt: "Write a sentence of six words with the word {{ word }}."}
rollout: {max_tokens: 24}
learn: {steps: 30, lr: 4.0e-4}
