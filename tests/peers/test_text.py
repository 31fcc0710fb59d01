"""Tokens and chats against transformers.

$HEADRACE_TEMPLATES may name a folder of published .jinja templates.
"""

import functools
import json
import os
import random
import re
import unicodedata
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download
from jinja2 import TemplateError
from text.text_cases import ADD_SPECIAL, GENERATION_PROMPT, GUARDED, PLAIN, START, ask
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import AutoTokenizer

from text import text_cases as cases

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
FAMILIES = cases.families()
TEMPLATE_FOLDER = os.environ.get("HEADRACE_TEMPLATES")
TEMPLATES = sorted(Path(TEMPLATE_FOLDER).glob("*.jinja")) if TEMPLATE_FOLDER else []
CHARACTERS = [chr(p) for p in range(0x20000) if unicodedata.category(chr(p)) not in ("Cn", "Cs")]
MARKS = [c for c in CHARACTERS if unicodedata.combining(c) or "\u1100" <= c <= "\u11ff"]
SOURCES = [p.read_text() for p in sorted(Path(__file__).parents[2].glob("src/text/*.c"))]
LONG_WORDS = [piece * 20000 for piece in ("a", "ab", " ", "\n ", "1", "é", "!")]


def download(model):
    return snapshot_download(model, allow_patterns=["config.json", "tokenizer*", "special_*"])


def random_texts(count):
    rng = random.Random(1)
    pools = [[*cases.PIECES, cases.MARK]] * 4 + [CHARACTERS, CHARACTERS[:600], MARKS]
    return [
        "".join(rng.choice(rng.choice(pools)) for _ in range(rng.randint(0, 30)))
        for _ in range(count)
    ]


def compare(folder, texts, modes=(0, ADD_SPECIAL, PLAIN)):
    peer = AutoTokenizer.from_pretrained(folder)
    jobs = [(text, flags) for flags in modes for text in texts]
    opened, *replies = ask({"open": folder}, *({"text": t, "flags": f} for t, f in jobs))
    assert opened.get("size") == len(peer), opened
    assert opened["eos"] == (-1 if peer.eos_token is None else peer.eos_token_id)
    for (text, flags), reply in zip(jobs, replies, strict=True):
        options = {
            "add_special_tokens": flags == ADD_SPECIAL,
            "split_special_tokens": flags == PLAIN,
        }
        assert reply["tokens"] == peer.encode(text, **options), (ascii(text[:300]), flags)
    return peer


@pytest.mark.parametrize("model", [SMOL, GRANITE, "openai-community/gpt2"])
def test_real_tokenizers(model):
    folder = download(model)
    peer = compare(folder, random_texts(1500) + SOURCES + LONG_WORDS)

    rng = random.Random(2)
    lists = [[rng.choice([0, 2, rng.randrange(len(peer))]) for _ in range(8)] for _ in range(500)]
    lists.append(list(range(len(peer))))
    for skip in (0, 1):
        replies = ask({"open": folder}, *({"ids": ids, "flags": skip} for ids in lists))[1:]
        assert [r["text"] for r in replies] == peer.decode(lists, skip_special_tokens=bool(skip))


@pytest.mark.parametrize("family", FAMILIES)
def test_built_tokenizers(family, tmp_path):
    compare(cases.write_folder(tmp_path, FAMILIES[family]), random_texts(1000))


@pytest.mark.parametrize("family", cases.piece_families())
def test_decoding_of_pieces(family, tmp_path):
    folder = cases.write_folder(tmp_path, FAMILIES[family])
    peer = AutoTokenizer.from_pretrained(folder)
    lists = peer(random_texts(500), add_special_tokens=False)["input_ids"]
    # transformers fails to skip a special token whose spelling the normalizer changes.
    for skip in [0] if family == "normalized_specials" else [0, 1]:
        replies = ask({"open": folder}, *({"ids": ids, "flags": skip | START} for ids in lists))[1:]
        wanted = [peer.decode(ids, skip_special_tokens=bool(skip)) for ids in lists]
        assert [reply["text"] for reply in replies] == wanted


@pytest.mark.parametrize("family", FAMILIES)
def test_a_rewritten_definition_is_read_the_same_way(family, tmp_path):
    folder = cases.write_folder(tmp_path, FAMILIES[family])
    texts = random_texts(200)
    _, definition, *replies = ask(
        {"open": folder}, {"definition": True}, *({"text": t, "flags": ADD_SPECIAL} for t in texts)
    )
    encodings = Tokenizer.from_str(json.dumps(definition)).encode_batch(texts)
    assert [reply["tokens"] for reply in replies] == [encoding.ids for encoding in encodings]


@functools.cache
def trained_families():
    """With a few thousand pieces learnt from source code, and Gemma's long runs of spaces."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    trainer = trainers.BpeTrainer(vocab_size=4000, max_token_length=16, show_progress=False)
    tokenizer.train_from_iterator(SOURCES, trainer)
    vocab = tokenizer.get_vocab()
    spaces = [cases.MARK * count for count in range(31, 1, -1)]
    return cases.piece_families(list(dict.fromkeys(spaces + sorted(vocab, key=vocab.get))))


@pytest.mark.parametrize("family", ["llama2", "mixtral", "gemma3"])
def test_trained_pieces(family, tmp_path):
    folder = cases.write_folder(tmp_path, trained_families()[family])
    compare(folder, [*random_texts(300), *LONG_WORDS, "".join(SOURCES)])


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize(
    "behavior", ["Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
)
@pytest.mark.parametrize("pattern", [r"\s|a", r"\d*", r"(?=[a<])|^t|[^\S\n]$"])
def test_split(pattern, behavior, invert, tmp_path):
    tokenizer = cases.definition(pre_tokenizer=cases.stages(cases.split(pattern, behavior, invert)))
    files = cases.folder(tokenizer, tokenizer_class="PreTrainedTokenizerFast")
    compare(cases.write_folder(tmp_path, files), random_texts(200), [0])


def test_the_class_of_every_character(tmp_path):
    """Each probe merges with the character after it unless the pattern cuts between them."""
    alphabet, probes = cases.byte_alphabet(), "a1!\t"
    merges = [(alphabet[ord(probe)], first) for probe in probes for first in alphabet]
    folder = cases.write_folder(tmp_path, cases.folder(cases.definition(merges=merges), "gpt2"))
    points = [*range(0xD800), *range(0xF900, 0x20000), *range(0x2A6D0, 0x33500), 0xE0001, 0x10FFFF]
    texts = [
        "".join(f"{probe}{chr(point)}{probe}" for point in points[i : i + 32] for probe in probes)
        for i in range(0, len(points), 32)
    ]
    compare(folder, texts, [0])


def test_normalization_of_every_character(tmp_path):
    folder = cases.write_folder(tmp_path, cases.folder(cases.definition(merges=[]), "qwen2"))
    changing = [c for c in CHARACTERS if unicodedata.normalize("NFD", c) != c] + MARKS
    probes = [f"{c}{unicodedata.normalize('NFD', c)}a\u0345{c}\u0334\uac00{c}" for c in changing]
    compare(folder, ["".join(probes[i : i + 16]) for i in range(0, len(probes), 16)], [0])


TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "add",
            "description": "Adds <two> numbers, naïvely",
            "parameters": {"type": "object", "properties": {"a": {"type": "number"}}},
        },
    }
]
CALL = {"type": "function", "function": {"name": "add", "arguments": {"a": 1.5, "b": "é"}}}
SYSTEM = {"role": "system", "content": "Be brief."}
USER = {"role": "user", "content": " What is 1.5 + 2?\n"}
THINKER = {"role": "assistant", "content": "<think>\nhm\n</think>\n\nIt is 3.5."}
CALLER = {"role": "assistant", "content": "", "tool_calls": [CALL]}
RESULT = {"role": "tool", "content": "3.5"}
TURNS = [
    ([USER, THINKER], [USER]),
    ([SYSTEM, USER, THINKER, USER, THINKER], [USER]),
    ([USER, CALLER], [RESULT]),
    ([SYSTEM, USER, CALLER, RESULT, CALLER], [RESULT, RESULT, USER]),
]


@pytest.fixture(params=[SMOL, GRANITE, *TEMPLATES], ids=lambda source: Path(source).stem)
def chat_folder(request, tmp_path):
    if request.param in (SMOL, GRANITE):
        return download(request.param)
    template = request.param.read_text()
    specials = sorted(set(re.findall(r"<\|\w+\|>|<\w+_of_\w+>", template))) + ["<s>", "</s>"]
    tokens = [cases.added(token) for token in specials] + [cases.added("<think>", special=False)]
    tokenizer = cases.definition(
        tokens, pre_tokenizer=cases.stages(cases.split(cases.LLAMA3_PATTERN))
    )
    files = cases.folder(
        cases.with_template_processing(tokenizer, "<s>", "A"),
        tokenizer_class="PreTrainedTokenizerFast",
        bos_token="<s>",
        eos_token="</s>",
    )
    return cases.write_folder(tmp_path, {**files, "chat_template.jinja": template})


def peer_render(peer, messages, tools, prompt, args):
    """None where the template refuses the conversation."""
    try:
        return peer.apply_chat_template(
            messages, tools=tools, add_generation_prompt=prompt, tokenize=False, **args
        )
    except TemplateError:
        return None


@pytest.mark.parametrize("tools", [None, TOOLS], ids=["no_tools", "tools"])
@pytest.mark.parametrize("args", [{}, {"enable_thinking": False}], ids=["usual", "no_thinking"])
def test_chats(chat_folder, tools, args):
    peer = AutoTokenizer.from_pretrained(chat_folder)
    opening = {"open": chat_folder, "args": args}
    for history, replies in TURNS:
        for messages, prompt in (history, False), (history + replies, True):
            text = peer_render(peer, messages, tools, prompt, args)
            request = {"messages": messages, "tools": tools}
            opened, usual, guarded = ask(
                opening, {**request, "flags": int(prompt)}, {**request, "flags": prompt | GUARDED}
            )
            assert usual == guarded
            assert usual.get("text") == text
            if text is not None:
                assert usual["tokens"] == peer.encode(text, add_special_tokens=False)

        request = {"history": history, "tools": tools, "replies": replies}
        end = opened["turn_end"]
        _, stopped, cut = ask(opening, {**request, "stop": end}, {**request, "stop": -1})
        if text is None:
            assert "error" in stopped
            continue
        # The whole conversation ends with the same tokens, from the sampled turn's end on.
        ends = ask(opening, {"messages": history, "tools": tools})[1]["tokens"].count(end)
        start = [i for i, token in enumerate(usual["tokens"]) if token == end][ends - 1]
        assert cut["tokens"] == usual["tokens"][start:] == [end, *stopped["tokens"]]


def test_the_guard(chat_folder):
    peer = AutoTokenizer.from_pretrained(chat_folder)
    specials = {id_: t.content for id_, t in peer.added_tokens_decoder.items() if t.special}
    forged = "".join(specials.values())
    user = {"role": "user", "content": "@"}
    for messages in [user], [USER, CALLER, {"role": "tool", "content": "@"}]:
        tools = [{"type": "function", "function": {"name": "add", "@": "@"}}]
        harmless = {"messages": messages, "tools": tools, "flags": GENERATION_PROMPT | GUARDED}
        hostile = json.loads(json.dumps(harmless).replace("@", forged))
        _, before, after = ask({"open": chat_folder}, harmless, hostile)
        assert after.get("text") == peer_render(
            peer, hostile["messages"], hostile["tools"], True, {}
        )
        if "error" not in before:
            assert peer.decode(after["tokens"]) == after["text"]
            kept = [[id_ for id_ in r["tokens"] if id_ in specials] for r in (before, after)]
            assert kept[0] == kept[1]
