"""Turns what the user's code returns into plain data."""

import json
import reprlib
from collections.abc import Mapping
from typing import Any

from headrace.host.faults import Refusal

_MARK_ROOM = 48


def cut(text: str, most: int) -> str:
    """Within `most` bytes, as env/tools.c would, so that rewards see what the model saw."""
    data = text.encode(errors="replace")
    if len(data) <= most:
        return data.decode()
    kept = data[: max(0, most - _MARK_ROOM)].decode(errors="ignore")
    return f"{kept}\n[output cut: {len(data) - len(kept.encode())} more bytes]"


def text_of(value: Any) -> str:
    """A list of text blocks is its text. Anything else is as `str` shows it."""
    if isinstance(value, list) and value:
        texts = [
            block.get("text") if isinstance(block, dict) and block.get("type") == "text" else None
            for block in value
        ]
        if all(isinstance(text, str) for text in texts):
            return "".join(map(str, texts))
    return str(value)


def observation_of(value: Any) -> str | list[dict[str, Any]] | None:
    """What a reset returned: nothing, text, or whole messages."""
    is_list = isinstance(value, list) and value
    if is_list and all(isinstance(each, dict) and "role" in each for each in value):
        return list(json.loads(json.dumps(value, default=str)))
    return None if value is None else text_of(value)


def score_of(value: Any) -> float | None:
    if value is None:
        return None
    if not isinstance(value, str | bytes):
        try:
            return float(value.item() if hasattr(value, "item") else value)
        except (TypeError, ValueError, RuntimeError, OverflowError):
            pass
    raise Refusal(f"it returned {reprlib.repr(value)} where a number or None belongs")


def scores_of(values: Any, count: int) -> list[float | None]:
    if hasattr(values, "tolist"):
        values = values.reshape(-1).tolist() if hasattr(values, "reshape") else values.tolist()
    if isinstance(values, str | bytes | Mapping) or not hasattr(values, "__iter__"):
        raise Refusal(
            f"it returned a {type(values).__name__}, not a list with a number for each completion"
        )
    scores = [score_of(value) for value in values]
    if len(scores) != count:
        raise Refusal(f"it returned {len(scores)} rewards for {count} completions")
    return scores
