"""`headrace score`, against the values that transformers recorded, and with bad rows."""

import pytest
from lm.model_cases import LOGPROB_TOLERANCE, TINY_TOKENS, expected, score, worst_gap
from support import tiny_models as tiny

from lm import model_cases as cases


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.write_model(tmp_path_factory.mktemp("model"))


@pytest.mark.parametrize("name", cases.MODELS)
def test_scores_are_those_of_transformers(headrace, tmp_path, name):
    model = cases.write_model(tmp_path, name)
    for env in cases.ISAS.values():
        for quant in ([], ["--quant", "f32"]):
            ours = score(headrace, model, TINY_TOKENS, *quant, env=env)
            assert worst_gap(ours, expected("tiny")[f"score {name}"]) < LOGPROB_TOLERANCE


@pytest.mark.parametrize("isa", cases.ISAS)
@pytest.mark.parametrize("family", cases.QUANTISED_MODELS)
def test_quantised_scores_are_those_of_rounded_weights(headrace, tmp_path, family, isa):
    model, theirs = cases.write_model(tmp_path, family), expected("tiny")
    bf16 = score(headrace, model, TINY_TOKENS, "--quant", "bf16", env=cases.ISAS[isa])
    assert worst_gap(bf16, theirs[f"score {family} bf16"]) < LOGPROB_TOLERANCE
    q8 = score(headrace, model, TINY_TOKENS, "--quant", "q8", env=cases.ISAS[isa])
    cases.check_q8(q8, theirs[f"score {family} q8"], theirs[f"score {family}"], isa)


@pytest.mark.parametrize(
    ("quant", "isa"),
    [("f32", "default"), ("bf16", "default"), ("q8", "default"), ("bf16", "scalar")],
)
def test_scores_of_the_real_model(headrace, real_model, quant, isa):
    rows, theirs = [{"text": cases.REAL_TEXT}], expected("real")
    [ours] = cases.answers(
        headrace, "score", real_model, rows, "--quant", quant, env=cases.ISAS[isa]
    )
    assert ours["tokens"] == theirs["tokenize"][0]["tokens"]
    if quant == "q8":
        cases.check_q8(ours["logprobs"], theirs["score q8"], theirs["score"])
    else:  # The weights are stored as bf16, so nothing is rounded.
        assert worst_gap(ours["logprobs"], theirs["score"]) < LOGPROB_TOLERANCE


@pytest.mark.parametrize("quant", ["f32", "bf16", "q8"])
@pytest.mark.parametrize("family", ["qwen3", "gpt2"])
def test_threads_change_no_bit(headrace, tmp_path, family, quant):
    model, adapter = cases.write_adapted(tmp_path, family)
    words = [cases.random_tokens(300), "--adapter", adapter, "--quant", quant, "--threads"]
    one, two, five = (score(headrace, model, *words, threads) for threads in (1, 2, 5))
    assert one == two == five


def test_a_row_depends_on_no_other_row_and_no_later_token(headrace, model):
    tokens = cases.random_tokens(tiny.CONTEXT)
    lengths = [17, 0, 1, 2, 257, tiny.CONTEXT, 96, 98, 256]
    results = cases.answers(headrace, "score", model, [{"tokens": tokens[:n]} for n in lengths])
    whole = results[lengths.index(tiny.CONTEXT)]["logprobs"]
    for length, result in zip(lengths, results, strict=True):
        assert result["tokens"] == tokens[:length]
        assert result["logprobs"] == pytest.approx(whole[: max(length - 1, 0)], abs=1e-4)


def test_rows_as_people_save_them(headrace, model):
    saved = '\ufeff{"text": "naïve"}\r\n\r\n{"tokens": [1, 2], "note": 3}'
    plain = cases.json_lines([{"tokens": tiny.encode_text("naïve")}, {"tokens": [1, 2]}])
    results = [headrace("score", model, stdin=text).stdout for text in (saved, plain, "")]
    assert results[0] == results[1] != results[2] == ""


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ('{"tokens": [1, 261]}', "token 261 is outside the model's vocabulary, 0 to 260"),
        ('{"tokens": [-1, 2]}', "token -1 is outside"),
        ('{"tokens": [1, 4294967297]}', "item 2"),
        ('{"tokens": [1, 1e40]}', "item 2"),
        ('{"tokens": [1.5]}', "item 1"),
        ('{"tokens": [1, 2, "3"]}', "item 3"),
        ('{"tokens": [[1, 2]]}', "item 1"),
        ('{"tokens": "1 2"}', 'needs "tokens"'),
        ('{"text": 5}', 'needs "tokens"'),
        ("{}", 'needs "tokens"'),
        ("[1, 2]", "object"),
        ('{"text": "open', "JSON"),
        pytest.param(f'{{"text": "{"a" * 601}"}}', "601 tokens are more than", id="long"),
    ],
)
def test_a_bad_row_is_named_after_the_rows_before_it_are_answered(headrace, model, row, complaint):
    done = headrace("score", model, stdin=f'{{"text": "ok"}}\n{row}\n{{"text": "no"}}\n', status=2)
    assert "standard input:2" in done.stderr and complaint in done.stderr
    assert done.stdout.count("\n") == 1


@pytest.mark.parametrize("words", [("--quant", "q3"), ("--threads", "0"), ("--threads", "two")])
def test_a_bad_option_is_named(headrace, model, words):
    assert "{} is '{}'".format(*words) in headrace("score", model, *words, status=2).stderr


def test_an_unknown_instruction_set_is_named(headrace, model):
    done = headrace("score", model, env={"HEADRACE_ISA": "mmx"}, status=2)
    assert "HEADRACE_ISA is 'mmx'" in done.stderr
