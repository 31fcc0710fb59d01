"""The baseline and the corpus of bench/pipeline_study.py."""

import math
import random
from itertools import product

import pytest
import support.drills  # noqa: F401  (puts bench/ on the path)

# isort: split
import study_corpus as corpus
from study_trigram import PLAIN_DISCOUNTS, KneserNey, estimate_discounts


def test_the_trigram_matches_a_case_worked_by_hand():
    # Trigrams: 010 twice, 101, 102. Bigrams by the tokens that they follow: 10, 01, 02, once each.
    # Unigrams likewise: 0, 1, 2, once each. So few counts get the discounts 0.5, 1 and 1.5.
    model = KneserNey([0, 1, 0, 1, 0, 2], vocabulary=4)
    seen, unseen = (0.5 + 1.5 / 4) / 3, (1.5 / 4) / 3
    after_1 = 0.5 + 0.5 * seen  # of 0
    after_0_1 = (1 + 1 * after_1) / 2  # of 0
    after_1_0 = 1 * (1 * unseen / 2) / 2  # of 3
    after_0 = (0.5 + 1 * seen) / 2  # of 1
    expected = [after_0, after_0_1, after_1_0, seen]
    assert model.logprobs([0, 1, 0, 3, 2]) == pytest.approx([math.log(p) for p in expected])


def test_discounts_come_from_the_counts_of_counts():
    # Y = 8 / (8 + 2 * 4), and the discount of k is k - (k + 1) Y n[k + 1] / n[k].
    assert estimate_discounts([1] * 8 + [2] * 4 + [3] * 2 + [4, 9]) == pytest.approx((0.5, 1.25, 2))
    assert estimate_discounts([1, 2, 3] + [4] * 9) == PLAIN_DISCOUNTS  # the third would be negative


@pytest.mark.parametrize("order", [3, 5])
def test_probabilities_sum_to_one_after_any_context(order):
    tokens = random.Random(1).choices(range(8), [1 / n**2 for n in range(1, 9)], k=1000)
    model = KneserNey(tokens, vocabulary=9, order=order)
    assert model.levels[-1].discounts[1:] != PLAIN_DISCOUNTS
    for length in range(order):
        for before in product((0, 1, 7, 8), repeat=length):
            chances = [model.probability(before, token) for token in range(9)]
            assert min(chances) > 0 and sum(chances) == pytest.approx(1)


def test_verses_join_into_chapters():
    verses = "Ge1:1 In the: one.\nGe1:2 Two.\nGe2:1 Three.\n1Sm1:1 Four.\n"
    assert corpus.join_chapters(verses) == ["In the: one.\nTwo.", "Three.", "Four."]


def test_the_split_is_seeded_and_puts_each_chapter_on_one_side():
    chapters = [f"chapter {number}" for number in range(200)]
    training, held_out = corpus.split(chapters, 1)
    assert len(held_out) == 10 and sorted(training + held_out) == sorted(chapters)
    assert corpus.split(chapters, 1)[1] == held_out != corpus.split(chapters, 2)[1]


def test_held_out_text_reaches_neither_the_merges_nor_the_training_tokens(build, tmp_path):
    def made(secret):
        chapters = ["the cat sat"] * 40
        for index in corpus.split(range(40), 1)[1]:
            chapters[index] = secret
        tokens = corpus.make_corpus(build / "headrace", tmp_path, chapters, 300, 1)
        return tokens, (tmp_path / "tokenizer.json").read_text()

    (first, first_merges), (second, second_merges) = made("zzzz"), made("the cat qq")
    assert first.training == second.training and first_merges == second_merges
    # Each word that trained became one token, and the others stayed bytes.
    assert len(first.training) == 1 + 38 * (3 + 1)
    assert first.held_out == [corpus.END_ID, *([1 + ord("z")] * 4 + [corpus.END_ID]) * 2]


@pytest.mark.parametrize("count", [2, 8, 9, 12, 31])
def test_rows_score_the_same_targets_as_the_trigram(count):
    tokens = list(range(count))
    rows = corpus.scoring_rows(tokens, 8)
    assert [token for row, scored in rows for token in row[-scored:]] == tokens[1:]
    assert all(row == tokens[row[0] : row[0] + 8] for row, _ in rows)


def test_training_rows_span_the_text():
    rows = corpus.training_rows(list(range(10)), 4, 3)
    assert rows == [[0, 1, 2, 3], [3, 4, 5, 6], [6, 7, 8, 9]]
