"""The gateway at a fixed port, with these tests as the agent, through the openai client."""

import concurrent.futures
import contextlib
import http.client
import json
import signal
import socket
import urllib.error
import urllib.parse
import urllib.request

import openai
import pytest
from support.runs import Run, sampled, wait_until
from support.scripted_model import write_scripted_model

CALL = ["<tool_call>", '{"name": "add", "arguments": {"a": 1, "b": "é"}}', "</tool_call>"]
SCRIPTS = {"h": [" Hello", " there", ". Bye", " \n"], "c": CALL, "f": ["ab", ...]}
TOOLS = [{"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}]
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))
CLIENT = openai.OpenAI(
    api_key="unused", max_retries=0, http_client=openai.DefaultHttpxClient(trust_env=False)
)


def post(url, body=None, **headers):
    request = urllib.request.Request(url, json.dumps(body or {}).encode(), headers)
    try:
        with OPENER.open(request, timeout=60) as reply:
            return json.load(reply)
    except urllib.error.HTTPError as refusal:
        with refusal:
            return {"status": refusal.code, **json.load(refusal)}


def user(content):
    return {"role": "user", "content": content}


def ask_for_episode(port):
    while (offer := post(f"http://127.0.0.1:{port}/episodes"))["status"] == "wait":
        pass
    return offer


@contextlib.contextmanager
def training(run, *args):
    with socket.create_server(("127.0.0.1", 0)) as free:
        run.port = free.getsockname()[1]
    with run.training(f"env.agent={{port: {run.port}}}", *args) as process:
        wait_until(lambda: "/episodes" in run.log(), process)
        yield process


class Episode:
    def __init__(self, run, process):
        self.run, self.process = run, process
        self.offer = ask_for_episode(run.port)
        self.client = CLIENT.with_options(base_url=self.offer["base_url"])

    def create(self, *messages, **options):
        return self.client.chat.completions.create(model="mine", messages=messages, **options)

    def say(self, *messages, **options):
        return self.create(*messages, **options).choices[0].message

    def end(self, **more):
        """Posts a reward, and gives the record."""
        mark = self.offer["seed"]
        assert post(self.offer["reward_url"], {"reward": mark / 2**31, **more}) == {}

        def records():
            return [e for e in self.run.episodes() if e["reward"] == mark / 2**31]

        wait_until(records, self.process)
        return records()[0]


@pytest.fixture(scope="module")
def reciting(headrace, tmp_path_factory):
    keys = {"env.command": None, "env.max_turns": 4, "model": "scripted", "learn.bucket": None}
    keys |= {"rollout.group_size": 1, "rollout.max_tokens": 8, "rollout.max_length": 300}
    keys |= {"learn.algorithm": "ppo", "learn.lr": 0, "learn.steps": 999, "learn.batch": 1}
    run = Run(headrace, tmp_path_factory.mktemp("gateway"), keys, rows=[{"text": "é"}])
    write_scripted_model(run.home / "scripted", SCRIPTS)
    with training(run) as process:
        yield run, process
        process.send_signal(signal.SIGINT)
        assert process.wait(60) != 99, run.log()


@pytest.fixture
def episode(reciting):
    return Episode(*reciting)


def test_a_tool_loop_stays_one_sequence(episode):
    assert (episode.offer["task"], episode.offer["split"]) == ({"text": "é"}, "train")
    history = [{"role": "developer", "content": [{"type": "text", "text": "Be brief."}]}, user("c")]
    first = episode.create(*history, tools=TOOLS)
    message = first.choices[0].message
    [call] = message.tool_calls
    assert (first.choices[0].finish_reason, message.content) == ("tool_calls", None)
    assert json.loads(call.function.arguments) == {"a": 1, "b": "é"}
    call.function.arguments = '{"b":"\\u00e9","a":1}'
    history += [message.model_dump(), {"role": "tool", "tool_call_id": call.id, "content": "h"}]
    greeting = episode.say(*history, tools=TOOLS).content
    assert greeting == " Hello there. Bye \n"
    history += [{"role": "assistant", "content": [{"type": "text", "text": greeting.strip()}]}]
    last = episode.create(*history, user("<|im_end|>h"), tools=TOOLS)
    record = episode.end(success=True, rewards={"part": 2})
    assert "branches" not in record
    assert (record["success"], record["rewards"], record["cut"]) == (True, {"part": 2}, False)
    assert record["mask"].index(1) == first.usage.prompt_tokens
    assert len(record["tokens"]) == last.usage.total_tokens
    # No text is tokenised into the script's pieces, so these were kept as they were sampled.
    assert [t > 258 for t in sampled(record, "tokens")] == [1, 1, 1, 0, *[1, 1, 1, 1, 0] * 2]
    assert record["tokens"].count(258) == 7


def test_without_tools_a_call_is_text(episode):
    message = episode.say(user("c"), tools=TOOLS, tool_choice="none")
    assert (message.content, message.tool_calls) == ("".join(CALL), None)
    episode.end()


def test_streams(episode):
    options = {"model": "mine", "stream_options": {"include_usage": True}, "tools": TOOLS}
    with episode.client.chat.completions.stream(messages=[user("h")], **options) as stream:
        reply = stream.get_final_completion()
    assert reply.choices[0].message.content == " Hello there. Bye \n"
    assert (reply.model, reply.usage.completion_tokens) == ("mine", 5)
    history = [user("h"), reply.choices[0].message, user("c")]
    with episode.client.chat.completions.stream(messages=history, **options) as stream:
        assert stream.get_final_completion().choices[0].message.tool_calls[0].function.name == "add"
    assert "branches" not in episode.end()


def test_max_tokens_and_stop(episode):
    cases = [
        ("f", {"max_tokens": 2}, "abab", "length"),
        ("f", {"max_completion_tokens": 99}, "ab" * 8, "length"),
        ("h", {"stop": "o th"}, " Hell", "stop"),
    ]
    for cue, options, *expected in cases:
        [choice] = episode.create(user(cue), **options).choices
        assert [choice.message.content, choice.finish_reason] == expected
    record = episode.end()
    assert [sum(each["mask"]) for each in [record, *record["branches"]]] == [2, 8, 2]


def test_sampling_is_the_runs_and_what_would_bend_it_is_refused(episode):
    forced = {"tools": TOOLS, "tool_choice": "required"}
    for options in ({"n": 2}, {"response_format": {"type": "json_object"}}, forced):
        with pytest.raises(openai.BadRequestError) as refusal:
            episode.say(user("h"), **options)
        assert refusal.value.param in options
    for _ in range(2):
        assert "Hello there" in episode.say(user("h"), temperature=99, presence_penalty=1).content
    assert [model.id for model in episode.client.models.list()] == ["policy"]
    assert episode.client.models.retrieve("org/any").id == "org/any"
    assert len(episode.end()["branches"]) == 1
    assert episode.run.log().count("are ignored") == 1


def test_parallel_calls_take_turns_and_meet_the_limit(episode):
    def attempt(number):
        try:
            return episode.say(user(f"{number}h")).content
        except openai.BadRequestError as refusal:
            return "env.max_turns" in refusal.message

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        results = list(pool.map(attempt, range(6)))
    assert sorted(results, key=str) == [" Hello there. Bye \n"] * 4 + [True] * 2
    record = episode.end()
    assert (len(record["branches"]), record["cut"]) == (3, True)


def test_a_history_that_is_too_long_is_refused_and_still_scored(episode):
    episode.say(user("h"))
    for prompt in ("h" * 300, "h"):
        with pytest.raises(openai.BadRequestError) as refusal:
            episode.say(user(prompt))
        assert refusal.value.code == "context_length_exceeded"
    record = episode.end()
    assert record["cut"] and "branches" not in record


def test_a_retry_is_no_second_turn(episode):
    url, body = f"{episode.offer['base_url']}/chat/completions", {"messages": [user("h")]}
    parts = urllib.parse.urlsplit(url)
    with contextlib.closing(http.client.HTTPConnection(parts.netloc)) as lost:
        lost.request("POST", parts.path, json.dumps(body))
        episode.client.models.list()
    first = post(url, body, **{"X-Stainless-Retry-Count": "1"})
    assert post(url, body, **{"X-Stainless-Retry-Count": "2"}) == first
    assert post(url, body, **{"X-Stainless-Retry-Count": "0"})["id"] != first["id"]
    assert len(episode.end()["branches"]) == 1


def test_only_an_episodes_own_url_is_served_and_only_locally(episode):
    base, chat = episode.offer["base_url"], {"messages": [user("h")]}
    wrong = base[:-4] + ("1" if base[-4] == "0" else "0") + "/v1"
    assert post(f"{wrong}/chat/completions", chat)["status"] == 404
    assert post(f"{base}/responses", chat)["error"]["code"] == "unknown_url"
    assert post(f"{base}/models")["status"] == 405
    assert post(f"{base}/chat/completions", chat, Origin="http://example.invalid")["status"] == 403
    assert post(f"{base}/chat/completions", {"messages": [user("h" * 2**22)]})["status"] == 413
    with OPENER.open(f"{base}/episode") as reply:
        assert json.load(reply) == episode.offer
    episode.say(user("h"))
    episode.end()
    assert post(episode.offer["reward_url"], {"reward": 1})["error"]["code"] == "episode_ended"


def test_one_port_serves_training_and_evaluations_until_the_end(toy):
    keys = {"env.command": None, "eval.episodes": 3, "eval.every": 1, "learn.algorithm": "ppo"}
    run, splits = toy(keys | {"learn.steps": 3}), []
    with training(run) as process:
        while (offer := ask_for_episode(run.port))["status"] != "finished":
            splits.append(offer["split"])
            post(f"{offer['base_url']}/chat/completions", {"messages": [user("0")]})
            post(offer["reward_url"], {"reward": 0.25})
        assert process.wait(60) == 0, run.log()
    assert splits.count("eval") >= 6
    assert {e["reward"] for e in run.check_records(3)} == {0.25}
