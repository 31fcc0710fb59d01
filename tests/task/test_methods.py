"""The policy losses against the values that PyTorch recorded, and properties that tie them."""

import functools
import math
import random

import pytest
from support import tiny_models as tiny
from support.runs import json_lines
from task.method_cases import GROUPS, METHODS, SMALL, UPDATES

from lm import model_cases as cases
from task import method_cases

RECORDED = {row["case"]: row for row in json_lines(method_cases.RECORDED.read_text())}


@pytest.fixture(scope="module")
def subjects(tmp_path_factory):
    return functools.cache(
        lambda name: method_cases.write_subject(tmp_path_factory.mktemp("subject"), name)
    )


@pytest.fixture
def step(tool, subjects):
    def run(method, updates, *args, name="lora qwen2", **plan):
        figures, path = method_cases.gradient(tool, subjects(name), method, updates, *args, **plan)
        return figures, {key: t.values for key, t in tiny.read_safetensors(path).items()}

    return run


def distance(ours, theirs):
    ours, theirs = (sum(tensors.values(), []) for tensors in (ours, theirs))
    return math.dist(ours, theirs) / math.hypot(*theirs)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", method_cases.SUBJECTS)
def test_a_later_update_is_pytorchs(step, name, method):
    """The adapter's step is one batch, and the whole model's is split into many."""
    plan = {} if name.startswith("lora") else {"bucket": SMALL}
    figures, tensors = step(METHODS[method], UPDATES, name=name, threads=1, **plan)
    expected = RECORDED[f"{method} {name}"]
    ours = {key: figures[key] for key in expected["figures"]}
    assert ours == pytest.approx(expected["figures"], rel=1e-3, abs=1e-6)
    for found, wanted in zip(method_cases.fingerprints(tensors), expected["gradient"], strict=True):
        assert cases.fingerprint_error(found, wanted) < cases.FINGERPRINT_TOLERANCE


@pytest.mark.parametrize("method", [{"algorithm": "cispo"}, {"ratio": "episode"}])
def test_in_a_first_update_the_ratio_is_one_however_it_is_clipped(step, method):
    figures, tensors = step(method, 1)
    assert figures["clip_share"] == 0
    assert tensors == step({}, 1)[1]


@pytest.mark.parametrize("method", ["ppo-all", "gspo-all"])
def test_threads_and_recomputing_change_no_bit(step, method):
    assert step(METHODS[method], 2, threads=1) == step(
        METHODS[method], 2, threads=3, recompute=True
    )


@pytest.mark.parametrize("seed", range(3))
def test_sharing_rows_changes_nothing(step, seed):
    """Episodes are random walks down a small tree. A row has one temperature, so temperatures that
    differ in their last bits keep them apart."""
    draw = random.Random(seed)

    def episode():
        mask = [0, 0, 1, *(draw.random() < 0.7 for _ in range(draw.randrange(6)))]
        return {
            "tokens": [7, 8, *(draw.choice([9, 9, 10]) for _ in mask[2:])],
            "mask": [int(sampled) for sampled in mask],
            "logprobs": [draw.uniform(-8, -4) for _ in mask],
            "reward": draw.random(),
        }

    episodes = [episode() for _ in range(8)]
    apart = [{"temperature": 1 + i * 2**-23, "episodes": [e]} for i, e in enumerate(episodes)]
    method = METHODS["ppo-all"] | {"ratio": "episode", "average": "episodes", "clip_high": 0.01}
    shared, ours = step(method, 2, [{"temperature": 1, "episodes": episodes}])
    alone, theirs = step(method, 2, apart)
    assert shared["rows"] < alone["rows"]
    assert shared["loss"] == pytest.approx(alone["loss"], rel=1e-4)
    assert distance(ours, theirs) < 1e-4


@pytest.mark.parametrize("method", ["ppo-all", "gspo-all", "dr_grpo-all"])
def test_episodes_that_sampled_nothing_or_failed_have_no_gradient(step, method):
    silent = {**GROUPS[1]["episodes"][0], "mask": [0] * 200}
    empty = {"tokens": [], "mask": [], "logprobs": [], "reward": 5}
    for episodes in ([silent, empty], [{**empty, "failed": True}]):
        figures, tensors = step(METHODS[method], 2, [{"temperature": 1, "episodes": episodes}])
        assert figures["loss"] == 0
        assert not any(map(any, tensors.values()))
