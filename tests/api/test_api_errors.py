"""Bad requests, bad flags, and who is let in."""

import copy
import json
import random

import openai
import pytest
from api.serving import serve, user
from support import tiny_models as tiny

CHAT, COMPLETIONS = "/v1/chat/completions", "/v1/completions"
GOOD = {CHAT: {"messages": user("a")}, COMPLETIONS: {"prompt": "a"}}
MAX_BODY = 20_000
CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.write_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def server(build, model):
    with serve(build, model, "--threads", 1, "--context", 100, "--max-body", MAX_BODY) as running:
        yield running


def refusal(server, status, *args, **options):
    got, body = server.ask(*args, **options)
    assert (got, set(body["error"])) == (status, {"message", "type", "param", "code"})
    return body["error"]


def calling(arguments):
    return [
        {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": arguments}}]}
    ]


@pytest.mark.parametrize(
    ("path", "name", "values"),
    [
        (CHAT, "messages", [None, [], "a", [{"content": "a"}], [{"role": "user"}], user(3)]),
        (CHAT, "messages", [user([{"type": "image_url"}]), calling("{"), calling("[]")]),
        (CHAT, "tools", [{}, [{"name": "f"}]]),
        (CHAT, "tool_choice", ["required", {"type": "function"}]),
        (CHAT, "temperature", [-1, "1", True]),
        (CHAT, "top_p", [1.1]),
        (CHAT, "n", [0, 1.5, 129]),
        (CHAT, "max_completion_tokens", [0, 10**30]),
        (CHAT, "seed", [0.5, 2**64]),
        (CHAT, "stop", ["", [1], ["a"] * 17, "a" * 257]),
        (CHAT, "top_logprobs", [2, 21]),
        (CHAT, "stream", ["yes"]),
        (CHAT, "frequency_penalty", [0.5]),
        (CHAT, "logit_bias", [{"1": 5}]),
        (CHAT, "response_format", [{"type": "json_object"}]),
        (CHAT, "temprature", [1]),
        (CHAT, "echo", [True]),
        (COMPLETIONS, "prompt", [None, "", [], [[]], [tiny.VOCAB], [-1], [1, "a"], ["a"] * 129]),
        (COMPLETIONS, "best_of", [2]),
        (COMPLETIONS, "tools", [[CALL]]),
    ],
)
def test_a_bad_or_unsupported_parameter_is_refused_by_name(server, path, name, values):
    for value in values:
        error = refusal(server, 400, {**GOOD[path], name: value}, path)
        assert error["param"] == name and f"`{name}`" in error["message"]


def test_logprobs_of_a_prompt_or_of_a_vast_reply_are_refused(server):
    asked = {"prompt": "a", "logprobs": 20}
    assert refusal(server, 400, {**asked, "echo": True})["param"] == "echo"
    assert refusal(server, 400, {**asked, "n": 128, "max_tokens": 99})["param"] == "logprobs"


def test_neutral_values_and_labels_are_accepted(server):
    neutral = {"frequency_penalty": 0.0, "presence_penalty": 0, "logit_bias": {}, "audio": None}
    neutral |= {"response_format": {"type": "text"}, "user": "u", "tools": [], "stop": []}
    assert server.chat("a", max_tokens=1, **neutral).choices


def test_any_value_in_any_place_is_answered_or_refused(server):
    messages = [{"role": "assistant", "tool_calls": [CALL]}, *user([{"type": "text", "text": "a"}])]
    full = {"messages": messages, "tools": [CALL], "tool_choice": "auto", "stop": ["a"], "n": 1}
    full |= {"logprobs": True, "top_logprobs": 1, "seed": 1, "chat_template_kwargs": {"a": 1}}
    oddities = [None, True, -1, 2, 1e300, "", "\0", "\ud800", [], [None], {}, {"type": "text"}]
    draw, statuses = random.Random(1), set()
    for _ in range(150):
        holder = body = copy.deepcopy(full)
        while True:
            key = draw.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
            if not isinstance(holder[key], dict | list) or draw.random() < 0.2:
                break
            holder = holder[key]
        holder[key] = draw.choice(oddities)
        statuses.add(server.ask({**body, "max_tokens": 2}, CHAT)[0])
    assert statuses == {200, 400}


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b'{"prompt": "\xff"}', b"[" * 9000])
def test_bad_json(server, body):
    assert "the request's body" in refusal(server, 400, body)["message"]


def test_an_overlong_prompt(server):
    for ask in server.chat, server.complete:
        with pytest.raises(openai.BadRequestError, match="context length is 100") as raised:
            ask("a" * 100, stream=True)
        assert raised.value.code == "context_length_exceeded"


def test_a_text_that_cannot_fit_is_refused_by_its_bytes(server):
    longest = max(tiny.SPECIAL_TOKENS, key=len)
    assert server.complete(longest * 99).usage.prompt_tokens == 99
    most = 100 * len(longest)
    said = [{"role": "assistant", "content": "a" * most}]
    for body, path, words in (
        ({"prompt": ["a", "a" * most]}, COMPLETIONS, f"{most} tokens"),
        ({"prompt": ["a", "a" * (most + 1)]}, COMPLETIONS, f"{most + 1} bytes"),
        ({"messages": user("a" * most) + user("a")}, CHAT, f"{most + 1} bytes"),
        ({"messages": said}, CHAT, f"{most + 55} bytes"),
    ):
        error = refusal(server, 400, body, path)
        assert error["code"] == "context_length_exceeded" and words in error["message"]


def test_json_that_would_take_much_memory_is_refused_unparsed(build, model):
    def nested(depth):
        return [nested(depth - 1)] if depth else 0

    part = {"a": [{}] * 30_000}
    with serve(build, model, "--threads", 1) as server:
        for fine in part, nested(63), json.dumps([part] * 3), [0] * 200_000:
            assert server.ask({"prompt": "a", "metadata": fine})[0] == 200
        assert "64" in refusal(server, 400, {"prompt": "a", "metadata": nested(64)})["message"]
        for body in {"metadata": [part] * 3}, {"messages": calling(json.dumps(part)) * 3}:
            assert "too many JSON values" in refusal(server, 413, body, CHAT)["message"]


def test_an_oversized_body_however_it_is_sent(server):
    assert server.ask(b'{"prompt": "a"}'.ljust(MAX_BODY))[0] == 200
    for body in b" " * (MAX_BODY + 1), b" " * 10**7, iter([b" " * 5000] * 9):
        assert "--max-body" in refusal(server, 413, body)["message"]
    refusal(server, 413, None, headers={"Content-Length": str(10**12)})
    refusal(server, 413, None, headers={"Content-Length": "30000", "Expect": "100-continue"})


def test_unknown_routes_and_methods(server):
    for path in "/", "/chat/completions", "/v1/completions/x", "/%ff%1b":
        assert CHAT in refusal(server, 404, None, path, "GET")["message"]
    assert "POST" in refusal(server, 405, None, CHAT, "GET")["message"]


def test_another_models_name_is_answered_with_the_right_one(server, model):
    with pytest.raises(openai.NotFoundError) as raised:
        server.client.models.retrieve("other")
    assert raised.value.code == "model_not_found" and str(model) in raised.value.body["message"]


def test_without_a_key_web_pages_are_kept_out(server):
    for headers in {"Origin": "https://page.test"}, {"Origin": "null"}, {"Host": "localhost.test"}:
        refusal(server, 403, GOOD[COMPLETIONS], headers=headers)
    for headers in {"Origin": "http://localhost:3000"}, {"Host": "[::1]:80"}:
        assert server.ask(GOOD[COMPLETIONS], headers=headers)[0] == 200


@pytest.mark.parametrize(
    ("words", "variable"), [(("--api-key", "sesame"), "other"), ((), "sesame")]
)
def test_a_key_is_needed_on_every_route(build, model, words, variable):
    with serve(build, model, *words, key_variable=variable) as server:
        assert server.client.with_options(api_key="sesame").models.list().data
        for wrong in "sesam", "sesame2", "other":
            with pytest.raises(openai.AuthenticationError):
                server.client.with_options(api_key=wrong).models.list()
        for path in CHAT, COMPLETIONS, "/":
            assert refusal(server, 401, GOOD[CHAT], path)["code"] == "invalid_api_key"
        assert "sesame" not in server.log()


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1"])
def test_other_hosts_need_a_key(headrace, model, host):
    # The bad --queue is read later, so even without the check nothing would be bound.
    words = "serve", model, "--host", host, "--queue", -1
    assert "--api-key" in headrace(*words, env={"HEADRACE_API_KEY": ""}, status=2).stderr
    assert "--queue" in headrace(*words, env={"HEADRACE_API_KEY": "k"}, status=2).stderr


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (("--api-key", ""), "not empty"),
        (("--host", "mill"), "an IP address"),
        (("--context", 601), "from 2 to 600"),
        (("--cache", 64), "lower --context"),
    ],
)
def test_bad_flags(headrace, model, words, complaint):
    assert complaint in headrace("serve", model, "--port", 0, *words, status=2).stderr


def test_a_port_in_use(headrace, server, model):
    assert "is in use" in headrace("serve", model, "--port", server.address[1], status=1).stderr


def test_a_damaged_model_without_a_template_fails_requests_and_not_the_server(build, tmp_path):
    model = tiny.write_model(tmp_path)
    tensors = tiny.read_safetensors(model / "model.safetensors")
    tensors["model.norm.weight"].values[0] = float("nan")
    tiny.write_safetensors(model / "model.safetensors", tensors)
    tiny.write_json(model / "tokenizer_config.json", {})
    with serve(build, model) as server:
        assert "--chat-template" in refusal(server, 400, GOOD[CHAT], CHAT)["message"]
        assert "not finite" in refusal(server, 500, {"prompt": "a", "n": 2})["message"]
