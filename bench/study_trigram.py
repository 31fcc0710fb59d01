"""The study's baseline: an n-gram model with interpolated, modified Kneser-Ney smoothing.

It follows Chen and Goodman's "An Empirical Study of Smoothing Techniques for Language Modeling":
three discounts for each order, estimated from its counts of counts. Nothing is pruned.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

Gram = tuple[int, ...]

PLAIN_DISCOUNTS = (0.5, 1.0, 1.5)


def estimate_discounts(counts: Iterable[int]) -> tuple[float, ...]:
    """What is taken from a count of 1, of 2, and of 3 or more."""
    seen = Counter(counts)
    if not all(seen[count] for count in (1, 2, 3, 4)):
        return PLAIN_DISCOUNTS
    scale = seen[1] / (seen[1] + 2 * seen[2])
    discounts = tuple(
        count - (count + 1) * scale * seen[count + 1] / seen[count] for count in (1, 2, 3)
    )
    return discounts if min(discounts) > 0 else PLAIN_DISCOUNTS


class Level:
    """The grams of one length."""

    def __init__(self, counts: Counter[Gram]) -> None:
        self.counts = counts
        self.discounts = (0.0, *estimate_discounts(counts.values()))
        self.totals: dict[Gram, int] = {}
        self.freed: dict[Gram, float] = {}
        for gram, count in counts.items():
            context = gram[:-1]
            self.totals[context] = self.totals.get(context, 0) + count
            self.freed[context] = self.freed.get(context, 0) + self.discounts[min(count, 3)]

    def interpolate(self, context: Gram, token: int, lower: float) -> float:
        if context not in self.totals:
            return lower
        count = self.counts[(*context, token)]
        kept = count - self.discounts[min(count, 3)]
        return (kept + self.freed[context] * lower) / self.totals[context]


class KneserNey:
    def __init__(self, tokens: Sequence[int], vocabulary: int, order: int = 3) -> None:
        self.vocabulary = vocabulary
        counts = Counter(zip(*(tokens[skip:] for skip in range(order)), strict=False))
        self.levels = [Level(counts)]
        while len(self.levels) < order:
            # A shorter gram counts the different tokens that it has followed.
            counts = Counter(gram[1:] for gram in counts)
            self.levels.insert(0, Level(counts))

    def probability(self, before: Sequence[int], token: int) -> float:
        probability = 1 / self.vocabulary
        for length, level in enumerate(self.levels[: len(before) + 1]):
            context = tuple(before[len(before) - length :])
            probability = level.interpolate(context, token, probability)
        return probability

    def logprobs(self, tokens: Sequence[int]) -> list[float]:
        """Of each token after the first."""
        reach = len(self.levels) - 1
        return [
            math.log(self.probability(tokens[max(0, at - reach) : at], tokens[at]))
            for at in range(1, len(tokens))
        ]
