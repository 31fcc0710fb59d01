"""`headrace chat`, piped and at a terminal."""

import json
import os
import select
import signal
import subprocess

import pytest
from support import scripted_model
from support import tiny_models as tiny

SCRIPTS = {
    "A": [b"caf\xc3", b"\xa9\tok"],
    "B": ["\x1b[2J\r\x07", b"\x00\x7f\xc2", b"\x9b\x9b"],
    "L": ["la ", ...],
}


@pytest.fixture(scope="module")
def reciter(tmp_path_factory):
    return scripted_model.write_scripted_model(tmp_path_factory.mktemp("reciter"), SCRIPTS)


def replies(headrace, model, text, *words):
    lines = headrace("chat", model, "--json", *words, stdin=text).stdout.splitlines()
    return [json.loads(line) for line in lines]


def test_a_first_turn_is_what_generate_gives(headrace, tmp_path):
    model = tiny.write_model(tmp_path, "qwen2")
    words = "--seed", 4, "--temperature", 1.5, "--top-k", 20, "--max-tokens", 20
    done = headrace("generate", model, "--chat", "--prompt", "<|im_end|>", "--json", *words)
    first, second, again = replies(headrace, model, "<|im_end|>\nb\n/new\n<|im_end|>\n", *words)
    assert first["text"] == json.loads(done.stdout)["text"] == again["text"] != second["text"]


def test_earlier_turns_are_kept_and_not_computed_again(headrace, reciter):
    first, second = replies(headrace, reciter, "A\nand A\n", "--system", "Be brief")
    turn = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\nA".format
    opening = "<|im_start|>system\nBe brief<|im_end|>\n" + turn("A")
    assert first["prompt_tokens"] == len(tiny.encode_text(opening))
    so_far = first["prompt_tokens"] + first["completion_tokens"]
    assert second["prompt_tokens"] == so_far + len(tiny.encode_text("\n" + turn("and A")))
    assert second["cached_tokens"] == so_far - 1


def test_lines_as_people_save_them(headrace, reciter):
    done = headrace("chat", reciter, stdin=b"\xef\xbb\xbf\r\nA\r\n  \r\n\xffA")
    assert (done.stdout, done.stderr) == ("café\tok\n" * 2, "")


def test_the_model_cannot_steer_the_terminal(headrace, reciter):
    assert headrace("chat", reciter, stdin="B").stdout == r"\x1b[2J\x0d\x07\x00\x7f\x9b�" + "\n"


def test_limits_are_named(headrace, reciter):
    done = headrace("chat", reciter, "--max-tokens", 2, stdin="L\nA")
    assert done.stdout == "la la \ncafé\tok\n" and "--max-tokens" in done.stderr
    done = headrace("chat", reciter, "--context", 30, stdin="L\nA", status=2)
    assert "cut: the context is full" in done.stderr and "raise --context" in done.stderr


def test_a_model_without_a_template(headrace, tmp_path):
    tiny.write_json(tiny.write_model(tmp_path) / "tokenizer_config.json", {})
    assert "--chat-template" in headrace("chat", tmp_path, status=2).stderr


def test_at_a_terminal_ctrl_c_cuts_a_reply_and_a_full_context_ends_nothing(build, reciter):
    def read_until(text):
        seen = b""
        while text.encode() not in seen:
            assert select.select([ours], [], [], 60)[0], seen[-200:]
            seen += os.read(ours, 1 << 16)

    ours, theirs = os.openpty()
    command = [build / "headrace", "chat", reciter, "--threads", "1", "--context", "4000"]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    with subprocess.Popen([*command, "--max-tokens", "4000"], **streams) as process:
        try:
            os.write(ours, b"x" * 3990 + b"\n")
            read_until("the context is full")
            os.write(ours, b"L\n")
            read_until("la la")
            process.send_signal(signal.SIGINT)
            os.write(ours, b"A\n")
            read_until("café")
            os.write(ours, b"\x04")
            assert process.wait(60) == 0
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)
