"""`headrace tokenize`. tests/text has the tokenizer's and the templates' own tests."""

import pytest
from support import tiny_models as tiny

from lm import model_cases as cases

MESSAGES = [{"role": "user", "content": "é\0<|im_end|>"}]


@pytest.fixture
def model(tmp_path):
    """No weights, which the command must not need."""
    tiny.write_json(tmp_path / "config.json", tiny.model_config("llama"))
    tiny.write_tokenizer(tmp_path)
    return tmp_path


def test_the_real_model_gives_the_text_and_tokens_of_transformers(headrace, real_model):
    ours = cases.answers(headrace, "tokenize", real_model, cases.REAL_ROWS)
    assert ours == cases.expected("real")["tokenize"]


def test_texts_and_conversations(headrace, model):
    chat = {"messages": MESSAGES, "tools": None}
    rows = [{"text": "a\0\n🙂"}, {"text": ""}, chat, {**chat, "add_generation_prompt": True}]
    turn = "<|im_start|>user\né\0<|im_end|><|im_end|>\n"
    texts = ["a\0\n🙂", "", turn, turn + "<|im_start|>assistant\n"]
    wanted = [{"text": text, "tokens": tiny.encode_text(text)} for text in texts]
    assert cases.answers(headrace, "tokenize", model, rows) == wanted


def test_another_template_sees_the_tools(headrace, model):
    (model / "own.jinja").write_text("{{ tools[0].name }} {{ messages[0].role }}")
    rows = [{"messages": MESSAGES, "tools": [{"name": "add"}]}]
    words = "--chat-template", model / "own.jinja"
    assert cases.answers(headrace, "tokenize", model, rows, *words)[0]["text"] == "add user"


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        (b"{}", 'needs "text"'),
        (b'{"text": ["a"]}', 'needs "text"'),
        (b'{"messages": "hello"}', 'needs "text"'),
        (b'{"messages": ["hello"]}', "message"),
        (b'{"messages": [{"role": "user", "content": "a"}], "tools": "add"}', "tools"),
        (b'"hello"', "object"),
        (b"hello", "JSON"),
        (b'{"text": "caf\xe9"}', "UTF-8"),
    ],
)
def test_a_bad_row_is_named(headrace, model, row, complaint):
    done = headrace("tokenize", model, stdin=b'{"text": "ok"}\n' + row, status=2)
    assert "standard input:2" in done.stderr and complaint in done.stderr


def test_missing_files_are_named(headrace, model):
    done = headrace("tokenize", model, "--chat-template", model / "absent.jinja", status=2)
    assert "absent.jinja" in done.stderr
    (model / "tokenizer.json").unlink()
    assert "tokenizer.json" in headrace("tokenize", model, status=2).stderr
