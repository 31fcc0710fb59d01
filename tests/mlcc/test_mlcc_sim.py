"""`mlcc sim` against cases that can be worked out by hand."""

import json
import random

import pytest
from conftest import ROOT

# Each job has a GPU under each leaf, and sends 100 MB over an uplink of 1 GB/s.
LINK = {"leaves": 2, "gpus_per_leaf": 4, "link_gbps": 8, "oversubscription": 4}
PAIR = {"count": 2, "gpus": 2, "gradient": "100MB", "compute_ms": 150}


@pytest.fixture
def simulate(headrace, tmp_path):
    def call(*overrides, status=0, **changes):
        plan = {"cluster": LINK, "placement": "spread", "unfairness": 0, "jobs": {"a": PAIR}}
        file = tmp_path / "cluster.yaml"
        file.write_text(json.dumps(plan | changes))
        done = headrace("mlcc", "sim", file, *overrides, "--json", status=status)
        return done.stderr if status else json.loads(done.stdout)

    return call


def means(result):
    return pytest.approx(
        [result[way]["mean_ms"] for way in ("no_contention", "fair", "mlcc")], 1e-3
    )


def test_fair_jobs_collide_for_ever_and_mlcc_parts_them(simulate):
    result = simulate(jobs={"a": PAIR | {"count": 1}, "b": PAIR | {"count": 1, "start_ms": 1}})
    assert means(result) == [250, 349, 250] and result["simulated"]
    assert result["fair"]["settled_at"] is None and 2 < result["mlcc"]["settled_at"] < 20


def test_nothing_is_shared_within_a_leaf_or_with_enough_uplink(simulate):
    assert means(simulate("placement=packed")) == [250] * 3
    assert means(simulate("cluster.oversubscription=2")) == [250] * 3


def test_a_ring_sends_nearly_twice_its_gradient_at_its_slowest_link(simulate):
    ring = "jobs.a.count=1", "jobs.a.gpus=8"
    assert means(simulate(*ring)) == [150 + 175] * 3
    assert means(simulate(*ring, "cluster.spines=2")) == [150 + 350] * 3


def test_stragglers_lengthen_their_iterations(simulate):
    alone = simulate("jobs.a.straggle_chance=0.25", "iterations=4000")["no_contention"]
    assert alone["p99_ms"] == 400 and alone["mean_ms"] == pytest.approx(287.5, rel=0.02)


@pytest.mark.parametrize("seed", range(8))
def test_sharing_is_never_faster_than_alone_and_repeats(simulate, seed):
    draw = random.Random(seed)
    sizes = {"gpus_per_leaf": 12, "leaves": draw.randint(4, 9), "spines": draw.randint(1, 4)}
    jobs = {
        name: {"count": 2, "gpus": draw.randint(2, 8), "gradient": f"{draw.randint(20, 200)}MB"}
        | {"compute_ms": draw.uniform(50, 300), "straggle_chance": draw.random() / 4}
        for name in "abc"
    }
    plan = {"cluster": LINK | sizes, "jobs": jobs, "placement": "random", "unfairness": 0.2}
    result = simulate("iterations=20", **plan)
    assert result == simulate("iterations=20", **plan)
    for way in "fair", "mlcc":
        assert 1 <= result[way]["slowdown"] <= 6
        assert result[way]["mean_ms"] >= result["no_contention"]["mean_ms"]


def test_the_example_has_288_gpus_and_says_that_it_is_simulated(headrace):
    text = headrace("mlcc", "sim", ROOT / "examples/cluster.yaml", "iterations=10").stdout
    assert text.startswith("Simulated") and "288 GPUs" in text


@pytest.mark.parametrize(
    ("override", "complaint"),
    [
        ("jobs.a.count=5", "need 10 GPUs, but the cluster has 8"),
        ("jobs.a.count=0", "there are no jobs"),
        ("jobs=null", "there are no jobs"),
        ("jobs.a.gpus=1", "jobs.a.gpus"),
        ("jobs.a.compute=5", "compute_ms"),
        ("cluster.leaves=null", "cluster.leaves"),
    ],
)
def test_bad_plans(simulate, override, complaint):
    assert complaint in simulate(override, status=2)


@pytest.mark.parametrize("size", ["off", "auto", "0", "500", "big", "11TB"])
def test_a_bad_gradient_is_told_only_sizes_that_work(simulate, size):
    complaint = simulate(f"jobs.a.gradient={size}", status=2)
    assert complaint.endswith("must be a size with its unit, such as 500MB, of at most 10TB\n")


def test_a_gradient_may_be_a_number_of_bytes(simulate):
    assert simulate("jobs.a.gradient=100000000") == simulate("jobs.a.gradient=100MB")
