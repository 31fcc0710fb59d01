"""Writes expected.jsonl: what transformers makes of the texts and chats in text_cases.py.

Run it with a Python that has transformers: python tests/text/make_expected.py
"""

import json
import random
import tempfile
from pathlib import Path

import text_cases as cases
from transformers import AutoTokenizer


def expected_for(family: str, files: dict) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        peer = AutoTokenizer.from_pretrained(cases.write_folder(Path(folder), files))
    rng = random.Random(family)
    texts = [*cases.EDGE_TEXTS, *(cases.random_text(rng) for _ in range(8))]
    texts += cases.SPACE_TEXTS if family in cases.piece_families() else []
    chat = peer.apply_chat_template(
        cases.CONVERSATION, chat_template=cases.CHATML, add_generation_prompt=True
    )
    return {
        "family": family,
        "size": len(peer),
        "texts": [[text, peer.encode(text)] for text in texts],
        "chat": chat["input_ids"],
    }


if __name__ == "__main__":
    rows = [expected_for(family, files) for family, files in cases.families().items()]
    lines = [json.dumps(row, separators=(",", ":")) + "\n" for row in rows]
    (Path(__file__).parent / "expected.jsonl").write_text("".join(lines))
