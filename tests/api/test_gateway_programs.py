"""Agents that Headrace starts: one process an episode, or a worker."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

import pytest
from env.env_harness import eventually, is_alive
from support.runs import json_lines, wait_until

AGENT = [sys.executable, "-IS", str(Path(__file__).with_name("toy_agent.py"))]
EXAMPLES = Path(__file__).parents[2] / "examples" / "agent"


def agent_run(toy, agent, keys=None, rows=None):
    return toy({"env.command": None, "env.agent": agent, **(keys or {})}, rows=rows)


def held_out(toy, agent, rows, keys=None):
    keys = {"eval.data": "rows.jsonl", "eval.episodes": len(rows), **(keys or {})}
    return agent_run(toy, agent, keys, rows)


def evaluate(run, **options):
    done = run.headrace("eval", run.config, "--base", "--json", "--threads=1", **options)
    return json.loads(done.stdout or "null"), done.stderr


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


def test_processes_are_bounded_and_queued_episodes_do_not_time_out(toy):
    do = "os.mkdir('alone'); time.sleep(0.3); os.rmdir('alone')"
    run = held_out(toy, {"command": AGENT, "processes": 1}, [{"do": do}] * 7, {"env.timeout": 2})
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
def test_a_thousand_episodes_wait_for_tools_at_once(toy):
    do = "ask('0'); sys.__dict__.setdefault('all', threading.Barrier(1000)).wait()"
    keys = {"rollout.concurrency": 1000, "rollout.max_tokens": 1}
    run = held_out(toy, {"worker": [*AGENT, 1001]}, [{"do": do}] * 1000, keys)
    command = ["prlimit", "--nofile=1024", *run.headrace.args, "eval", run.config, "--base"]
    output = subprocess.check_output([*command, "--json", "--threads=1"], timeout=120)
    assert json.loads(output)["failed"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["agent", "worker"])
def test_the_examples(toy, headrace, name):
    run = toy()
    keys = [f"model={run.model}", f"run={run.folder}", "learn.steps=1", "learn.batch=1"]
    keys += ["rollout.group_size=2", "rollout.max_length=200", "learn.max_staleness=0"]
    keys += ["learn.algorithm=ppo", "eval=null"]
    path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
    headrace(
        "train", EXAMPLES / f"{name}.yaml", *keys, env={"PATH": path, "PYTHONDONTWRITEBYTECODE": 1}
    )
    for episode in run.check_records(1, batch=1):
        [branch] = episode["branches"]
        assert episode["messages"][1]["content"] in branch["messages"][0]["content"]
