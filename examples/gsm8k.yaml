# GSM8K: grade-school maths problems by OpenAI (Cobbe et al., 2021), under the MIT licence.
# Put train.jsonl and test.jsonl in examples/gsm8k/. They are in the folder grade_school_math/data
# of https://github.com/openai/grade-school-math
model: HuggingFaceTB/SmolLM2-135M-Instruct # seldom right here; take a larger one if you can
run: ../runs/gsm8k
data: gsm8k/train.jsonl
eval:
  data: gsm8k/test.jsonl
  episodes: 200
env:
  options:
    prompt: "{{ question }}\nWork it out step by step, and end with the final number."
    match: number # the last one of the reply
    answer_pattern: '####\s*(.+)' # a row's answer is a worked solution that ends in "#### 72"
rollout:
  max_tokens: 320
  max_length: 768
