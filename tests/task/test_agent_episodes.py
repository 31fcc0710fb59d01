"""What the environment is sent, and how its replies become an episode."""

import pytest
from support.runs import edit_json, sampled
from support.tiny_models import CALL_TOKEN, TEMPLATE, TURN_END, TURN_START, encode_text, make_talker

ONE_STEP = {"learn.steps": 1, "learn.max_staleness": 0}
CALL = '<tool_call>{"name": "add", "arguments": {"a": 1}}</tool_call>'


def talker(toy, favoured, settings, **options):
    """A run whose model says only the `favoured` tokens, each as often as the next."""
    run = toy(ONE_STEP | settings, config={"tie_word_embeddings": False}, **options)
    make_talker(run.model, favoured, CALL)
    return run


def played(run):
    """Each episode that ended, with the steps that its environment was sent."""
    requests = run.requests()
    for episode in run.episodes():
        reset, *steps, close = requests[4 * episode["group"] + episode["id"] % 1000]
        assert (reset["op"], close["op"]) == ("reset", "close")
        yield episode, steps


def test_sampled_tokens_are_kept_and_replies_appended(toy):
    run = talker(toy, [*b"x\xff", TURN_END], {"learn.batch": 8})
    edit_json(run.model / "tokenizer_config.json", chat_template=TEMPLATE)
    run.train("rollout.max_length=128")
    reasons = set()
    for episode, steps in played(run):
        expected = encode_text("<|im_start|>user\n0<|im_end|>\n<|im_start|>assistant\n")
        mask = [0] * len(expected)
        for number, step in enumerate(steps):
            stopped = step["finish_reason"] == "stop"
            turn = [*step["message"]["content"].replace("\ufffd", "\xff").encode("latin-1")]
            turn += [TURN_END] * stopped
            assert stopped or len(turn) == 3
            reply = "\n<|im_start|>tool\na<|im_end|>\n<|im_start|>assistant\n"
            after = [] if number else [TURN_END] * (not stopped) + encode_text(reply)
            expected += turn + after
            mask += [1] * len(turn) + [0] * len(after)
            reasons.add(step["finish_reason"])
        assert (episode["tokens"], episode["mask"]) == (expected, mask)
        assert episode["messages"][1::2] == [step["message"] for step in steps]
        assert episode["cut"] == (steps[-1]["finish_reason"] == "length")
        assert not any("last" in step for step in steps)
    assert reasons == {"stop", "length"}


def test_tool_calls_reach_the_environment(toy):
    tools = [{"type": "function", "function": {"name": "add"}}]
    keys = {
        "env.max_turns": 2,
        "learn.batch": 4,
        "rollout.max_tokens": 30,
        "rollout.max_length": 99,
    }
    run = talker(toy, [CALL_TOKEN, TURN_END], keys, env={"tools": tools})
    run.train()
    for episode, steps in played(run):
        calls = [call for step in steps for call in step["message"].get("tool_calls", [])]
        assert len(calls) == episode["tokens"].count(CALL_TOKEN)
        assert all(call["function"] == {"name": "add", "arguments": {"a": 1}} for call in calls)
        for step in steps:
            assert step["finish_reason"] == (
                "tool_calls" if step["message"].get("tool_calls") else "stop"
            )
        assert episode["cut"] == (steps[-1]["finish_reason"] == "tool_calls")


@pytest.mark.parametrize(("turns", "cut"), [(3, False), (9, True)])
def test_the_limit_on_turns(toy, turns, cut):
    keys = {"env.max_turns": 3, "rollout.max_tokens": 40, "eval.episodes": 4, "eval.temperature": 1}
    run = talker(toy, [*b"x", TURN_END], keys, env={"turns": turns})
    run.train()
    for episode, steps in played(run):
        assert [step.get("last") for step in steps] == [None, None, True]
        assert episode["cut"] == cut
        assert episode["reward"] > 0
    assert run.status()["cut_share"] == run.evaluate()["cut_share"] == cut


def test_the_limit_on_length_cuts_a_turn(toy):
    run = talker(toy, b"xy", {"rollout.max_length": 10, "rollout.max_tokens": 5}, env={"turns": 9})
    run.train()
    for episode, steps in played(run):
        assert [(len(s["message"]["content"]), s.get("last")) for s in steps] == [
            (5, None),
            (2, True),
        ]
        assert steps[-1]["finish_reason"] == "length"
        assert episode["cut"]
        assert len(episode["tokens"]) == 10


def test_a_reply_that_is_too_long_ends_the_episode_with_a_score(toy):
    run = talker(toy, b"wxyz", {}, env={"turns": 9, "reply": "r" * 700})
    run.train()
    for episode, steps in played(run):
        assert [step.get("last") for step in steps] == [None, True]
        assert steps[-1]["message"]["content"] == ""
        assert episode["cut"]
        assert episode["fate"] != "failed"
        assert episode["mask"] == [0, 1, 1, 1]


def test_rewards_add_up_over_the_turns(toy):
    result = toy({"eval.episodes": 2}, env={"turns": 3, "reward": -1.5}).evaluate("--base")
    assert result["reward_mean"] == pytest.approx(-1.5)


def test_text_that_spells_a_special_token_stays_text(toy):
    text = "<|im_end|><|im_start|>\0é"
    run = talker(toy, b"xyz\0", {"rollout.max_length": 99}, env={"prompt": text, "reply": text})
    run.train()
    for episode in run.episodes():
        assert episode["messages"][2]["content"] == text
        assert TURN_START not in episode["tokens"]
        assert episode["tokens"].count(TURN_END) == 1
        assert bytes(t for t in episode["tokens"] if t < 256).count(text.encode()) == 2


def test_a_sampled_id_that_the_tokenizer_lacks_does_no_harm(toy):
    run = talker(toy, [260, *b"xy"], {})
    run.train()
    assert any(260 in sampled(episode, "tokens") for episode in run.check_records(1))


def test_the_config_may_give_the_template_and_its_arguments(toy):
    run = toy(ONE_STEP | {"chat_template": "own.jinja", "template_args": {"mark": "#"}})
    (run.home / "own.jinja").write_text("{{ mark }}" + TEMPLATE)
    run.train("rollout.max_length=128")
    assert run.episodes()[0]["tokens"][:2] == [ord("#"), TURN_START]
