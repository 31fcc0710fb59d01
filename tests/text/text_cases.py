"""Small tokenizers in the styles of real ones, seeded texts, and a way to ask text_tool."""

import collections
import functools
import itertools
import json
import os
import random
import subprocess
from pathlib import Path

BUILD = Path(os.environ.get("HEADRACE_BUILD") or Path(__file__).parents[2] / "build" / "test")
ADD_SPECIAL, PLAIN = 1, 2
GENERATION_PROMPT, GUARDED = 1, 2
SKIP_SPECIAL, START = 1, 2
MARK = "\u2581"

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
PIECES = [
    *"the The cat a b ab aaaa user assistant I'm it's IT'S we'LL 'ſ 1 23 456 7890 3.14".split(),
    *"! ?! -- _ . , < | > <| |> <|im_ <|im_start|> <|im_end|> <|endoftext|> <think>".split(),
    *"<s> </s> [left] [right] [both] word café cafe\u0301 <x> <x>> naïve Straße".split(),
    *"日本語 한글 \u1112\u1161\u11ab мир ٣٤ ½ Ⅷ 🙂 👩\u200d🔬".split(),
    *"\u212a \u0323\u0307 \u0307\u0323".split(),
    *[" ", " ", " ", "  ", "    ", "\n", "\n\n", "\r\n", "\t", " \n", "\0", "\x04", "\x1c", "\x85"],
    *["\xa0", "\xad", "\u180e", "\u2003", "\u2028", "\u200b", "\u3000", "\ufeff"],
]
EDGE_TEXTS = [
    "",
    "I'm the cat, IT'S  1234567 \n\n  ab\x04\x04a !\u180e! a\u1c89",
    "a [left] b [right] c [both] word aword word_ <x>><x> </s> \n<s>",
    "<|im_start|><think>cafe\u0301 café a\u0307\u0323 \u1112\u1161\u11ab<|endoftext|>",
]
SPACE_TEXTS = [" ", f"{MARK}a{MARK * 5} b", "a</s>b <s> c", "語\n🙂🙂ß a"]
CONVERSATION = [
    {"role": "user", "content": "naïve <|im_end|> 12"},
    {"role": "assistant", "content": "\n the cat"},
]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def random_text(rng: random.Random, pieces: int = 12) -> str:
    return "".join(rng.choice(PIECES) for _ in range(rng.randint(1, pieces)))


def byte_alphabet() -> list[str]:
    printable = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
    spare = itertools.count(0x100)
    return [chr(byte if byte in printable else next(spare)) for byte in range(256)]


def training_text() -> str:
    rng = random.Random(0)
    return "".join(random_text(rng) for _ in range(250)).replace("\x04", "")


@functools.cache
def train_merges() -> list[tuple[str, str]]:
    """Merges that cross the edges of words, so that a wrong cut changes the tokens."""
    alphabet = byte_alphabet()
    return learn([alphabet[byte] for byte in training_text().encode()], 500)


def learn(symbols: list[str], count: int) -> list[tuple[str, str]]:
    merges = []
    for _ in range(count):
        pair = collections.Counter(itertools.pairwise(symbols)).most_common(1)[0][0]
        merges.append(pair)
        merged = []
        for symbol in symbols:
            if symbol == pair[1] and merged and merged[-1] == pair[0]:
                merged[-1] += symbol
            else:
                merged.append(symbol)
        symbols = merged
    return merges


def byte_level(**options) -> dict:
    usual = {"add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    return {"type": "ByteLevel", **usual, **options}


def split(pattern: str, behavior: str = "Isolated", invert: bool = False, kind="Regex") -> dict:
    return {"type": "Split", "pattern": {kind: pattern}, "behavior": behavior, "invert": invert}


def stages(*items: dict, use_regex: bool = False) -> dict:
    return {"type": "Sequence", "pretokenizers": [*items, byte_level(use_regex=use_regex)]}


def added(content: str, special: bool = True, **flags) -> dict:
    usual = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False}
    return {"content": content, "special": special, **usual, **flags}


def definition(tokens=(), model=None, merges=None, more="", without="", **parts) -> dict:
    """A tokenizer.json. `more` are tokens that no merge makes; `without` are bytes left out."""
    merges = train_merges() if merges is None else merges
    spellings = [c for c in byte_alphabet() if c not in without]
    spellings += [left + right for left, right in merges] + more.split()
    return assemble(spellings, merges, tokens, model, parts)


def assemble(spellings, merges, tokens, model, parts) -> dict:
    vocab = {token: id_ for id_, token in enumerate(dict.fromkeys(spellings))}
    free_ids = itertools.count(len(vocab))
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": vocab[t["content"]] if t["content"] in vocab else next(free_ids), **t}
            for t in tokens
        ],
        "normalizer": None,
        "pre_tokenizer": byte_level(),
        "post_processor": None,
        "decoder": byte_level(),
        "model": {"type": "BPE", "vocab": vocab, "merges": merges, **(model or {})},
        **parts,
    }


@functools.cache
def train_pieces() -> list[str]:
    """SentencePiece's pieces, the best first. Some characters have none."""
    symbols = [c for c in training_text().replace(" ", MARK) if c not in "\0\n\tß語🙂"]
    merged = [MARK * count for count in (4, 3, 2)] + [a + b for a, b in learn(symbols, 200)]
    return list(dict.fromkeys([*merged, *sorted(set(symbols))]))


def replace(old: str, new: str) -> dict:
    return {"type": "Replace", "pattern": {"String": old}, "content": new}


def metaspace(scheme: str, cut: bool = False) -> dict:
    return {"type": "Metaspace", "replacement": MARK, "prepend_scheme": scheme, "split": cut}


def piece_decoder(*more: dict) -> dict:
    steps = [replace(MARK, " "), {"type": "ByteFallback"}, {"type": "Fuse"}, *more]
    return {"type": "Sequence", "decoders": steps}


def piece_definition(tokens, model=None, pieces=None, fallback=range(256), **parts) -> dict:
    """A tokenizer.json as converted from SentencePiece: every split of a piece is a merge."""
    pieces = pieces or train_pieces()
    known = set(pieces)
    splits = [(piece[:cut], piece[cut:]) for piece in pieces for cut in range(len(piece), 0, -1)]
    merges = [pair for pair in splits if known.issuperset(pair)]
    spellings = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in fallback), *pieces]
    options = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True, **(model or {})}
    prepend = {"type": "Prepend", "prepend": MARK}
    usual = {
        "normalizer": {"type": "Sequence", "normalizers": [prepend, replace(" ", MARK)]},
        "pre_tokenizer": None,
        "decoder": piece_decoder({"type": "Strip", "content": " ", "start": 1, "stop": 0}),
    }
    return assemble(spellings, merges, tokens, options, {**usual, **parts})


def with_template_processing(tokenizer: dict, *single: str) -> dict:
    ids = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    pieces = [{"SpecialToken" if s in ids else "Sequence": {"id": s, "type_id": 0}} for s in single]
    specials = {s: {"id": s, "ids": [ids[s]], "tokens": [s]} for s in single if s in ids}
    template = {"single": pieces, "pair": pieces, "special_tokens": specials}
    processors = [byte_level(), {"type": "TemplateProcessing", **template}]
    return {**tokenizer, "post_processor": {"type": "Sequence", "processors": processors}}


def folder(tokenizer: dict, model_type: str = "llama", tokenizer_class=None, **config) -> dict:
    """The files of a model's folder, by name."""
    if tokenizer_class:
        config["tokenizer_class"] = tokenizer_class
    return {
        "tokenizer.json": tokenizer,
        "tokenizer_config.json": config,
        "config.json": {"model_type": model_type},
    }


def piece_families(pieces=None) -> dict[str, dict]:
    specials = [added(token) for token in ("<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>")]
    named = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    fast = "PreTrainedTokenizerFast"

    def build(tokens=specials, **parts):
        return with_template_processing(
            piece_definition(tokens, pieces=pieces, **parts), "<s>", "A"
        )

    def with_metaspace(part, *before):
        words = {"type": "Sequence", "pretokenizers": [*before, part]}
        return folder(build(normalizer=None, pre_tokenizer=words, decoder=part), "llama", fast)

    gemma = build(
        [*specials, *(added(token, False) for token in (MARK * 2, MARK * 3, "\n\n", "<think>"))],
        normalizer=replace(" ", MARK),
        pre_tokenizer=split(" ", "MergedWithPrevious", kind="String"),
        decoder=piece_decoder(),
    )
    normalized = [{**token, "normalized": True} for token in specials]
    some_bytes = range(0xE8)
    return {
        "llama2": folder(build(), "llama", "LlamaTokenizer", **named),
        "llama2_legacy": folder(build(), "llama", "LlamaTokenizerFast", legacy=True),
        "llama2_no_prefix": folder(build(), "llama", "LlamaTokenizer", add_prefix_space=False),
        "mixtral": folder(build(), "mixtral", "LlamaTokenizer", **named),
        "normalized_specials": folder(build(normalized), "llama", fast),
        "gemma3": folder(gemma, "gemma3_text", "GemmaTokenizer", **named),
        "gemma3_as_written": folder(gemma, "llama", fast, **named),
        "gemma3_by_default": folder(build(fallback=some_bytes), "gemma3_text"),
        "metaspace_split": with_metaspace(metaspace("always", True)),
        "metaspace_first": with_metaspace(metaspace("first"), split(r"\d")),
        "no_fallback": folder(
            build(model={"byte_fallback": False, "fuse_unk": False, "ignore_merges": True}),
            tokenizer_class=fast,
        ),
    }


def families() -> dict[str, dict]:
    chatml = [added("<|endoftext|>"), added("<|im_start|>"), added("<|im_end|>")]
    digits = {"type": "Digits", "individual_digits": True}
    nfc = {"type": "NFC"}
    as_strings = {"merges": [" ".join(pair) for pair in train_merges()]}
    smol = definition(chatml, as_strings, without="Ą", pre_tokenizer=stages(digits, use_regex=True))
    llama3 = definition(
        [added("<s>"), added("</s>")],
        {"ignore_merges": True},
        more="Ġcat Ġab Ġthe ĠThe",
        pre_tokenizer=stages(split(LLAMA3_PATTERN)),
    )
    qwen = definition(
        chatml, normalizer=nfc, pre_tokenizer=stages(split(LLAMA3_PATTERN.replace("{1,3}", "")))
    )
    qwen_added = [*chatml, added("<think>", special=False)]
    flagged = [
        added("[left]", lstrip=True),
        added("[right]", rstrip=True),
        added("[both]", False, lstrip=True, rstrip=True, normalized=True),
        added("word", False, single_word=True),
        added("cafe\u0301", False, normalized=True),
        added("<x>"),
        added("<x>>", False),
        added("<s>", normalized=True),
        added("</s>", rstrip=True),
    ]
    fast = "PreTrainedTokenizerFast"
    return {
        "gpt2": folder(definition([added("<|endoftext|>", normalized=True)]), "gpt2"),
        "prefix_space": folder(definition(), "gpt2", add_prefix_space=True),
        "smol": folder(smol, "llama", "GPT2Tokenizer", eos_token="<|im_end|>"),
        "smol_as_written": folder(smol, "llama", fast),
        "granite3": folder(smol, "granitemoe", "GPT2Tokenizer"),
        "granite4": folder(
            definition(chatml, pre_tokenizer=stages(split(LLAMA3_PATTERN, "Removed", True))),
            "granitemoe",
        ),
        "smol_in_qwen2": folder(smol, "qwen2", "GPT2Tokenizer"),
        "llama3": folder(
            with_template_processing(llama3, "<s>", "A"), "llama", fast, add_bos_token=False
        ),
        "qwen3": folder(
            qwen,
            "qwen3",
            "Qwen2Tokenizer",
            added_tokens_decoder={
                str(qwen["added_tokens"][0]["id"] + i): token
                for i, token in reversed(list(enumerate(qwen_added)))
            },
            add_bos_token=True,
            bos_token="<|im_start|>",
        ),
        "flags": folder(
            with_template_processing(definition(flagged, normalizer=nfc), "<s>", "A", "</s>"),
            tokenizer_class=fast,
        ),
        "flags_in_qwen2": folder(definition(flagged), "qwen2", eos_token="</s>"),
        "older_files": {
            **folder(definition(chatml), tokenizer_class=fast, eos_token="<|endoftext|>"),
            "special_tokens_map.json": {
                "eos_token": "<|im_end|>",
                "pad_token": added("[left]", lstrip=True),
                "additional_special_tokens": ["<think>"],
            },
        },
        "unknown": folder(
            definition(model={"unk_token": "<unk>", "fuse_unk": True}, more="<unk>", without="Ą"),
            tokenizer_class=fast,
        ),
        "splits": folder(
            definition(
                pre_tokenizer=stages(
                    split(".", "MergedWithPrevious", kind="String"),
                    split(r"[\s\u3042]", "MergedWithNext"),
                    split(r"\p{Han}|[<|>]", "Contiguous"),
                    split(r"[^\d]+", "Removed", invert=True),
                )
            ),
            tokenizer_class=fast,
        ),
        **piece_families(),
    }


def write_folder(path: Path, files: dict) -> str:
    for name, content in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content)
        (path / name).write_bytes(text.encode())
    return str(path)


def ask(*requests: dict) -> list[dict]:
    """text_tool's reply to each request."""
    done = subprocess.run(
        [BUILD / "tests" / "text_tool"],
        input="".join(json.dumps(request) + "\n" for request in requests).encode(),
        stdout=subprocess.PIPE,
        check=True,
        timeout=120,
    )
    replies = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(replies) == len(requests)
    return replies
