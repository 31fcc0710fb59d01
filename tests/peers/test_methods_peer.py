"""Each policy loss and its gradient against PyTorch's autograd, and against TRL's own loss."""

import collections
import functools
from types import SimpleNamespace

import pytest
import torch
from peers import method_reference as reference
from safetensors.torch import load_file
from task.method_cases import GROUPS, METHODS, SMALL, UPDATES
from torch.nn.utils.rnn import pad_sequence

from task import method_cases

TOLERANCE = 1e-4


@pytest.fixture(scope="module")
def subjects(tmp_path_factory):
    @functools.cache
    def make(name):
        subject = method_cases.write_subject(tmp_path_factory.mktemp("subject"), name)
        return subject, reference.Learner(subject)

    return make


def check_gradient(path, theirs, scale=1):
    ours = load_file(path)
    assert ours.keys() == theirs.keys()
    # Softmax cannot see the keys' bias without a rotation, so its gradient may be mere rounding.
    floor = max(tensor.norm() for tensor in theirs.values()) / 1000
    errors = {n: (scale * ours[n]).dist(t) / max(t.norm(), floor) for n, t in theirs.items()}
    print(f"worst tensor: {max(errors.values()):.1e}")
    assert not {name: error for name, error in errors.items() if not error < TOLERANCE}


def check(tool, subject, learner, method, updates):
    figures, theirs = reference.step(learner, method, updates)
    for plan in ({}, {"bucket": SMALL, "recompute": True}):
        ours, path = method_cases.gradient(tool, subject, method, updates, **plan)
        assert {key: ours[key] for key in figures} == pytest.approx(figures, rel=1e-4, abs=1e-6)
        check_gradient(path, theirs)
    return figures


@pytest.mark.parametrize("updates", [1, UPDATES])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", method_cases.SUBJECTS)
def test_against_autograd(tool, subjects, name, method, updates):
    figures = check(tool, *subjects(name), METHODS[method], updates)
    if updates > 1 and method != "cispo":
        assert 0 < figures["clip_share"] < 1


@pytest.mark.parametrize("name", ["gemma3_text", "qwen3", "lora gpt2", "lora granitemoe"])
def test_the_value_head_over_other_final_norms(tool, subjects, name):
    check(tool, *subjects(name), METHODS["ppo-all"], 2)


def trl_loss(trainer_class, learner, method, updates, **settings):
    """Calls TRL's loss on a stand-in for its trainer, which hands it our model's outputs."""
    episodes = reference.prepare(learner, reference.resolve(method), GROUPS)
    learner.move_to(updates - 1)
    now = [learner.run(episode) for episode in episodes]
    padded = functools.partial(pad_sequence, batch_first=True)
    mask = padded([torch.ones_like(e.recorded) for e in episodes])
    old = padded([e.old.logprob for e in episodes])
    outputs = padded([n.logprob for n in now]), padded([n.entropy for n in now]), None
    inputs = {
        **dict.fromkeys(["prompt_ids", "prompt_mask"], mask[:, :1]),
        **dict.fromkeys(["completion_ids", "completion_mask"], mask),
        "advantages": torch.stack([e.advantage for e in episodes]),
        "old_per_token_logps": old,
        "old_logps": old.sum(1),
        "sampling_per_token_logps": padded([e.recorded for e in episodes]),
        "ref_per_token_logps": padded([e.reference for e in episodes]),
        "num_items_in_batch": mask.sum(),
    }
    one_process = SimpleNamespace(
        num_processes=1,
        device="cpu",
        sync_gradients=True,
        gather=lambda tensor: tensor,
        reduce=lambda tensor, reduction: tensor,
    )
    usual = {
        **{"accelerator": one_process, "current_gradient_accumulation_steps": 1},
        "args": SimpleNamespace(delta=None, steps_per_generation=1, use_bias_correction_kl=False),
        "model": SimpleNamespace(training=True),
        "_metrics": {"train": collections.defaultdict(list)},
        "_get_per_token_logps_and_entropies": lambda *args, **options: outputs,
        **{"aux_loss_enabled": False, "top_entropy_quantile": 1, "use_adaptive_entropy": False},
        **{"off_policy_mask_threshold": None, "importance_sampling_level": "token"},
        **{"loss_type": "dapo", "epsilon_low": 0.2, "epsilon_high": 0.2, "beta": 0},
        **{"use_vllm": True, "vllm_importance_sampling_correction": True},
        "vllm_importance_sampling_mode": "token_truncate",
        "vllm_importance_sampling_clip_min": None,
        "vllm_importance_sampling_clip_max": 2,
        "_entropy_bonus_enabled": "entropy_coef" in settings,
        "max_completion_length": reference.TURNS * reference.TURN_TOKENS,
    }
    loss = trainer_class._compute_loss(SimpleNamespace(**usual | settings), None, inputs)
    loss.backward()
    return loss.item()


MASK = {"vllm_importance_sampling_mode": "token_mask", "vllm_importance_sampling_clip_min": 0.5}
GSPO = {"importance_sampling_level": "sequence", "epsilon_low": 3e-4, "epsilon_high": 4e-4}


@pytest.mark.parametrize("updates", [1, UPDATES])
@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ({}, {}),
        ({"average": "episodes"}, {"loss_type": "grpo"}),
        (METHODS["dapo"], {"epsilon_high": 0.28}),
        (METHODS["cispo"], {"loss_type": "cispo", "epsilon_high": 5}),
        (METHODS["cispo-tight"], {"loss_type": "cispo", "epsilon_high": 1.1}),
        (METHODS["masked"], MASK),
        (METHODS["dr_grpo-all"], {"loss_type": "dr_grpo", "beta": 0.2, "entropy_coef": 0.5}),
        (
            {"algorithm": "gspo", "importance": "off"},
            {**GSPO, "loss_type": "grpo", "use_vllm": False},
        ),
    ],
    ids=str,
)
def test_against_trls_grpo_trainer(tool, subjects, method, settings, updates):
    trl = pytest.importorskip("trl")
    subject, learner = subjects("lora qwen2")
    loss = trl_loss(trl.GRPOTrainer, learner, method, updates, **settings)
    ours, path = method_cases.gradient(tool, subject, method, updates)
    assert ours["loss"] == pytest.approx(loss, rel=1e-4, abs=1e-6)
    check_gradient(path, learner.gradient())


def test_against_trls_rloo_trainer(tool, subjects):
    """It sums over an episode's tokens, so in a first update it differs by a constant factor."""
    trl = pytest.importorskip("trl")
    subject, learner = subjects("lora qwen2")
    method = {"algorithm": "rloo", "importance": "off"}
    trl_loss(trl.RLOOTrainer, learner, method, 1)
    ours, path = method_cases.gradient(tool, subject, method, 1)
    episodes = sum(not e["failed"] for group in GROUPS for e in group["episodes"])
    check_gradient(path, learner.gradient(), ours["trained_tokens"] / episodes)


@pytest.mark.parametrize("limit", [5, 10, 15, 20])
def test_the_overlong_penalty_is_trls(tool, subjects, limit):
    rewards = pytest.importorskip("trl.rewards")
    groups = GROUPS[1:2]
    answers = [[0] * sum(episode["mask"]) for episode in groups[0]["episodes"]]
    theirs = rewards.get_soft_overlong_punishment(limit, limit * 0.4)(answers)
    method, limits = {"algorithm": "dapo", "overlong_share": 0.4}, {"rollout.max_tokens": limit}
    ours, _ = method_cases.gradient(tool, subjects("lora qwen2")[0], method, 1, groups, limits)
    assert ours["overlong_penalty"] == pytest.approx(-sum(theirs) / len(theirs))
