"""Whole runs with each algorithm: learning, resuming, the value head, and the keys."""

import collections
import json
import statistics

import pytest
from support.runs import sampled
from support.tiny_models import read_safetensors
from task.method_cases import ALGORITHMS

SYNCHRONOUS = {"learn.max_staleness": 0}
PPO = {"learn.algorithm": "ppo", **SYNCHRONOUS}
LESSON = {
    "rollout.group_size": 16,
    "rollout.max_tokens": 1,
    "learn.steps": 30,
    "learn.patience": 6,
    "learn.updates": 2,
    "learn.lr": 0.005,
    "eval.episodes": 4,
    **SYNCHRONOUS,
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        *({"learn.algorithm": name} for name in ALGORITHMS),
        {**PPO, "rollout.group_size": 1, "learn.batch": 32, "learn.lora_rank": 0, "learn.lr": 1e-3},
    ],
    ids=str,
)
def test_it_learns_both_turns(toy, settings):
    run = toy(LESSON | settings, env={"reward": "toy"})
    run.train()
    assert run.metrics()[0]["batch_reward"] < 0.4
    assert run.evaluate()["success_rate"] == 1
    assert settings["learn.algorithm"] == "cispo" or any(m["clip_share"] for m in run.metrics())


@pytest.mark.parametrize(
    ("algorithm", "rank"),
    [*(pytest.param(name, 4, marks=pytest.mark.slow) for name in ALGORITHMS), ("ppo", 0)],
)
def test_a_synchronous_run_repeats_and_resumes_exactly(toy, algorithm, rank):
    extras = {"learn.updates": 2, "learn.kl_coef": 0.1, "learn.entropy_coef": 0.01}
    run = toy({"learn.algorithm": algorithm, "learn.lora_rank": rank, **extras, **SYNCHRONOUS})

    def outcome():
        files = {path.name: path.read_bytes() for path in run.checkpoint().glob("*.safetensors")}
        return files, [(line["loss"], line["kl"]) for line in run.metrics()]

    run.train("--threads=1")
    whole = outcome()
    run.train("--fresh", "learn.steps=2")
    run.train()
    assert outcome() == whole
    assert all(kl > 0 for _, kl in whole[1])


@pytest.mark.slow
@pytest.mark.parametrize("rank", [4, 0])
def test_the_reference_is_the_model_that_the_run_began_with(toy, rank):
    def distances(coefficient):
        run.train("--fresh", f"learn.kl_coef={coefficient}")
        return [line["kl"] for line in run.metrics()]

    run = toy({"learn.lora_rank": rank, "learn.lr": 0.002, "learn.steps": 12, **SYNCHRONOUS})
    free, held = distances(1e-9), distances(30)
    assert free[0] == held[0] == 0
    assert sum(held[6:]) < sum(free[6:]) / 2


@pytest.mark.slow
def test_the_entropy_bonus_raises_the_entropy(toy):
    run = toy({"learn.entropy_coef": 30, "learn.steps": 12, **SYNCHRONOUS})
    run.train()
    assert run.metrics()[-1]["entropy"] > run.metrics()[0]["entropy"] + 0.1


@pytest.mark.slow
def test_the_value_head_learns_a_reward_that_never_varies(toy):
    run = toy({**PPO, "learn.steps": 40, "learn.patience": 2, "learn.lr": 0.005}, env={"reward": 1})
    run.train()
    assert {episode["fate"] for episode in run.check_records(40)} <= {"trained", "waiting"}
    first, *_, last = run.metrics()
    assert first["value"] == 0
    assert last["value"] == pytest.approx(1, abs=0.2)
    # Single steps vary fourfold.
    settled = statistics.median(line["value_loss"] for line in run.metrics()[20:])
    assert settled < first["value_loss"] / 10


@pytest.mark.parametrize(("rank", "family"), [(4, "llama"), (0, "llama"), (0, "gpt2")])
def test_the_value_head_is_in_checkpoints_and_in_no_export(toy, headrace, rank, family):
    run = toy({**PPO, "learn.lora_rank": rank, "learn.steps": 2, "eval.episodes": 2}, family=family)
    run.train()
    tensors = read_safetensors(run.checkpoint() / "weights.safetensors")
    assert any(tensors.pop("value_head.weight").values)
    assert any(tensors.pop("value_head.bias").values)
    assert run.evaluate()["episodes"] == 2
    headrace("export", run.folder, "--to", run.home / "export")
    (exported,) = (run.home / "export").glob("*.safetensors")
    assert read_safetensors(exported) == tensors


@pytest.mark.slow
def test_a_resume_may_change_the_algorithm_but_not_gain_or_lose_a_value_head(toy):
    run = toy({"learn.steps": 1})
    run.train()
    assert "grpo -> gspo" in run.train("learn.algorithm=gspo", "learn.steps=2")
    assert 'was "one without a value head"' in run.train("learn.algorithm=ppo", status=2)
    run.train("--fresh", "learn.algorithm=ppo")
    assert 'was "one with a value head"' in run.train("learn.steps=2", status=2)
    assert run.status()["step"] == 1


def test_the_overlong_penalty_gives_equal_rewards_a_signal(toy):
    keys = {"learn.algorithm": "dapo", "rollout.max_tokens": 40, "learn.overlong_share": 0.5}
    run = toy({**keys, **SYNCHRONOUS, "learn.lr": 0}, env={"turns": 1, "reward": 1})
    run.train()
    groups, steps = collections.defaultdict(set), collections.defaultdict(list)
    for episode in run.episodes():
        penalty = max(0, sum(episode["mask"]) - 20) / 20
        groups[episode["group"], episode["fate"] == "no_signal"].add(penalty)
        steps[episode["step"]].append(penalty)
        assert episode["reward"] == 1
    assert {(dull, len(each) == 1) for (_, dull), each in groups.items()} == {(0, 0), (1, 1)}
    for line in run.metrics():
        assert line["overlong_penalty"] == pytest.approx(statistics.mean(steps[line["step"]]))
        assert line["grad_norm"] > 0


@pytest.mark.slow
@pytest.mark.parametrize("quant", ["f32", "bf16", "q8", "q4"])
def test_without_lag_the_learner_finds_the_logprobs_that_were_recorded(toy, quant):
    keys = {"rollout.quant": quant, "rollout.temperature": 0.7, "rollout.max_tokens": 20}
    run = toy(keys | SYNCHRONOUS)
    run.train()
    assert [line["logprob_gap_max"] for line in run.metrics()] == [0] * 4


def test_the_gap_of_a_learner_over_another_base_is_reported(toy, headrace):
    run = toy({"rollout.quant": "q4", "learn.quant": "f32", "learn.steps": 1, **SYNCHRONOUS})
    run.train()
    episodes = [episode for episode in run.episodes() if episode["step"]]
    rows = "".join(json.dumps({"tokens": episode["tokens"]}) + "\n" for episode in episodes)
    scores = headrace("score", run.model, "--quant=f32", stdin=rows).stdout.splitlines()
    gaps = []
    for episode, line in zip(episodes, scores, strict=True):
        exact = sampled({**episode, "exact": [0, *json.loads(line)["logprobs"]]}, "exact")
        gaps += [abs(a - b) for a, b in zip(exact, sampled(episode, "logprobs"), strict=True)]
    assert run.metrics()[0]["logprob_gap"] == pytest.approx(statistics.mean(gaps), rel=1e-3)
    assert run.metrics()[0]["logprob_gap_max"] == pytest.approx(max(gaps), rel=1e-3)


@pytest.mark.parametrize(
    ("given", "idle"),
    [
        ("gamma=1 lambda=1 value_coef=1 kl_coef=0", "gamma lambda value_coef"),
        (
            "algorithm=ppo gamma=1 value_clip=1 clip_high=1 ratio=token",
            "ratio clip_high value_clip",
        ),
        ("algorithm=cispo updates=2 clip_low=0.1 clip_high=1", "clip_low"),
        ("importance=off importance_max=3 overlong_share=1", "importance_max overlong_share"),
        ("algorithm=dapo updates=2 clip_low=0.1 overlong_share=1 importance_min=0.1", ""),
    ],
)
def test_keys_without_effect_are_named(toy, headrace, given, idle):
    run = toy({"learn.steps": 1})
    first = run.train(*(f"learn.{word}" for word in given.split()))
    again = headrace("train", run.folder / "config.yaml").stderr
    for log in (first, again):
        named = [
            line.split(" has no effect")[0] for line in log.splitlines() if "no effect" in line
        ]
        assert [key.rpartition("learn.")[2] for key in named] == idle.split()


def test_settings_that_cannot_train_are_refused(toy):
    run = toy()
    for args, words in [
        ("rollout.group_size=1 learn.algorithm=rloo", "use learn.algorithm ppo"),
        ("learn.algorithm=a2c", "grpo, dr_grpo, dapo, gspo, rloo, cispo or ppo"),
        ("learn.kl_coef=-1", "learn.kl_coef"),
        ("learn.importance=mask learn.importance_min=1 learn.importance_max=1", "widen"),
    ]:
        assert words in run.train(*args.split(), status=2)
    assert not run.folder.exists()
