"""Bad input ends a run with a clear error, and a bad episode does not end it at all."""

import json

import pytest
from support.runs import edit_json


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["learn.stpes=3"], "learn.steps"),
        (["rollout.group_size=1"], "rollout.group_size"),
        (["rollout.top_p=0.9"], "rollout.top_p"),
        (["task=poker"], "must be one of: agent"),
        (["model=null"], "model"),
        (["model=./absent"], "absent"),
        (["data=absent.jsonl"], "absent.jsonl"),
        (["eval.data=absent.jsonl"], "absent.jsonl"),
        (["chat_template=absent.jinja"], "absent.jinja"),
        (["env.command=null"], "exactly one of env.name"),
        (["env.name=calculator"], "exactly one of env.name"),
        (["env.command=[no-such-program]"], "no-such-program"),
        (["rollout.max_length=601"], "is 600 tokens"),
        (["learn.bucket=32"], "learn.bucket is 32"),
        (["learn.lora_targets=[w_proj]"], "w_proj"),
        (["learn.lora_targets=[]"], "learn.lora_targets"),
        (["eval.every=-1"], "eval.every"),
        (["learn.max_disk=10"], "such as 10GB"),
        (["learn.optimizer=muon"], "muon, which the task agent cannot use"),
        (["store=elsewhere"], "store"),
        (["--threads=0"], "--threads"),
        (["learn.steps", "3"], "key=value"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_bad_settings_are_refused_before_anything_is_written(toy, args, words):
    run = toy()
    assert words in run.train(*args, status=2).splitlines()[-1]
    assert not run.folder.exists()


def test_bad_models_are_refused_before_anything_is_written(toy):
    run = toy()
    edit_json(run.model / "tokenizer_config.json", chat_template=None)
    assert "no chat template" in run.train(status=2)
    weights = run.model / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1000])
    assert "model.safetensors is cut off" in run.train(status=2)
    edit_json(run.model / "config.json", model_type="mamba")
    assert "mamba" in run.train(status=2)
    assert not run.folder.exists()


def test_a_run_that_cannot_fit_says_so_first(toy, headrace):
    run = toy({"rollout.cache_tokens": 1 << 28}, config={"head_dim": 128}, family="qwen3")
    for log in (run.train(status=1), headrace("eval", run.config, "--base", status=1).stderr):
        assert "GiB of memory" in log.splitlines()[-1]
        assert "rollout.cache_tokens" in log
    assert not run.folder.exists()


def test_prompts_that_are_all_too_long_end_the_run(toy, headrace):
    run = toy(env={"prompt": "x" * 700})
    for log in (run.train(status=2), headrace("eval", run.config, "--base", status=2).stderr):
        assert "the prompt has 700 tokens" in log.splitlines()[-1]
        assert len(log.splitlines()) < 20
    assert run.status()["state"] == "failed"
    assert "700 tokens" in run.status()["reason"]


def test_some_long_prompts_fail_only_their_own_episodes(toy):
    """They fail at once, so many end before the first of the others does."""
    rows = [{"prompt": "x" * 64}, {"prompt": "x" * 99}, {"delay": 0.2}]
    run = toy({"learn.steps": 1, "learn.batch": 24, "rollout.group_size": 2}, rows=rows)
    run.train("rollout.concurrency=100")
    for episode in run.check_records(1, batch=24):
        long = len(episode["messages"][0]["content"]) > 1
        assert (episode["fate"] == "failed") == long == ("no room" in episode.get("error", ""))


def test_eval_gets_past_a_stretch_of_long_prompts(toy):
    result = toy(rows=[{"prompt": "x" * 64}] * 40 + [{}] * 3).evaluate("--base")
    assert (result["episodes"], result["failed"]) == (43, 40)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"fault": "hang"}, "env.timeout"),
        ({"fault": "crash"}, "status 3"),
        ({"fault": "nan"}, "NaN"),
        ({"fault": "error", "error": "é" * 999 + "\0"}, "ééé"),
        ({"reward": 1e300}, "keep rewards below"),
        ({"fault": "garbage"}, None),
    ],
    ids=["hang", "crash", "nan", "error", "huge", "garbage"],
)
def test_a_faulty_environment_fails_only_its_own_episodes(toy, fault, words):
    rows = [{}, {}, {}, {"prompt": "bad", **fault}]
    # One group at a time, as a crash takes all that its process has.
    keys = {"learn.steps": 2, "rollout.concurrency": 4, "learn.max_staleness": 0}
    run = toy({**keys, "env.timeout": 1 if fault.get("fault") == "hang" else 60}, rows=rows)
    log = run.train()
    assert "\x1b" not in log
    assert (words or "loading") in log
    bad = [e for e in run.check_records(2) if e["messages"][0]["content"] == "bad"]
    assert bad
    assert run.status()["episodes"]["failed"] == (len(bad) if words else 0)
    if words:
        assert all(words in episode["error"] and episode["reward"] is None for episode in bad)


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ({"fault": "crash"}, "the toy broke on purpose"),
        ({"fault": "error"}, "the toy refuses"),
        ({"fault": "nan"}, "NaN"),
        ({"fault": "hang"}, "env.timeout"),
    ],
    ids=["crash", "error", "nan", "hang"],
)
def test_an_environment_that_always_fails_ends_the_run(toy, env, words):
    run = toy({"env.timeout": 0.1 if env["fault"] == "hang" else 60}, env=env)
    error = run.train(status=1).partition("\nerror: ")[2]
    assert "always fails" in error
    assert words in error
    status = run.status()
    assert status["state"] == "failed"
    assert status["episodes"]["failed"] == status["episodes"]["produced"] > 0


def test_an_environment_cannot_steer_the_terminal_through_status(toy):
    run = toy(env={"fault": "error", "error": "a\x1b[2J\x9bb"})
    run.train(status=1)
    assert r"a\x1b[2J\x9bb" in run.headrace("status", run.folder).stdout


@pytest.mark.parametrize(
    ("env", "mastered"),
    [
        ({"reward": 1}, True),
        ({"reward": 1, "judge": False}, True),
        ({"reward": 0.5}, False),
        ({"reward": 0.1, "judge": False}, False),
        ({"reward": 0, "judge": False}, False),
    ],
    ids=str,
)
def test_a_task_without_signal_ends_the_run(toy, env, mastered):
    run = toy({"learn.patience": 10}, env=env)
    verdict = "the task is mastered" if mastered else "the task is too hard"
    assert verdict in run.train(status=0 if mastered else 1)
    status = run.status()
    assert verdict in status["reason"]
    assert status["state"] == ("finished" if mastered else "failed")
    assert status["episodes"]["no_signal"] == status["episodes"]["produced"] >= 40
    assert run.checkpoints() == [0]


@pytest.mark.parametrize("rest", [{"reward": 0}, {"fault": "error"}], ids=str)
def test_a_task_solved_in_part_is_not_mastered(toy, rest):
    rows = [{"reward": 1}] * 3 + [rest] * 2
    run = toy({"learn.patience": 30}, rows=rows)
    assert "too hard" in run.train(status=1)
    assert run.evaluate("--base")["success_rate"] == 0.6


def test_fresh_leaves_a_project_that_is_its_own_run_folder_in_place(toy):
    run = toy({"run": ".", "learn.steps": 1})
    run.train()
    assert "holds the config" in run.train("--fresh", status=2)
    assert run.config.exists()


def overflowing_run(toy, rows, settings):
    """A prompt that starts with "!" has a finite loss and an infinite gradient.

    That token's activations are all zero, so each norm on the way back multiplies by 1e15.
    """
    config = {"rms_norm_eps": 1e-30, "tie_word_embeddings": False, "num_hidden_layers": 4}
    keys = {"learn.lora_rank": 0, "learn.batch": 1, "learn.max_staleness": 0, "learn.lr": 1e-4}
    run = toy(keys | settings, rows=rows, config=config)
    with run.edit_weights() as tensors:
        table = tensors["model.embed_tokens.weight"]
        width = table.shape[1]
        table.values[ord("!") * width : (ord("!") + 1) * width] = [0] * width
    return run


def test_a_gradient_that_is_not_finite_skips_the_step(toy):
    keys = {"learn.steps": 6, "learn.checkpoint_every": 1, "learn.keep_checkpoints": 0}
    run = overflowing_run(toy, [{"prompt": "!0"}, {}], keys)
    log = run.train()
    skipped = [line["step"] for line in run.metrics() if line["skipped"]]
    assert len(skipped) == log.count("its gradient is not finite") == 3
    for step in range(2, 7):
        assert (run.weights(step) == run.weights(step - 1)) == (step in skipped)
    assert json.loads((run.checkpoint() / "checkpoint.json").read_text())["updates"] == 3
    fates = run.status()["episodes"]
    assert fates["failed"] == fates["trained"] == 3 * 4


def test_skipping_every_step_ends_the_run(toy):
    run = overflowing_run(toy, [{"prompt": "!0"}], {"learn.steps": 50})
    assert "not finite in 10 steps in a row" in run.train(status=1)


def test_divergence_ends_the_run(toy):
    run = toy({"learn.lr": 1e30, "learn.steps": 100, "learn.max_staleness": 0})
    error = run.train(status=2).splitlines()[-1]
    assert "not finite" in error
    assert "learn.lr" in error
