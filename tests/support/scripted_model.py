"""A tiny model that recites: the last byte of its prompt, the cue, chooses what it says.

Each piece of a script is one token, which leads to the next. A script ends its turn, unless its
last piece is `...`: then the piece before repeats for ever.
"""

import itertools
import json
from pathlib import Path

from support import tiny_models as tiny

CONTEXT = 1 << 18


def byte_level(piece: bytes) -> str:
    printable = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    spare = itertools.count(0x100)
    letters = [chr(byte if byte in printable else next(spare)) for byte in range(256)]
    return "".join(letters[byte] for byte in piece)


def write_scripted_model(folder, scripts: dict[str, list]) -> Path:
    """Pieces are text or bytes, of at least two bytes each. Equal pieces have one successor."""
    ids, successors = {}, {}
    for cue, pieces in scripts.items():
        token = ord(cue)
        for piece in [*pieces, None][: len(pieces) + (pieces[-1] is not ...)]:
            if piece in (None, ...):
                following = token if piece else tiny.TURN_END
            else:
                spelling = byte_level(piece.encode() if isinstance(piece, str) else piece)
                following = ids.setdefault(spelling, tiny.TURN_END + 1 + len(ids))
            assert successors.setdefault(token, following) == following, piece
            token = following
    vocab, hidden = tiny.TURN_END + 1 + len(ids), len(successors)
    sizes = {"vocab_size": vocab, "hidden_size": hidden, "max_position_embeddings": CONTEXT}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 16}
    config = {**sizes, **heads, "num_hidden_layers": 1, "tie_word_embeddings": False}
    folder = tiny.write_model(folder, config=config)

    tensors = tiny.read_safetensors(folder / "model.safetensors")
    for name, tensor in tensors.items():
        tensor.values[:] = [float("norm" in name)] * len(tensor.values)
    for column, (token, following) in enumerate(successors.items()):
        tensors["model.embed_tokens.weight"].values[token * hidden + column] = 1
        tensors["lm_head.weight"].values[following * hidden + column] = 30
    tiny.write_safetensors(folder / "model.safetensors", tensors)

    definition = json.loads((folder / "tokenizer.json").read_text())
    definition["model"]["vocab"] |= dict(
        zip(tiny.SPECIAL_TOKENS, itertools.count(tiny.END_OF_TEXT))
    )
    definition["model"]["vocab"] |= ids
    tiny.write_json(folder / "tokenizer.json", definition)
    # The cue is the last letter of the last message.
    template = tiny.TEMPLATE + "{{ messages[-1].content[-1:] if add_generation_prompt }}"
    (folder / "chat_template.jinja").write_text(template)
    return folder
