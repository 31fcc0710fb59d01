"""Tool calls, stop strings and split characters, from a model that recites what a test needs."""

import json

import openai
import pytest
from api.serving import serve, user
from support.scripted_model import write_scripted_model
from support.tiny_models import SPECIAL_TOKENS, write_json

ADD = {"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}
SCRIPTS = {
    "A": [
        "\nLet ",
        "me see.",
        " \n<to",
        'ol_call>{"name": "add", ',
        '"arguments": {"a": 0.1, "b": "é"}}</tool_call>',
        '\n<tool_call>{"name": "add"}</tool_call>',
        " Done. ",
    ],
    "B": [' {"name": "add", ', '"parameters": {"a": 2}}'],
    "C": [
        '<think>Use <tool_call>{"name": "x"}',
        "</tool_call></think>",
        '<|tool_call|>[{"name": "add"}]',
    ],
    "D": ["If a <", "to", "p, then ", "{b}. "],
    "E": [b"caf\xc3", b"\xa9 \xf0\x9f", b"\x8c\x8a", b" \xe2\x82"],
    "F": ["one EN", "d two E", "ND three"],
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_scripted_model(tmp_path_factory.mktemp("model"), SCRIPTS)


@pytest.fixture(scope="module")
def server(build, model):
    with serve(build, model, "--threads", 1) as running:
        yield running


def summary(choice):
    calls = [call.function for call in choice.message.tool_calls or []]
    calls = [(function.name, json.loads(function.arguments)) for function in calls]
    return choice.message.content or "", calls, choice.finish_reason


def pieces(server, cue, **options):
    return [chunk.choices[0].delta.content for chunk in server.chat(cue, stream=True, **options)]


FIRST, SECOND = ("add", {"a": 0.1, "b": "é"}), ("add", {})


@pytest.mark.parametrize(
    ("cue", "options", "wanted"),
    [
        ("A", {}, ("Let me see. \n\n Done.", [FIRST, SECOND], "tool_calls")),
        ("A", {"parallel_tool_calls": False}, ("Let me see. \n\n Done.", [FIRST], "tool_calls")),
        ("A", {"max_tokens": 4}, ("Let me see.", [], "length")),
        ("A", {"stop": "</tool_call>"}, ("Let me see.", [FIRST], "tool_calls")),
        ("A", {"tool_choice": "none"}, ("".join(SCRIPTS["A"]), [], "stop")),
        ("B", {"tool_choice": "auto"}, ("", [("add", {"a": 2})], "tool_calls")),
        ("C", {}, ("".join(SCRIPTS["C"][:2]), [SECOND], "tool_calls")),
        ("D", {}, ("If a <top, then {b}. ", [], "stop")),
    ],
)
def test_calls_come_apart_from_the_content_whole_or_streamed(server, cue, options, wanted):
    options = {"tools": [ADD], **options}
    assert summary(server.chat(cue, **options).choices[0]) == wanted
    with server.client.chat.completions.stream(
        model="any", messages=user(cue), **options
    ) as stream:
        for _ in stream:
            pass
        assert summary(stream.current_completion_snapshot.choices[0]) == wanted


def test_the_strict_tools_of_the_clients_helpers_are_accepted(server):
    class Sum(openai.BaseModel):
        a: int

    tool = openai.pydantic_function_tool(Sum, name="add")
    assert tool["function"]["strict"]
    reply = server.client.chat.completions.parse(model="any", messages=user("B"), tools=[tool])
    assert reply.choices[0].message.tool_calls[0].function.parsed_arguments.a == 2


@pytest.mark.parametrize(("source", "warnings"), [("B", 1), ("{{ tools | tojson }}B", 0)])
def test_tools_that_the_template_ignores_get_a_warning(build, model, tmp_path, source, warnings):
    template = tmp_path / "own.jinja"
    template.write_text(source)
    with serve(build, model, "--chat-template", template) as server:
        server.chat("B", tools=[ADD], tool_choice="none")
        assert "warning" not in server.log()
        for _ in range(2):
            server.chat("B", tools=[ADD])
        assert server.log().count("the chat template ignores them") == warnings


def test_a_stream_holds_back_only_what_may_change(server):
    assert pieces(server, "D", tools=[ADD]) == ["If a", " <top, then", " {b}.", " "]
    assert pieces(server, "E") == ["caf", "é ", "🌊", " ", "\ufffd"]
    assert pieces(server, "F", stop=["END", "absent"]) == ["one ", "ENd two ", ""]


def test_logprobs_carry_the_bytes_of_split_characters(server):
    entries = server.chat("E", logprobs=True).choices[0].logprobs.content
    assert [bytes(entry.bytes) for entry in entries] == SCRIPTS["E"]
    logprobs = server.complete("E", logprobs=1).choices[0].logprobs
    assert (logprobs.tokens[2], logprobs.text_offset) == ("bytes:\\x8c\\x8a", [0, 3, 5, 6])


def test_call_ids_are_unique_even_with_a_seed(server):
    replies = [server.chat("A", tools=[ADD], n=2, seed=1) for _ in range(2)]
    messages = [choice.message for reply in replies for choice in reply.choices]
    assert len({call.id for message in messages for call in message.tool_calls}) == 8
    assert server.chat("B", tools=[ADD]).choices[0].message.content is None


def test_calls_and_results_reach_the_template_in_its_own_forms(build, server, model, tmp_path):
    called = server.chat("B", tools=[ADD]).choices[0].message.model_dump()
    call = called["tool_calls"][0]
    result = {"role": "tool", "tool_call_id": call["id"], "content": "2"}
    parts = [{"type": "text", "text": text} for text in ("Be", "brief")]
    messages = [{"role": "developer", "content": parts}, called, result]
    template = tmp_path / "shows.jinja"
    template.write_text("{{ raise_exception('seen ' ~ [messages, tools, mood] | tojson) }}")

    def seen(**options):
        with pytest.raises(openai.BadRequestError) as raised:
            shower.chat(messages, extra_body={"chat_template_kwargs": {"mood": 1}}, **options)
        return json.loads(raised.value.body["message"].partition("seen ")[2])

    parsed = {**call, "function": {"name": "add", "arguments": {"a": 2}}}
    wanted = [
        {"role": "system", "content": "Be\nbrief"},
        {"role": "assistant", "content": "", "tool_calls": [parsed]},
        result,
    ]
    with serve(build, model, "--chat-template", template) as shower:
        assert seen(tools=[ADD]) == [wanted, [ADD], 1]
        assert seen(tools=[ADD], tool_choice="none") == [wanted, None, 1]


def test_only_a_message_loses_the_space_that_starts_a_text(headrace, build, tmp_path):
    model = write_scripted_model(tmp_path / "model", {"A": [" one", " two"]})
    definition = json.loads((model / "tokenizer.json").read_text())
    names = [f"<0x{byte:02X}>" for byte in range(256)] + [*SPECIAL_TOKENS, "▁one", "▁two"]
    definition["model"] |= {"byte_fallback": True, "vocab": {n: i for i, n in enumerate(names)}}
    steps = [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        {"type": "Strip", "content": " ", "start": 1, "stop": 0},
    ]
    definition |= {"pre_tokenizer": None, "decoder": {"type": "Sequence", "decoders": steps}}
    definition["normalizer"] = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    write_json(model / "tokenizer.json", definition)
    tiles = tmp_path / "model.tiles"
    headrace("convert", model, "-o", tiles)
    with serve(build, tiles) as server:
        assert pieces(server, "A") == ["one", " two", ""]
        assert server.complete("A").choices[0].text == " one two"
    assert headrace("chat", tiles, stdin="A\nA").stdout == "one two\n" * 2
    assert headrace("generate", tiles, "--chat", "--prompt", "A").stdout == "one two\n"
