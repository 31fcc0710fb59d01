"""Teaches a model to answer briefly, from a script: python examples/from_python.py"""

from typing import Any

import headrace

Messages = list[dict[str, str]]

ROWS = [
    {"prompt": [{"role": "user", "content": f"What is {a} + {b}?"}], "answer": str(a + b)}
    for a in range(1, 21)
    for b in range(1, 11)
]


def correct(completions: list[Messages], answer: list[str], **_: Any) -> list[float]:
    last_words = [reply[-1]["content"].rstrip(". \n").rpartition(" ")[2] for reply in completions]
    return [float(word == wanted) for word, wanted in zip(last_words, answer, strict=True)]


def brief(completion_ids: list[list[int]], **_: Any) -> list[float]:
    return [1 - len(ids) / 24 for ids in completion_ids]


run = headrace.train(
    model="HuggingFaceTB/SmolLM2-135M-Instruct",
    data=ROWS,
    reward=[correct, brief],
    reward_weights=[1, 0.5],
    run="runs/brief",
    eval={"episodes": 20},
    rollout={"max_tokens": 24},
    learn={"steps": 10, "lr": 4e-4},
)
print("reward before:", run.evaluate(base=True)["reward_mean"])
print("reward after: ", run.evaluate()["reward_mean"])
print("the adapter is in", run.export("runs/brief-adapter"))
