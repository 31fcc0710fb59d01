# Trains one model on two tasks, three groups of the first to each of the second.
model: HuggingFaceTB/SmolLM2-135M-Instruct
run: ../runs/mix
env:
  mix:
    sums: {weight: 3, name: calculator, max_turns: 2}
    guess: {weight: 1, command: [python3, guess_env.py], max_turns: 6}
eval: {episodes: 50, every: 10} # of each
rollout: {max_tokens: 56, max_length: 480, temperature: 0.7}
learn: {steps: 30, lr: 4.0e-4}
