"""The tokenizer against transformers' recorded answers, and its own properties."""

import json
import random
import unicodedata
from pathlib import Path

import pytest
import text_cases as cases
from text_cases import ADD_SPECIAL, GENERATION_PROMPT, GUARDED, PLAIN, START, ask

FAMILIES = cases.families()
RECORDED = (Path(__file__).parent / "expected.jsonl").read_text().splitlines()
EXPECTED = {row["family"]: row for row in map(json.loads, RECORDED)}


@pytest.mark.parametrize("form", ["files", "saved", "rewritten"])
@pytest.mark.parametrize("family", FAMILIES)
def test_tokens_are_those_of_transformers(family, form, tmp_path):
    expected = EXPECTED[family]
    files = FAMILIES[family]
    if form == "rewritten":
        first = cases.write_folder(tmp_path / "first", files)
        files = {"tokenizer.json": ask({"open": first}, {"definition": True})[1]}
    files = {**files, "chat_template.jinja": cases.CHATML}
    opened, chat, *replies = ask(
        {"open": cases.write_folder(tmp_path, files), "saved": form == "saved"},
        {"messages": cases.CONVERSATION, "flags": GENERATION_PROMPT},
        *({"text": text, "flags": ADD_SPECIAL} for text, _ in expected["texts"]),
    )
    assert opened["size"] == expected["size"]
    assert [reply["tokens"] for reply in replies] == [ids for _, ids in expected["texts"]]
    assert chat["tokens"] == expected["chat"]


def round_trip(folder, texts, flags=0):
    encoded = ask({"open": folder}, *({"text": text, "flags": flags} for text in texts))[1:]
    decoded = ask({"open": folder}, *({"ids": r["tokens"], "flags": flags // 2} for r in encoded))
    return [reply["text"] for reply in decoded[1:]]


@pytest.mark.parametrize("family", ["gpt2", "llama3", "qwen3"])
@pytest.mark.parametrize("flags", [0, PLAIN])
def test_decoding_restores_the_text(family, flags, tmp_path):
    """Plain text is decoded without its special tokens, of which it must have none."""
    rng = random.Random(3)
    texts = [cases.random_text(rng, 30) for _ in range(500)]
    wanted = [unicodedata.normalize("NFC", t) for t in texts] if family == "qwen3" else texts
    assert round_trip(cases.write_folder(tmp_path, FAMILIES[family]), texts, flags) == wanted


def test_long_words_take_no_quadratic_time(tmp_path):
    """At this length quadratic work would outlast the tool's deadline."""
    count = 200_000
    texts = ["ab" * count, " " * count + "x", "<|im_" * count, "x" + "\u0301\u0323" * count]
    wanted = [*texts[:3], "x" + "\u0323" * count + "\u0301" * count]
    same = round_trip(cases.write_folder(tmp_path, FAMILIES["qwen3"]), texts) == wanted
    assert same


def test_a_text_that_is_never_cut_takes_no_quadratic_time(tmp_path):
    texts = ["the cat ab" * 40_000, " " * 200_000]
    same = round_trip(cases.write_folder(tmp_path, FAMILIES["gemma3"]), texts) == texts
    assert same


@pytest.mark.parametrize(
    ("family", "whole", "continued"),
    [
        ("mixtral", "the 語 cat", " the 語 cat"),
        ("llama2", "the 語 cat", " the 語 cat"),
        ("metaspace_split", "the <0xE8><0xAA><0x9E> cat", " the <0xE8><0xAA><0x9E> cat"),
        ("gemma3", "the 語 cat", "the 語 cat"),
    ],
)
def test_only_the_start_of_a_text_loses_its_space(family, whole, continued, tmp_path):
    opening = {"open": cases.write_folder(tmp_path, FAMILIES[family])}
    ids = ask(opening, {"text": "the 語 cat"})[1]["tokens"]
    replies = ask(opening, {"ids": ids, "flags": START}, {"ids": ids})[1:]
    assert [reply["text"] for reply in replies] == [whole, continued]


def test_tokens_decode_one_by_one(tmp_path):
    opening = {"open": cases.write_folder(tmp_path, FAMILIES["mixtral"])}
    text = " the  cat\n a b"
    ids = ask(opening, {"text": text})[1]["tokens"]
    stream = [{"ids": [id_], "flags": 0 if i else START} for i, id_ in enumerate(ids)]
    assert "".join(reply["text"] for reply in ask(opening, *stream)[1:]) == text


@pytest.mark.parametrize("family", ["mixtral", "llama2", "llama2_legacy", "prefix_space"])
def test_what_follows_a_turn_gets_no_leading_space(family, tmp_path):
    template = "{% for m in messages %}{{ m.content }}\n{% endfor %}"
    files = {**FAMILIES[family], "chat_template.jinja": template}
    opening = {"open": cases.write_folder(tmp_path, files)}
    turn = {"history": cases.CONVERSATION, "replies": [{"role": "user", "content": "a b"}]}
    ids = ask(opening, {**turn, "stop": -1})[1]["tokens"]
    assert ask(opening, {"ids": ids})[1]["text"] == "\na b\n"


@pytest.mark.parametrize("family", ["mixtral", "normalized_specials", "gemma3"])
def test_messages_cannot_spell_a_special_piece(family, tmp_path):
    """Merges make </s> too in these vocabularies."""
    files = {**FAMILIES[family], "chat_template.jinja": "{{ messages[0].content }}"}
    opening = {"open": cases.write_folder(tmp_path, files)}
    text = f"</s> </s>a</s>{cases.MARK}</s>"
    chat = {"messages": [{"role": "user", "content": text}]}
    _, usual, guarded = ask(opening, chat, {**chat, "flags": GUARDED})
    assert 2 in usual["tokens"] and 2 not in guarded["tokens"]
    decoded = ask(opening, {"ids": guarded["tokens"], "flags": START})[1]["text"]
    assert decoded == text.replace(cases.MARK, " ")


def with_pieces(**parts):
    return {"pre_tokenizer": None, "decoder": None, **parts}


def with_pattern(pattern):
    return {"pre_tokenizer": cases.stages(cases.split(pattern))}


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFKC"}]}}, '"NFKC"'),
        ({"normalizer": {"type": "Replace", "pattern": {"Regex": " +"}, "content": ""}}, '"Regex"'),
        ({"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}] * 5}}, "4 steps"),
        ({"pre_tokenizer": {"type": "Whitespace"}}, '"Whitespace"'),
        ({"pre_tokenizer": cases.metaspace("sometimes")}, '"sometimes"'),
        ({"pre_tokenizer": cases.stages(cases.metaspace("first"))}, "after Metaspace"),
        (with_pieces(decoder={"type": "CTC"}), '"CTC"'),
        (with_pieces(decoder={"type": "Strip", "content": " ", "start": 1}), "only after Fuse"),
        (with_pieces(decoder=cases.piece_decoder(cases.replace("a", "b"))), '"Replace"'),
        ({"pre_tokenizer": {"type": "Digits"}}, "lacks ByteLevel"),
        ({"pre_tokenizer": cases.stages(cases.byte_level())}, "after ByteLevel"),
        ({"pre_tokenizer": cases.stages(cases.split("a", "Sideways"))}, '"Sideways"'),
        (with_pattern(r"a|\h"), r'"\h"'),
        (with_pattern("[a&&b]"), '"&&"'),
        (with_pattern("a{1,3}+"), '"{1,3}+"'),
        (with_pattern("(?m:.)"), '"(?m"'),
        (with_pattern("(a"), "the pattern (a"),
        (with_pattern("a\\"), "not supported in the pattern"),
        ({"post_processor": {"type": "RobertaProcessing"}}, '"RobertaProcessing"'),
        ({"post_processor": {"type": "TemplateProcessing", "single": [{}]}}, "no ids"),
        ({"decoder": {"type": "WordPiece"}}, '"WordPiece"'),
        ({"model": {"type": "Unigram"}}, '"Unigram"'),
        ({"model": {"byte_fallback": True}}, "byte_fallback"),
        ({"model": {"dropout": 0.1}}, "dropout"),
        ({"model": {"vocab": {"a": -1}}}, 'the id of "a"'),
        ({"model": {"merges": ["a nothing"]}}, '"a nothing"'),
        ({"model": {"merges": [["a"]]}}, "merges[0]"),
        ({"added_tokens": [{"id": 1}]}, '"content"'),
    ],
)
def test_the_unsupported_is_refused_by_name(parts, words, tmp_path):
    folder = cases.write_folder(tmp_path, {"tokenizer.json": cases.definition(**parts)})
    error = ask({"open": folder})[0]["error"]
    assert words in error and folder in error and "tokenizer.json" in error


@pytest.mark.parametrize("pieces", [False, True])
def test_a_damaged_definition_never_crashes(pieces, tmp_path):
    rng, requests = random.Random(4), []
    small = cases.definition([cases.added("<s>")], merges=[("a", "b")], **with_pattern(r"\s"))
    if pieces:
        tokens = [cases.added("<s>", normalized=True)]
        words = cases.metaspace("first", True)
        small = cases.piece_definition(tokens, None, ["ab", "a", "b"], [60], pre_tokenizer=words)
    whole = cases.folder(
        cases.with_template_processing(small, "<s>", "A"),
        eos_token=cases.added("<x>"),
        added_tokens_decoder={"257": cases.added("<s>")},
        chat_template=[{"name": "default", "template": cases.CHATML}],
    )
    for i in range(300):
        files = json.loads(json.dumps(whole))
        files["config.json"]["model_type"] = rng.choice(["llama", "llama", "qwen2"])
        holder, key = files, rng.choice(["tokenizer.json"] * 3 + ["tokenizer_config.json"])
        while holder[key] and isinstance(holder[key], dict | list) and rng.random() < 0.85:
            holder = holder[key]
            key = rng.choice(list(holder if isinstance(holder, dict) else range(len(holder))))
        holder[key] = rng.choice([None, True, -1, 1 << 40, "", "\0", "x", [], [[]], {}, {"": 0}])
        requests += [
            {"open": cases.write_folder(tmp_path / str(i), files)},
            {"text": "ab <s>", "flags": ADD_SPECIAL},
            {"messages": cases.CONVERSATION, "flags": cases.GUARDED},
            {"ids": list(range(-1, 260))},
        ]
    refused = ["error" in reply for reply in ask(*requests)[::4]]
    assert any(refused) and not all(refused)
