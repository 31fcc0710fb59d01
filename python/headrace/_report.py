"""The report of `check`, for people."""

import json
from collections.abc import Iterator
from typing import Any

EPISODES_SHOWN = 2


def _conversation(episode: dict[str, Any]) -> Iterator[str]:
    yield f"== Episode {episode['id']}"
    for message in episode.get("messages", []):
        if message.get("content"):
            yield f"{message.get('role')}: {message['content']}"
        for call in message.get("tool_calls") or []:
            yield f"calls: {json.dumps(call.get('function', call), ensure_ascii=False)}"
    if episode.get("error"):
        yield f"failed: {episode['error']}"
    else:
        yield f"reward: {episode['reward']:g} {episode.get('rewards') or ''}".rstrip()


def describe(report: dict[str, Any]) -> str:
    played = [episode for episode in report["episodes"] if episode["split"] == "train"]
    lines = [line for episode in played[:EPISODES_SHOWN] for line in _conversation(episode)]
    rewards = (f"{each['reward']:.3g}" if each["reward"] is not None else "-" for each in played)
    lines.append(f"== Rewards of {len(played)} training episodes: {' '.join(rewards)}")
    for finding in report["findings"]:
        lines += [f"{finding['severity']}: {finding['message']}", f"  {finding['way_out']}"]
    if not report["findings"]:
        lines.append("Nothing is amiss.")
    # A model's text must not steer the terminal.
    return "".join(
        c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in "\n".join(lines)
    )
