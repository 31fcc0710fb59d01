"""Which rows and seeds train, which are held out, and what `eval` makes of them."""

import pytest
from support.tiny_models import write_model

QUICK = {"learn.max_staleness": 0, "rollout.group_size": 2, "learn.batch": 10, "learn.lr": 0}


def numbered(count, **more):
    return [{"number": number, "turns": 1, **more} for number in range(count)]


def resets(run):
    return [requests[0] for requests in run.requests()]


def numbers(requests):
    return [request["task"]["number"] for request in requests]


def test_a_group_shares_its_seed_and_task_and_each_pass_is_shuffled(toy):
    rows = numbered(10, nested={"é": [1.5, None, 2**53 + 1]})
    run = toy(QUICK | {"learn.steps": 3}, rows=rows)
    run.train()
    sent = [{**request, "id": None} for request in resets(run)][:60]
    groups = sent[::2]
    assert groups == sent[1::2]
    assert len({request["seed"] for request in groups}) == 30
    assert all(r["split"] == "train" and r["task"] == rows[r["task"]["number"]] for r in groups)
    passes = [tuple(numbers(groups[first : first + 10])) for first in (0, 10, 20)]
    assert all(sorted(each) == list(range(10)) for each in passes)
    assert len({*passes, tuple(range(10))}) == 4


@pytest.mark.parametrize(("rows", "held_out"), [(30, 3), (2, 1)])
def test_held_out_rows_never_train(toy, rows, held_out):
    run = toy(QUICK | {"eval": {}, "learn.steps": 6}, rows=numbered(rows))
    run.train()
    trained = set(numbers(resets(run)))
    assert run.evaluate()["episodes"] == held_out
    tested = resets(run)
    assert {request["split"] for request in tested} == {"eval"}
    assert sorted([*trained, *numbers(tested)]) == list(range(rows))
    run.evaluate("--base", "seed=5")
    assert resets(run) == tested


def test_one_row_cannot_be_divided(toy):
    assert "none can be held out" in toy({"eval": {}}, rows=[{}]).train(status=2)


def test_with_a_file_for_eval_every_row_trains(toy):
    run = toy(QUICK | {"eval.data": "test.jsonl", "learn.steps": 1}, rows=numbered(10))
    run.write_rows("test.jsonl", [{"number": 50}, {"number": 51}])
    run.train()
    assert set(numbers(resets(run))) == set(range(10))
    run.evaluate("eval.episodes=5")
    played = numbers(resets(run))
    assert len(played) == 5
    assert sorted(played[:2]) == sorted(played[2:4]) == [50, 51]


@pytest.mark.parametrize("args", [[], ["eval.episodes=3"]])
def test_eval_says_when_its_rows_were_trained_on(toy, headrace, args):
    run = toy({"learn.steps": 1}, rows=numbered(10))
    run.train()
    assert "not held-out" in headrace("eval", run.config, *args).stderr
    run.train("--fresh", "eval.episodes=3")
    assert headrace("eval", run.config, "eval.episodes=1").stderr == ""


def test_without_rows_the_seeds_of_eval_are_not_those_of_training(toy):
    run = toy(QUICK, env={"turns": 1})
    run.train()
    trained = resets(run)
    assert run.evaluate()["episodes"] == 200
    tested = resets(run)
    assert all(request["task"] is None for request in trained + tested)
    assert len({r["seed"] for r in tested} - {r["seed"] for r in trained}) == 200


def test_the_result_of_eval(toy, headrace):
    rows = [{"reward": 1}, {"reward": 0.5}, {"reward": 0}, {"reward": 1}, {"fault": "error"}]
    run = toy(rows=rows)
    expected = {"episodes": 5, "reward_mean": 0.625, "success_rate": 0.4, "failed": 1}
    assert run.evaluate("--base").items() >= expected.items()
    assert "success 40.0%  failed 1" in headrace("eval", run.config, "--base").stdout
    assert not run.folder.exists()
    assert toy(rows=[{"judge": False}]).evaluate("--base")["success_rate"] is None


def test_eval_repeats_and_chooses_its_checkpoint(toy, headrace):
    keys = {"eval.episodes": 12, "eval.temperature": 1, "learn.checkpoint_every": 2}
    run = toy(keys)
    assert "--base" in headrace("eval", run.config, status=2).stderr
    run.train("learn.lora_rank=7", "learn.lora_targets=[v_proj, down_proj]")
    base, second, last = (run.evaluate(*args) for args in (["--base"], ["--checkpoint=2"], []))
    assert [result["step"] for result in (base, second, last)] == [0, 2, 4]
    assert len({result["reward_mean"] for result in (base, second, last)}) == 3
    assert run.evaluate("--checkpoint=last", "--threads=3", "rollout.concurrency=1") == last
    for args, words in [
        (["--checkpoint=3"], "choose from last, 4, 2"),
        (["--checkpoint=2", "--base"], "not both"),
        ([f"model={write_model(run.home / 'other', seed=1)}"], "other weights"),
    ]:
        assert words in headrace("eval", run.config, *args, status=2).stderr
