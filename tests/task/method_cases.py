"""The policy losses that Headrace and PyTorch are both asked for.

tests/peers/method_reference.py records PyTorch's answers in data/, and test_methods_peer.py beside
it asks live. An update's weights are given rather than learned, and lie far enough from those of
the first for every clip to act on some tokens and not on others.
"""

import json
from pathlib import Path
from typing import NamedTuple

from support import tiny_models as tiny

from lm import model_cases as cases

RECORDED = Path(__file__).parent / "data" / "methods.jsonl"
GROUPS = cases.step_groups()
GROUPS[1]["episodes"][2]["reward"] = 0.75  # at the mean, rounding would give its advantage a sign
SMALL = cases.small_bucket(GROUPS)
# Some episodes come near the limit on a turn, and some near that on the whole.
LIMITS = {"env.max_turns": 3, "rollout.max_tokens": 18, "rollout.max_length": SMALL + 2}
ALGORITHMS = ("grpo", "dr_grpo", "dapo", "gspo", "rloo", "cispo", "ppo")
# Keys of `learn`.
METHODS = {
    **{name: {"algorithm": name} for name in ALGORITHMS},
    "cispo-tight": {"algorithm": "cispo", "clip_high": 0.1},
    "kl": {"kl_coef": 0.3},
    "entropy": {"entropy_coef": 2.0},
    "masked": {"importance": "mask"},
    "masked-wide": {"importance": "mask", "importance_min": 0.01, "importance_max": 9},
    "bounded": {"importance_min": 0.3, "importance_max": 1.5},
    "unweighted": {"importance": "off", "clip_low": 0.05, "clip_high": 0.4},
    "dapo-long": {"algorithm": "dapo", "overlong_share": 0.6, "overlong_penalty": 3},
    "gspo-all": {"algorithm": "gspo", "clip_low": 0.03, "kl_coef": 0.2, "entropy_coef": 0.5},
    "dr_grpo-all": {"algorithm": "dr_grpo", "kl_coef": 0.2, "entropy_coef": 0.5},
    "ppo-all": {
        **{"algorithm": "ppo", "gamma": 0.9, "lambda": 0.7, "value_coef": 2, "value_clip": 0.05},
        **{"kl_coef": 0.1, "entropy_coef": 0.5, "overlong_penalty": 0.5},
    },
    "mixed": {"algorithm": "gspo", "advantage": "gae", "average": "max_length"},
}
SUBJECTS = ("llama-biases", "lora qwen2")
UPDATES = 3


class Subject(NamedTuple):
    home: Path
    model: Path
    adapter: Path | None
    weights: list[Path]  # of each update, with a value head


def write_subject(home: Path, name: str) -> Subject:
    if name.startswith("lora "):
        model, adapter = cases.write_adapted(home, name.removeprefix("lora "))
        tensors = tiny.read_safetensors(adapter / "adapter_model.safetensors")
    else:
        model, adapter = cases.write_model(home, name), None
        tensors = tiny.read_safetensors(model / "model.safetensors")
    config = json.loads((model / "config.json").read_text())
    hidden = config.get("hidden_size") or config["n_embd"]
    tensors["value_head.weight"] = tiny.random_tensor("value", (hidden,), 0.2)
    tensors["value_head.bias"] = tiny.Tensor((1,), [0.3])
    files = [home / f"update-{update}.safetensors" for update in range(UPDATES)]
    for file in files:
        tensors = {key: nudged(tensor, f"{file.name} {key}") for key, tensor in tensors.items()}
        tiny.write_safetensors(file, tensors)
    return Subject(home, model, adapter, files)


def nudged(tensor, seed):
    noise = tiny.random_tensor(seed, tensor.shape, 0.006).values
    return tensor._replace(values=[a + b for a, b in zip(tensor.values, noise, strict=True)])


def gradient(tool, subject, method, updates, groups=GROUPS, limits=LIMITS, **plan):
    """The figures of the last of `updates`, and the file of its gradient."""
    keys = limits | {f"learn.{key}": value for key, value in method.items()}
    return cases.policy_gradient(
        tool,
        subject.home,
        subject.model,
        subject.adapter,
        groups,
        settings=[f"{key}={value}" for key, value in keys.items()],
        weights=[str(file) for file in subject.weights[:updates]],
        reference=str(subject.model),
        **plan,
    )


def fingerprints(tensors: dict[str, list[float]]) -> list[list[float]]:
    """Of all the policy's tensors together, and of the value head's if there is one."""
    parts = [], []
    for name, values in sorted(tensors.items()):
        parts[name.startswith("value_head.")].extend(values)
    return [cases.fingerprint(part[:: len(part) // 2000 + 1]) for part in parts if part]
