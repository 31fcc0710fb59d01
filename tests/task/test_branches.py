"""Episodes whose history is rewritten: their records, and what they teach."""

import itertools
import random
import statistics
import sys
from pathlib import Path

import pytest
from support.runs import sampled
from support.tiny_models import TURN_END
from task.method_cases import GROUPS, METHODS, SMALL, UPDATES
from task.test_agent_episodes import talker
from task.test_methods import RECORDED, distance, step, subjects  # noqa: F401

from lm import model_cases as cases
from task import method_cases

PROGRAM = [sys.executable, "-IS", str(Path(__file__).with_name("rewriting_env.py"))]
KEYS = {"env.command": PROGRAM, "env.max_turns": 9, "learn.max_staleness": 0}


def rewriting(toy, *conversations, favoured=b"wxyz", **keys):
    return talker(toy, favoured, KEYS | keys, rows=[{"turns": turns} for turns in conversations])


def sequences(episode):
    return [episode, *episode.get("branches", [])]


def shape(sequence):
    """Its text, with * for each sampled turn. The toy template ends a turn with one token."""
    runs = itertools.groupby(zip(sequence["mask"], sequence["tokens"], strict=True), lambda x: x[0])
    return "".join(
        "*" if mask else "".join("|" if t == TURN_END else chr(t) for _, t in run)
        for mask, run in runs
    )


def test_a_conversation_goes_on_from_the_sequence_that_it_extends(toy):
    turns = [["a"], ["a", 0, "b"], ["sub"], ["sub", 2, "c"], ["a", 0, "b", 1, "d"], ["sub"]]
    # The byte 0xff is no UTF-8, and spaces are stripped, so the echo would give other tokens.
    run = rewriting(toy, turns, favoured=b"xy \xff", **{"learn.steps": 2})
    run.train()
    episodes = run.check_records(2)
    for episode in episodes:
        assert [shape(each) for each in sequences(episode)] == ["a*|b*|d*", "sub*|c*", "sub*"]
        assert [len(each["messages"]) for each in sequences(episode)] == [6, 4, 2]
        for each in sequences(episode):
            said = "".join(m["content"] for m in each["messages"] if m["role"] == "assistant")
            assert bytes(sampled(each, "tokens")).decode(errors="replace") == said
            assert all(logprob < -0.5 for logprob in sampled(each, "logprobs"))
            assert set(sampled(each, "versions")) == {episode["step"] - 1}
    repeats = [[sampled(each, "tokens")[:3] for each in e["branches"]] for e in episodes]
    assert any(first != second for first, second in repeats)
    assert [line["trained_tokens"] for line in run.metrics()] == [8 * 6 * 3] * 2


def test_at_lag_0_the_learner_agrees_with_every_branch(toy):
    draw = random.Random(1)

    def conversations():
        turns = [["a"]]
        for _ in range(5):
            base = draw.randrange(len(turns))
            turns.append(draw.choice([[*turns[base], base, "b"], ["c", base, "d"], ["e"]]))
        return turns

    run = toy(KEYS | {"learn.steps": 3}, rows=[{"turns": conversations()} for _ in range(6)])
    run.train()
    episodes = run.check_records(3)
    assert all(episode["branches"] for episode in episodes)
    for line in run.metrics():
        trained = [each for e in episodes if e["step"] == line["step"] for each in sequences(e)]
        assert line["trained_tokens"] == sum(sum(each["mask"]) for each in trained)
        assert line["logprob_gap_max"] == 0


def test_other_tools_or_an_edited_turn_make_a_branch(toy):
    with_tools = {"items": ["a", 0, "b"], "tools": [{"name": "t"}]}
    run = rewriting(toy, [["a"], with_tools, ["a", 0, "b", 1, "c"], ["A", 0, "b"]])
    run.train()
    for episode in run.episodes():
        first = episode["messages"][1]["content"]
        expected = ["a*", f"a{first}|b*|c*", f"A{first}|b*"]
        assert [shape(each) for each in sequences(episode)] == expected


def test_a_rewrite_that_is_too_long_is_scored_and_an_empty_one_fails(toy):
    run = rewriting(toy, [["a"], ["b" * 64]], [["c"], []], **{"learn.batch": 2})
    assert "whole conversation" in run.train()
    for episode in run.episodes():
        assert "branches" not in episode
        assert (shape(episode), episode["cut"], episode["fate"] == "failed") in [
            ("a*", True, False),
            ("c*", True, True),
        ]


def test_a_reply_may_bound_the_next_turn(toy):
    turns = [{"items": ["a"], "stop": ["zz", "xy"]}, {"items": ["a", 0, "b"], "max_tokens": 1}]
    run = rewriting(toy, turns, favoured=b"xy", **{"rollout.max_tokens": 30})
    run.train()
    for episode in run.episodes():
        said = bytes(sampled(episode, "tokens")).decode()
        assert said.index("xy") == len(said) - 2
        [branch] = episode["branches"]
        assert shape(branch) == f"a{said[:-2]}|b*"
        assert sum(branch["mask"]) == 1


def halved(episode):
    """The same tokens and the same lesson, in two sequences."""
    middle = len(episode["mask"]) - 5
    mask, blank = episode["mask"], [0] * len(episode["mask"])
    return [
        {**episode, "mask": mask[:middle] + blank[middle:]},
        {**episode, "mask": blank[:middle] + mask[middle:], "branch": True, "reward": 99},
    ]


@pytest.mark.parametrize("method", ["grpo", "rloo", "dr_grpo-all", "gspo-all"])
def test_episodes_cut_into_branches_have_pytorchs_gradient(step, method):  # noqa: F811
    groups = [{**g, "episodes": [h for e in g["episodes"] for h in halved(e)]} for g in GROUPS]
    figures, tensors = step(METHODS[method], UPDATES, groups, bucket=SMALL)
    expected = RECORDED[f"{method} lora qwen2"]
    ours = {key: figures[key] for key in expected["figures"]}
    assert ours == pytest.approx(expected["figures"], rel=1e-3, abs=1e-6)
    for found, wanted in zip(method_cases.fingerprints(tensors), expected["gradient"], strict=True):
        assert cases.fingerprint_error(found, wanted) < cases.FINGERPRINT_TOLERANCE


def unrelated_branches():
    """Episodes of 3, 1 and 2 sequences that share no tokens."""
    draw = random.Random(2)

    def sequence(reward, branch):
        mask = [0, 0, *(int(draw.random() < 0.6) for _ in range(draw.randrange(8, 17))), 1]
        tokens = [draw.randrange(256) for _ in mask]
        logprobs = [draw.uniform(-7, -5) for _ in mask]
        return {"tokens": tokens, "mask": mask, "logprobs": logprobs, "reward": reward} | branch

    return [
        [sequence(reward, {"branch": index > 0}) for index in range(count)]
        for reward, count in [(1, 3), (0.2, 1), (-0.5, 2)]
    ]


def as_group(*episodes):
    return [{"temperature": 1, "episodes": [each for episode in episodes for each in episode]}]


@pytest.mark.parametrize("average", ["tokens", "episodes"])
def test_the_gradient_is_the_sum_of_each_sequences_own(step, average):  # noqa: F811
    episodes = unrelated_branches()
    rewards = [episode[0]["reward"] for episode in episodes]
    counts = [sum(sum(each["mask"]) for each in episode) for episode in episodes]
    silent = {"tokens": [], "mask": [], "logprobs": [], "reward": -1}
    ours = step({"average": average}, 1, as_group(*episodes))[1]
    total = {name: [0] * len(values) for name, values in ours.items()}
    for episode, reward, count in zip(episodes, rewards, counts, strict=True):
        advantage = (reward - statistics.mean(rewards)) / statistics.stdev(rewards)
        share = 1 / (sum(counts) if average == "tokens" else len(episodes) * count)
        for each in episode:
            pair = as_group([{**each, "reward": 1, "branch": False}, silent])
            mean = step({"advantage": "centered"}, 1, pair)[1]  # with an advantage of 1
            scale = advantage * share * sum(each["mask"])
            for name, values in mean.items():
                total[name] = [a + scale * b for a, b in zip(total[name], values, strict=True)]
    assert distance(ours, total) < 1e-4


def test_an_episodes_ratio_spans_its_batches(step):  # noqa: F811
    method, group = METHODS["gspo-all"] | {"clip_high": 9}, as_group(*unrelated_branches())
    (whole, ours), (split, theirs) = (step(method, 2, group, bucket=size) for size in (999, 20))
    assert whole["batches"] == 1 < split["batches"]
    assert distance(ours, theirs) < 1e-5


def test_for_the_critic_each_branch_is_a_trajectory(step):  # noqa: F811
    episodes = unrelated_branches()
    apart = [[{**each, "branch": False} for each in episode] for episode in episodes]
    ours, theirs = (step(METHODS["ppo"], 2, as_group(*each))[1] for each in (episodes, apart))
    assert distance(ours, theirs) < 1e-5


def test_the_overlong_penalty_is_that_of_the_longest_branch(step):  # noqa: F811
    short, long = (
        {"tokens": [1] * n, "mask": [0] + [1] * (n - 1), "logprobs": []} for n in (3, 19)
    )
    figures, _ = step(METHODS["dapo"], 1, as_group([short, {**long, "branch": True}], [short]))
    assert figures["overlong_penalty"] == pytest.approx(0.5)
