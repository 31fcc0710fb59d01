"""Two reward functions, as TRL's GRPOTrainer takes them. Each gets a whole group."""

from typing import Any


def uses_the_word(completions: list[str], word: list[str], **_: Any) -> list[float]:
    return [float(each in text.lower()) for text, each in zip(completions, word, strict=True)]


def has_six_words(completions: list[str], **_: Any) -> list[float]:
    return [1 / (1 + abs(len(text.split()) - 6)) for text in completions]
