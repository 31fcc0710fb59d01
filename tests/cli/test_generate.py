"""`headrace generate`, against the tokens that transformers recorded, and with bad input."""

import json
import math
import os
import subprocess

import pytest
from lm.model_cases import TINY_PROMPT, expected, generate
from support import tiny_models as tiny
from support.scripted_model import write_scripted_model

from lm import model_cases as cases

PROMPT_TOKENS = tiny.encode_text(f"<|im_start|>user\n{TINY_PROMPT}{cases.ASSISTANT}")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """One whose answer does not repeat itself."""
    return cases.write_model(tmp_path_factory.mktemp("model"), "qwen2")


@pytest.mark.parametrize("name", cases.MODELS)
def test_greedy_tokens_are_those_of_transformers(headrace, tmp_path, name):
    model = cases.write_model(tmp_path, name)
    for env in cases.ISAS.values():
        ours = generate(headrace, model, TINY_PROMPT, env=env)
        assert ours["tokens"] == expected("tiny")[f"greedy {name}"]


@pytest.mark.parametrize("words", [(), ("--quant", "f32", "--threads", 1)])
def test_greedy_tokens_of_the_real_model(headrace, real_model, words):
    ours = generate(headrace, real_model, cases.REAL_PROMPT, *words)
    assert ours["tokens"] == expected("real")["greedy"]


@pytest.mark.parametrize("quant", ["f32", "q8"])
@pytest.mark.parametrize("family", tiny.ALL_FAMILIES)
def test_sampled_logprobs_are_the_scores_up_to_the_end_of_the_context(
    headrace, tmp_path, family, quant
):
    model, adapter = cases.write_adapted(tmp_path, family)
    prompt, words = "mill race " * 57, ("--adapter", adapter, "--quant", quant)
    done = headrace("generate", model, "--prompt", prompt, "--json", "--temperature", 1, *words)
    ours = json.loads(done.stdout)
    tokens = tiny.encode_text(prompt) + ours["tokens"]
    assert (len(tokens), ours["finish_reason"]) == (tiny.CONTEXT, "length")
    scores = cases.score(headrace, model, tokens, *words)[ours["prompt_tokens"] - 1 :]
    assert cases.worst_gap(ours["logprobs"], scores) < cases.LOGPROB_TOLERANCE


def test_samples_depend_on_the_seed_and_not_on_threads(headrace, model):
    def sample(seed, threads):
        words = "--temperature", 0.8, "--seed", seed, "--threads", threads
        return generate(headrace, model, TINY_PROMPT, *words)

    assert sample(1, 1) == sample(1, 2) == sample(1, 5) != sample(2, 1)


@pytest.mark.parametrize("cutoff", [("--top-k", 1), ("--top-p", 0), ("--top-p", 1e-3)])
def test_the_narrowest_cutoff_is_greedy(headrace, model, cutoff):
    ours = generate(headrace, model, TINY_PROMPT, "--temperature", 2, *cutoff)
    assert ours["tokens"] == expected("tiny")["greedy qwen2"]


def test_logprobs_are_taken_at_the_temperature(headrace, model):
    ours = generate(headrace, model, TINY_PROMPT, "--temperature", 0.5, "--max-tokens", 1)
    rows = [{"tokens": [*PROMPT_TOKENS, token]} for token in range(tiny.VOCAB)]
    scaled = [row["logprobs"][-1] / 0.5 for row in cases.answers(headrace, "score", model, rows)]
    wanted = scaled[ours["tokens"][0]] - math.log(sum(map(math.exp, scaled)))
    assert ours["logprobs"] == pytest.approx([wanted], abs=cases.LOGPROB_TOLERANCE)


@pytest.mark.parametrize("file", ["config.json", "generation_config.json"])
def test_a_stop_token_ends_the_answer_and_stays_out_of_the_text(headrace, tmp_path, file):
    model, free = cases.write_model(tmp_path, "qwen2"), expected("tiny")["greedy qwen2"]
    config = tiny.model_config("qwen2") if file == "config.json" else {}
    tiny.write_json(model / file, {**config, "eos_token_id": [tiny.TURN_END, free[3]]})
    ours, end = generate(headrace, model, TINY_PROMPT), free.index(free[3])
    assert (ours["tokens"], ours["finish_reason"]) == (free[: end + 1], "stop")
    assert ours["text"] == bytes(free[:end]).decode(errors="replace")


def test_streamed_text_is_whole_characters_even_with_ids_that_the_tokenizer_lacks(
    headrace, tmp_path
):
    model = tiny.write_model(tmp_path, config={"vocab_size": 400})
    words = "generate", model, "--prompt", "a", "--temperature", 5, "--seed", 3
    ours = json.loads(headrace(*words, "--json").stdout)
    assert max(ours["tokens"]) > tiny.TURN_END
    assert any(0x80 <= ord(character) < 0xFFFD for character in ours["text"])
    assert headrace(*words).stdout == ours["text"] + "\n"


def test_a_special_token_in_a_chat_prompt_stays_text(headrace, model):
    spelled, plain = (generate(headrace, model, text) for text in ("<|im_end|>", "0123456789"))
    assert spelled["prompt_tokens"] == plain["prompt_tokens"]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ((), "--prompt is missing"),
        (("--prompt", ""), "empty"),
        (("--prompt", "a" * 600), "600 tokens, but the model's context is 600"),
        (("--prompt", "a\udcff"), "not valid UTF-8"),
        (("--prompt", "a", "--max-tokens", 0), "--max-tokens is '0'"),
        (("--prompt", "a", "--temperature", "-1"), "--temperature is '-1'"),
        (("--prompt", "a", "--temperature", "nan"), "--temperature is 'nan'"),
        (("--prompt", "a", "--seed", "1.5"), "--seed is '1.5'"),
        (("--prompt", "a", "--top-p", "1.5"), "--top-p is '1.5'"),
        (("--prompt", "a", "--min-p", "0.1"), "unknown option --min-p"),
    ],
)
def test_bad_arguments(headrace, model, words, complaint):
    assert complaint in headrace("generate", model, *words, status=2).stderr


@pytest.mark.parametrize("temperature", ["1e-30", "2e-38", "1e-40", "1e-60"])
def test_a_vanishing_temperature_is_greedy(headrace, model, temperature):
    ours = generate(headrace, model, TINY_PROMPT, "--temperature", temperature)
    assert ours["tokens"] == expected("tiny")["greedy qwen2"]


def test_a_tokenizer_with_more_tokens_than_the_model_is_refused(headrace, tmp_path):
    model = tiny.write_model(tmp_path, config={"vocab_size": 200})
    done = headrace("generate", model, "--chat", "--prompt", "a", status=2)
    assert str(tiny.TURN_START) in done.stderr and "vocabulary" in done.stderr


def test_another_chat_template(headrace, model, tmp_path):
    template = tmp_path / "own.jinja"
    template.write_text("Q: {{ messages[0].content }} A:")
    words = "generate", model, "--json", "--max-tokens=4", "--prompt"
    own = *words, "Hi", "--chat-template", template
    assert headrace(*own, "--chat").stdout == headrace(*words, "Q: Hi A:").stdout
    assert "needs --chat" in headrace(*own, status=2).stderr


def test_only_a_terminal_gets_control_characters_spelled_out(headrace, tmp_path):
    model = write_scripted_model(tmp_path, {"A": ["\x1b[2J"]})
    words = "generate", model, "--prompt=A"
    assert headrace(*words).stdout == "\x1b[2J\n"
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as output:
        subprocess.run([*headrace.args, *words], stdout=output, check=True, timeout=60)
        assert shown.readline() == b"\\x1b[2J\r\n"
