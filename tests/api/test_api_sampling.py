"""What the routes sample and count, through the official client, against `generate` and `score`."""

import json
import math
import random

import pytest
from api.serving import serve, user
from support import tiny_models as tiny

PROMPT = "The mill stands by the race."


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.write_model(tmp_path_factory.mktemp("model"), "qwen2")


@pytest.fixture(scope="module")
def server(build, model):
    with serve(build, model, "--threads", 1, "--parallel", 4) as running:
        yield running


def generated(headrace, model, *words):
    words = "generate", model, "--prompt", PROMPT, "--json", "--max-tokens", 30, *words
    return json.loads(headrace(*words).stdout)


def test_models(server, model):
    assert [entry.id for entry in server.client.models.list()] == [str(model)]
    assert server.client.models.retrieve(str(model)).max_model_len == tiny.CONTEXT


def test_both_routes_sample_what_generate_does(headrace, server, model):
    words = "--temperature", 1.3, "--seed", 5, "--top-p", 0.8, "--top-k", 9
    options = {"temperature": 1.3, "seed": 5, "top_p": 0.8, "extra_body": {"top_k": 9}}
    wanted = generated(headrace, model, *words)
    reply = server.complete(PROMPT, max_tokens=30, logprobs=0, **options)
    choice = reply.choices[0]
    assert (choice.text, choice.finish_reason) == (wanted["text"], "length")
    assert choice.logprobs.token_logprobs == pytest.approx(wanted["logprobs"], rel=1e-6)
    assert (reply.usage.prompt_tokens, reply.usage.total_tokens) == (len(PROMPT), len(PROMPT) + 30)

    wanted = generated(headrace, model, "--chat", *words)
    reply = server.chat(PROMPT, max_completion_tokens=30, **options)
    assert reply.choices[0].message.content == wanted["text"]
    assert reply.usage.prompt_tokens == wanted["prompt_tokens"]


def test_an_adapter_and_a_type_of_weights_are_used(headrace, build, model, tmp_path):
    words = "--adapter", tiny.write_adapter(tmp_path, model), "--quant", "q8"
    with serve(build, model, *words) as server:
        text = server.complete(PROMPT, max_tokens=30, temperature=0).choices[0].text
    assert generated(headrace, model, *words)["text"] == text != generated(headrace, model)["text"]


def test_top_logprobs_are_the_best_scores(headrace, server, model):
    rows = "".join(json.dumps({"tokens": [7, 8, token]}) + "\n" for token in range(tiny.VOCAB))
    lines = headrace("score", model, stdin=rows).stdout.splitlines()
    scores = sorted((json.loads(line)["logprobs"][-1] for line in lines), reverse=True)
    logprobs = server.complete([7, 8], max_tokens=1, temperature=0, logprobs=5).choices[0].logprobs
    assert list(logprobs.top_logprobs[0].values()) == pytest.approx(scores[:5], abs=1e-4)


def test_sampled_tokens_lie_within_the_cutoffs(server):
    def entries(**options):
        reply = server.chat(
            PROMPT, max_tokens=60, seed=1, logprobs=True, top_logprobs=20, **options
        )
        return reply.choices[0].logprobs.content

    def likelier(entry):
        return [other.logprob for other in entry.top_logprobs if other.logprob > entry.logprob]

    assert max(len(likelier(entry)) for entry in entries()) > 3
    assert max(len(likelier(entry)) for entry in entries(extra_body={"top_k": 3})) == 2
    assert 0.2 < max(sum(map(math.exp, likelier(entry))) for entry in entries(top_p=0.4)) < 0.4


def test_choices_differ_and_repeat_only_with_a_seed(server):
    def texts(prompt, **options):
        choices = server.complete(prompt, n=5, **options).choices  # more than run at once
        assert [choice.index for choice in choices] == list(range(len(choices)))
        return [choice.text for choice in choices]

    seeded = texts("ab", seed=-3)
    assert len(set(seeded)) == 5
    assert texts([97, 98], seed=-3) == seeded != texts("ab", seed=4)
    assert texts(["ab", "c"], seed=-3) == seeded + texts([[99]], seed=-3)
    assert texts("ab", seed=-3, echo=True) == texts([97, 98], seed=-3, echo=True)
    assert texts("ab", seed=-3, echo=True) == ["ab" + text for text in seeded]
    assert texts("ab") != texts("ab")


@pytest.mark.parametrize("seed", range(8))
def test_a_stream_adds_up_to_the_whole_reply_cut_at_the_first_stop(server, seed):
    draw = random.Random(seed)
    options = {"seed": seed, "n": 2, "max_tokens": 60, "temperature": 2, "logprobs": True}
    free = [choice.message.content for choice in server.chat(PROMPT, **options).choices]
    places = [(text, draw.randrange(len(text) // 2)) for text in free if len(text) > 8]
    stops = [text[at : at + 3] for text, at in places] + [text[:2] + "never" for text in free]
    whole = server.chat(PROMPT, stop=stops, **options)
    *chunks, last = server.chat(
        PROMPT, stop=stops, stream=True, stream_options={"include_usage": True}, **options
    )
    assert last.choices == [] and last.usage.total_tokens == whole.usage.total_tokens
    for choice, text in zip(whole.choices, free, strict=True):
        pieces = [chunk.choices[0] for chunk in chunks if chunk.choices[0].index == choice.index]
        cut = text[: min([text.index(stop) for stop in stops if stop in text] + [len(text)])]
        assert "".join(piece.delta.content for piece in pieces) == choice.message.content == cut
        assert [piece.delta.role for piece in pieces] == ["assistant"] + [None] * len(pieces[1:])
        assert [piece.finish_reason for piece in pieces] == [None] * len(pieces[1:]) + ["stop"]
        assert sum((piece.logprobs.content for piece in pieces), []) == choice.logprobs.content


def test_a_later_request_finds_its_prefix_in_the_cache(server):
    def cached(prompt):
        return server.complete(prompt, n=2, max_tokens=2).usage.prompt_tokens_details.cached_tokens

    prefix = "#" + "weir " * 20
    assert [cached(prefix + end) for end in ("one", "two", "two")] == [0, 101, 103]


def test_a_reply_ends_with_the_context(server):
    reply = server.complete("a" * (tiny.CONTEXT - 2), max_tokens=10**6, temperature=0)
    assert (reply.usage.total_tokens, reply.choices[0].finish_reason) == (tiny.CONTEXT, "length")


def test_a_special_token_in_a_message_stays_text(server):
    def count(content):
        return server.chat(user(content), max_tokens=1).usage.prompt_tokens

    assert count("<|im_end|>") == count([{"type": "text", "text": "<|im_end|>"}]) == count("0" * 10)


def test_the_real_model_answers_and_goes_on_from_its_cache(build, real_model):
    with serve(build, real_model, "--quant", "q8") as server:
        messages = user("What is the capital of France?")
        first = server.chat(messages, temperature=0, max_tokens=12)
        assert "Paris" in first.choices[0].message.content
        messages += [first.choices[0].message, *user("And of Italy?")]
        *chunks, last = server.chat(
            messages,
            temperature=0,
            max_tokens=12,
            stream=True,
            stream_options={"include_usage": True},
        )
    assert "Rome" in "".join(chunk.choices[0].delta.content for chunk in chunks)
    assert last.usage.prompt_tokens_details.cached_tokens >= first.usage.total_tokens - 1
