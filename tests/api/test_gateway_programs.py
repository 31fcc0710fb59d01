"""Agents that Headrace starts: one process an episode, or a worker."""

import json
import statistics

import pytest
from api.agent_harness import AGENT, agent_run, check_example, evaluate, held_out
from env.env_harness import eventually, is_alive
from support.runs import json_lines, wait_until


def test_a_program_is_told_its_episode_and_no_key_of_the_users(toy):
    do = "print(json.dumps(dict(os.environ)), file=open('seen', 'a'))"
    row = {"do": do, "text": "$(touch pwned) `x` \n\0 é"}
    run = held_out(toy, AGENT, [row, row])
    variables = {"OPENAI_API_KEY": "real", "OPENAI_BASE_URL": "old", "no_proxy": "here"}
    assert evaluate(run, env=variables)[0]["failed"] == 0
    first, second = json_lines((run.home / "seen").read_text())
    assert json.loads(first["HEADRACE_TASK"]) == row
    assert (first["HEADRACE_SPLIT"], first["OPENAI_API_KEY"]) == ("eval", "headrace")
    assert first["no_proxy"] == "here,127.0.0.1"
    assert first["HEADRACE_SEED"] != second["HEADRACE_SEED"]
    assert first["OPENAI_BASE_URL"] != second["OPENAI_BASE_URL"]


def test_processes_are_bounded(toy):
    do = "os.mkdir('alone'); time.sleep(0.05); os.rmdir('alone')"
    run = held_out(toy, {"command": AGENT, "processes": 1}, [{"do": do}] * 3)
    assert evaluate(run)[0]["failed"] == 0


def test_a_faulty_program_fails_its_episode_alone(toy):
    faults = {
        "ask('0'); 1 / 0": "exited with status 1 without posting a reward",
        "sys.exit('out of luck')": "out of luck",
        "post(reward_url, {'reward': 1}); os._exit(0)": "the model was never called",
        "ask('0'); post(reward_url, {'reward': 1e999}); os._exit(0)": "finite number",
        "post(reward_url, {'error': 'no disk'}); os._exit(0)": "reported an error: no disk",
    }
    result, log = evaluate(held_out(toy, AGENT, [{"do": do} for do in [*faults, ""]]))
    assert result["failed"] == len(faults)
    reasons = [entry for entry in log.split("\nenv") if "failed:" in entry]
    for words in [*faults.values(), "ZeroDivisionError"]:
        assert any(words in reason for reason in reasons)


@pytest.mark.slow
@pytest.mark.parametrize("agent", [AGENT, {"worker": ["sleep", 99]}])
def test_a_program_that_hangs_times_out(toy, agent):
    run = held_out(toy, agent, [{"do": "time.sleep(99)"}], {"env.timeout": 0.1})
    assert "within 0.1 s (env.timeout)" in evaluate(run, status=1)[1]


@pytest.mark.parametrize("key", ["command", "worker"])
def test_a_program_that_cannot_start_ends_the_run(toy, key):
    run = agent_run(toy, {key: ["sh", "-c", "echo no module named openai >&2"]})
    last_words = run.train(status=2).rpartition("env.agent: ")[2]
    assert "without calling the model" in last_words
    assert "no module named openai" in last_words


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        ("python3 agent.py", "as a list"),
        ({"port": 1, "worker": "sh"}, "exactly one of"),
        ({"prot": 1}, "`prot` is unknown"),
        ({"port": 70000}, "from 1 to 65535"),
        ({"worker": "sh", "processes": 2}, "only with `command`"),
        (["sh", None], "word 2"),
    ],
)
def test_bad_settings_are_refused(toy, agent, words):
    assert words in agent_run(toy, agent).train(status=2)


def test_no_program_outlives_a_killed_run(toy):
    do = "open('pids', 'a').write(f'{os.getpid()} '); time.sleep(99)"
    run = agent_run(toy, {"command": AGENT, "processes": 2}, rows=[{"do": do}])
    pids = run.home / "pids"
    with run.training() as process:
        wait_until(lambda: pids.exists() and len(pids.read_text().split()) == 2, process)
    eventually(lambda: not any(map(is_alive, pids.read_text().split())))


@pytest.mark.slow
def test_a_worker_that_rewrites_its_history_learns_both_turns(toy):
    keys = {"rollout.max_tokens": 1, "rollout.group_size": 8, "learn.max_staleness": 0}
    run = agent_run(toy, {"worker": [*AGENT, 16]}, keys | {"learn.steps": 6, "learn.lr": 0.02})
    assert "the worker heard of the end" in run.train()
    episodes = run.episodes()
    assert all(len(episode["branches"]) == 1 for episode in episodes)
    assert {line["logprob_gap_max"] for line in run.metrics()} == {0}
    for part in ("first", "second"):
        early, late = (
            statistics.mean(e["rewards"][part] for e in some)
            for some in (episodes[:16], episodes[-32:])
        )
        assert late > early + 0.25


@pytest.mark.slow
def test_the_example(toy):
    check_example(toy(), "worker")
