"""Runs of the supervised tasks on a tiny model, and rows for them."""

import random

from support import tiny_models
from support.runs import edit_json

NO_AGENT = dict.fromkeys(["env.command", "rollout.group_size", "rollout.max_tokens"])


def make(toy, task, rows, settings=None, **model):
    """`toy` is the fixture. The model has the ChatML template."""
    run = toy(NO_AGENT | {"task": task} | (settings or {}), rows=rows, **model)
    edit_json(run.model / "tokenizer_config.json", chat_template=tiny_models.TEMPLATE)
    return run


def user(content):
    return {"role": "user", "content": content}


def assistant(content, **more):
    return {"role": "assistant", "content": content, **more}


def words(draw, least=1, most=12):
    return "".join(draw.choices("abc d", k=draw.randint(least, most)))


def rows_for(task, count=8, seed=0):
    """Their prompts and answers share beginnings, so that the packer shares rows."""
    draw = random.Random(seed)

    def row():
        prompt = "Q" + words(draw)
        if task == "dpo":
            return {"prompt": prompt, "chosen": "=y" + words(draw), "rejected": "=n" + words(draw)}
        if task == "pretrain":
            return {"text": words(draw, 2, 150)}
        return {"prompt": prompt, "completion": "=" + words(draw)}

    return [row() for _ in range(count)]


def by_line(episodes):
    """The first episodes that each line of the data gave, in the order of the lines."""
    groups = {}
    for episode in episodes:
        found = groups.setdefault(int(episode["row"].rpartition(":")[2]), [])
        if not found or found[0]["group"] == episode["group"]:
            found.append(episode)
    return [groups[line] for line in sorted(groups)]


def spell(episode, decode=None):
    """The episode's text, with « and » around each stretch that trains."""
    special = dict(enumerate(tiny_models.SPECIAL_TOKENS, tiny_models.END_OF_TEXT))
    decode = decode or (lambda ids: "".join(special.get(i) or chr(i) for i in ids))
    text, start, mask = "", 0, episode["mask"]
    for end in range(1, len(mask) + 1):
        if end == len(mask) or mask[end] != mask[start]:
            piece = decode(episode["tokens"][start:end])
            text += f"«{piece}»" if mask[start] else piece
            start = end
    return text
