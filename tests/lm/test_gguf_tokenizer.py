"""Tokenizers to and from GGUF metadata."""

import json
import random

import pytest
from text.text_cases import ADD_SPECIAL, GENERATION_PROMPT, MARK, ask

from text import text_cases as cases

FAMILIES = cases.families()
NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)
PIECES = [
    ("<unk>", 0, UNKNOWN),
    ("<s>", 0, CONTROL),
    ("</s>", 0, CONTROL),
    ("<0x21>", 0, BYTE),
    ("ab", -2, NORMAL),
    ("bc", -1, NORMAL),
    (MARK, -9, NORMAL),
    ("a", -9, NORMAL),
    ("b", -9, NORMAL),
    ("c", -9, NORMAL),
    (MARK * 2, -5, NORMAL),
    (MARK * 3, -5, NORMAL),
    ("\n\n", 0, USER_DEFINED),
    ("ca", 0, UNUSED),
]


def pieces(**changes):
    tokens, scores, types = map(list, zip(*PIECES, strict=True))
    keys = {"model": "llama", "tokens": tokens, "scores": scores, "token_type": types, **changes}
    return {f"tokenizer.ggml.{key}": value for key, value in keys.items() if value is not None}


def exported(tmp_path, files, template=None, spare=0):
    """The metadata without "tokenizer.ggml." in its keys, as it is, and the folder."""
    folder = cases.write_folder(
        tmp_path, {**files, "chat_template.jinja": template} if template else files
    )
    size = ask({"open": folder})[0]["size"]
    metadata = ask({"open": folder}, {"gguf": size + spare})[1]
    return {k.removeprefix("tokenizer.ggml."): v for k, v in metadata.items()}, metadata, folder


@pytest.mark.parametrize(
    ("changes", "text", "ids"),
    [
        ({}, "abc", [1, 6, 7, 5]),
        ({}, "   ca!??", [1, 11, 6, 9, 7, 3, 0]),
        ({}, "a</s>a\n\na", [1, 6, 7, 2, 6, 7, 12, 6, 7]),
        ({"add_space_prefix": False, "add_bos_token": False}, "a</s>a", [7, 2, 7]),
        ({"bos_token_id": 2, "eos_token_id": 1, "add_eos_token": True}, "", [2, 1]),
    ],
)
def test_pieces_merge_by_score(changes, text, ids):
    assert (
        ask({"open": pieces(**changes)}, {"text": text, "flags": ADD_SPECIAL})[1]["tokens"] == ids
    )


@pytest.mark.parametrize(
    ("family", "model", "pre"),
    [
        ("gpt2", "gpt2", "gpt-2"),
        ("smol", "gpt2", "gpt-2"),
        ("smol_as_written", "gpt2", "smollm"),
        ("granite4", "gpt2", "dbrx"),
        ("llama3", "gpt2", "llama-bpe"),
        ("qwen3", "gpt2", "qwen2"),
        ("mixtral", "llama", "default"),
        ("llama2_no_prefix", "llama", "default"),
        ("gemma3", "llama", "default"),
        ("gemma3_as_written", "llama", "default"),
    ],
)
def test_export_and_import_keep_the_tokens(family, model, pre, tmp_path):
    template = "{{ '<s>' }}" + cases.CHATML
    keys, metadata, folder = exported(tmp_path, FAMILIES[family], template, spare=2)
    assert (keys["model"], keys["pre"]) == (model, pre)
    assert keys["token_type"][-2:] == [UNUSED] * 2 and keys["token_type"][-3] != UNUSED
    assert len(set(keys["tokens"])) == len(keys["token_type"])
    rng = random.Random(5)
    requests = [
        *({"text": cases.random_text(rng, 30), "flags": ADD_SPECIAL} for _ in range(200)),
        {"messages": cases.CONVERSATION, "flags": GENERATION_PROMPT},
        {"ids": list(range(len(keys["tokens"])))},
    ]
    before, after = ask({"open": folder}, *requests), ask({"open": metadata}, *requests)
    assert after[1:] == before[1:]
    assert (after[0]["size"], after[0]["turn_end"]) == (before[0]["size"], before[0]["turn_end"])


def test_the_types_and_ids_of_tokens(tmp_path):
    keys, _, _ = exported(tmp_path, FAMILIES["gemma3"], cases.CHATML, spare=-1)
    types = dict(zip(keys["tokens"], keys["token_type"], strict=True))
    wanted = {"<unk>": UNKNOWN, "<s>": CONTROL, "<0x0A>": BYTE, "<think>": USER_DEFINED}
    assert {token: types[token] for token in wanted} == wanted
    assert types[MARK * 2] == NORMAL and "<mask>" not in types
    named = [keys["tokens"][keys[f"{name}_token_id"]] for name in ("bos", "eos", "eot", "padding")]
    assert named == ["<s>", "</s>", "<|im_end|>", "<pad>"]


@pytest.mark.parametrize(
    ("template", "bos", "prefix"),
    [(None, True, True), ("<s>{{ messages[0].content }}", True, False), ("Q: ", False, True)],
)
def test_chats_decide_what_llama_cpp_adds(template, bos, prefix, tmp_path):
    keys, _, _ = exported(tmp_path, FAMILIES["llama2"], template)
    assert (keys["add_bos_token"], keys["add_space_prefix"]) == (bos, prefix)


def test_a_template_for_tools_is_kept(tmp_path):
    files = {**FAMILIES["gpt2"], "additional_chat_templates/tool_use.jinja": "tools"}
    _, metadata, _ = exported(tmp_path, files, "usual")
    chat = {"messages": cases.CONVERSATION}
    replies = ask({"open": metadata}, chat, {**chat, "tools": []})[1:]
    assert [reply["text"] for reply in replies] == ["usual", "tools"]


@pytest.mark.parametrize(
    ("family", "spare", "words"),
    [
        ("splits", 0, "MergedWithPrevious"),
        ("prefix_space", 0, "ByteLevel with a prefix"),
        ("metaspace_split", 0, "with split"),
        ("no_fallback", 0, "ignore_merges"),
        ("gpt2", -5, "embeddings"),
    ],
)
def test_what_llama_cpp_cannot_do_is_not_exported(family, spare, words, tmp_path):
    assert words in exported(tmp_path, FAMILIES[family], spare=spare)[0]["error"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model": None}, "has no tokenizer"),
        ({"model": "none"}, "has no tokenizer"),
        ({"model": "bert"}, '"bert"'),
        ({"model": "gpt2"}, "tokenizer.ggml.pre is missing"),
        ({"model": "gpt2", "pre": "falcon"}, '"falcon" is not supported, only gpt-2, '),
        ({"model": "gpt2", "pre": "qwen2"}, "tokenizer.ggml.merges"),
        ({"tokens": [1, 2]}, "tokenizer.ggml.tokens"),
        ({"tokens": ["<unk>", "<s>", "</s>", "!", "a" * 2000]}, "2000 bytes"),
        ({"scores": [0.0]}, "tokenizer.ggml.scores"),
        ({"token_type": "normal"}, "tokenizer.ggml.token_type"),
        ({"eos_token_id": "</s>"}, "tokenizer.ggml.eos_token_id"),
    ],
)
def test_bad_metadata_is_refused_by_name(changes, words):
    assert words in ask({"open": pieces(**changes)})[0]["error"]


def test_damaged_metadata_never_crashes():
    rng, requests = random.Random(6), []
    whole = pieces(pre="qwen2", merges=["a b"], bos_token_id=1, eot_token_id=12, add_eos_token=True)
    whole["tokenizer.chat_template"] = cases.CHATML
    for _ in range(500):
        metadata = json.loads(json.dumps(whole))
        metadata["tokenizer.ggml.model"] = rng.choice(["llama", "gpt2"])
        holder, key = metadata, rng.choice(list(metadata))
        if isinstance(holder[key], list) and rng.random() < 0.8:
            holder, key = holder[key], rng.randrange(len(holder[key]))
        holder[key] = rng.choice([None, True, -1, 4, 1 << 40, 1e30, "", "\0", "a", "a\0", [], [[]]])
        requests += [
            {"open": metadata},
            {"text": "ab <s>!", "flags": ADD_SPECIAL},
            {"ids": list(range(-1, 16))},
            {"gguf": 16},
        ]
    refused = ["error" in reply for reply in ask(*requests)[::4]]
    assert any(refused) and not all(refused)
