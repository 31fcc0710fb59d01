"""The study's text: the King James Bible by chapters, a byte-level BPE, and rows of tokens."""

import json
import random
import re
import shutil
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from programs import json_lines, run

END, END_ID = "<|endoftext|>", 0
HELD_OUT_SHARE = 0.05
# GPT-2's pattern, as far as ASCII needs it.
WORD = re.compile(r"'(?:[stmd]|re|ve|ll)| ?[A-Za-z]+| ?[0-9]+| ?[^\sA-Za-z0-9]+|\s+(?!\S)|\s+")

Pair = tuple[str, str]


@dataclass(frozen=True)
class Corpus:
    """Each part is one stream of tokens, with END before and after every chapter."""

    training: list[int]
    held_out: list[int]


def read_verses() -> str:
    if not shutil.which("bible"):
        sys.exit("the study needs the program `bible`: apt install bible-kjv bible-kjv-text")
    return run(["bible", "-f", "Gen1:1-Rev22:21"]).stdout


def join_chapters(verses: str) -> list[str]:
    """From lines like `Ge1:1 In the beginning`. A chapter has a verse a line, without numbers."""
    chapters = defaultdict(list)
    for line in verses.splitlines():
        reference, _, verse = line.partition(" ")
        chapters[reference.partition(":")[0]].append(verse.strip())
    return ["\n".join(chapter) for chapter in chapters.values()]


def split(chapters: Sequence[str], seed: int) -> tuple[list[str], list[str]]:
    """The chapters that train, and those that are held out."""
    count = round(len(chapters) * HELD_OUT_SHARE)
    held = set(random.Random(seed).sample(range(len(chapters)), count))
    training = [chapter for index, chapter in enumerate(chapters) if index not in held]
    return training, [chapters[index] for index in sorted(held)]


def byte_symbols() -> list[str]:
    """The printable character by which a byte-level vocabulary spells each byte."""
    plain = {*range(33, 127), *range(161, 173), *range(174, 256)}
    spare = iter(range(256, 512))
    return [chr(byte if byte in plain else next(spare)) for byte in range(256)]


def merged(word: list[str], pair: Pair) -> list[str]:
    result: list[str] = []
    for symbol in word:
        if result and (result[-1], symbol) == pair:
            result[-1] += symbol
        else:
            result.append(symbol)
    return result


def train_bpe(texts: Iterable[str], size: int) -> tuple[dict[str, int], list[Pair]]:
    """A vocabulary of at most `size` tokens, and its merges."""
    symbols = byte_symbols()
    vocabulary = {token: index for index, token in enumerate([END, *symbols])}
    frequencies = Counter(word for text in texts for word in WORD.findall(text))
    spellings: dict[str, list[str]] = {}
    pairs: Counter[Pair] = Counter()
    holders: defaultdict[Pair, set[str]] = defaultdict(set)

    def respell(word: str, spelling: list[str]) -> None:
        for pair in pairwise(spellings.get(word, [])):
            pairs[pair] -= frequencies[word]
            if not pairs[pair]:
                del pairs[pair]
        spellings[word] = spelling
        for pair in pairwise(spelling):
            pairs[pair] += frequencies[word]
            holders[pair].add(word)

    for word in frequencies:
        respell(word, [symbols[byte] for byte in word.encode()])
    merges = []
    while pairs and len(vocabulary) < size:
        most = max(pairs.values())
        best = min(pair for pair, count in pairs.items() if count == most)
        merges.append(best)
        vocabulary.setdefault("".join(best), len(vocabulary))
        for word in holders.pop(best):
            respell(word, merged(spellings[word], best))
    return vocabulary, merges


def write_tokenizer(folder: Path, vocabulary: dict[str, int], merges: list[Pair]) -> None:
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": END_ID, "content": END, "special": True, **flags}],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": merges},
    }
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": END}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def tokenize(headrace: Path, tokenizer: Path, chapters: Sequence[str]) -> list[int]:
    rows = "".join(json.dumps({"text": chapter}) + "\n" for chapter in chapters)
    stream = [END_ID]
    for row in json_lines([headrace, "tokenize", tokenizer], rows):
        stream += [*row["tokens"], END_ID]
    return stream


def make_corpus(
    headrace: Path, tokenizer: Path, chapters: Sequence[str], size: int, seed: int
) -> Corpus:
    """Also fills the folder `tokenizer`, from the training chapters alone."""
    training, held_out = split(chapters, seed)
    write_tokenizer(tokenizer, *train_bpe(training, size))
    return Corpus(tokenize(headrace, tokenizer, training), tokenize(headrace, tokenizer, held_out))


def training_rows(tokens: list[int], length: int, count: int) -> list[list[int]]:
    """Evenly spaced, so that a token which is seen again is seen at another position."""
    last = len(tokens) - length
    starts = (row * last // max(1, count - 1) for row in range(count))
    return [tokens[start : start + length] for start in starts]


def scoring_rows(tokens: list[int], length: int) -> list[tuple[list[int], int]]:
    """Rows that overlap by half, each with the number of tokens at its end that it scores.

    Every token but the first is scored once, and past the first row it has half a row of context.
    """
    rows, done = [], 1
    while done < len(tokens):
        end = min(len(tokens), max(length, done + length // 2))
        rows.append((tokens[max(0, end - length) : end], end - done))
        done = end
    return rows
