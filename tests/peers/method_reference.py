"""The policy losses, written from their formulas in PyTorch. Each episode runs alone.

Run as a program, it records its answers to tests/task/method_cases.py:

    PYTHONPATH=tests build/peers/bin/python -m peers.method_reference
"""

import itertools
import json
import statistics
import tempfile
from pathlib import Path
from types import SimpleNamespace

import torch
from peers import model_reference
from safetensors.torch import load_file

from task import method_cases

USUAL = {
    **{"advantage": "normalized", "ratio": "token", "clip": "objective", "average": "tokens"},
    **{"clip_low": 0.2, "clip_high": 0.2, "importance": "truncate", "importance_max": 2},
    **{"kl_coef": 0, "entropy_coef": 0, "overlong_penalty": 0, "overlong_share": 0.2},
    **{"gamma": 1, "lambda": 0.95, "value_coef": 0.1, "value_clip": 0.2},
}
DIFFERENCES = {
    "grpo": {},
    "dr_grpo": {"advantage": "centered", "average": "max_length"},
    "dapo": {"clip_high": 0.28, "overlong_penalty": 1},
    "gspo": {"ratio": "episode", "clip_low": 3e-4, "clip_high": 4e-4, "average": "episodes"},
    "rloo": {"advantage": "leave_one_out"},
    "cispo": {"clip": "weight", "clip_high": 4},
    "ppo": {"advantage": "gae"},
}
TURNS, TURN_TOKENS, LENGTH = method_cases.LIMITS.values()


def resolve(method):
    lowest = {"importance_min": 0.5 if method.get("importance") == "mask" else 0}
    return USUAL | lowest | DIFFERENCES[method.get("algorithm", "grpo")] | method


class Learner:
    """A model with a value head, which takes on the weights of each update in turn."""

    def __init__(self, subject):
        self.files = subject.weights
        self.model = model_reference.load(subject.model, subject.adapter)
        self.frozen = model_reference.load(subject.model)
        self.head = torch.nn.Linear(self.model.config.hidden_size, 1)
        named = [*self.model.named_parameters(), *self.head.named_parameters("value_head")]
        self.parameters = {n.replace(".default.", "."): p for n, p in named if p.requires_grad}

    def move_to(self, update):
        tensors = load_file(self.files[update])
        for name, parameter in self.parameters.items():
            parameter.data.copy_(tensors[name].view_as(parameter))
            parameter.grad = None

    def run(self, episode, model=None):
        """For each sampled token: its log-probability, and the entropy and value before it."""
        ids, sampled = torch.tensor(episode.tokens), torch.tensor(episode.mask[1:]).bool()
        out = (model or self.model)(input_ids=ids[None], use_cache=False, output_hidden_states=True)
        choice = torch.distributions.Categorical(logits=out.logits[0, :-1] / episode.temperature)
        return SimpleNamespace(
            logprob=choice.log_prob(ids[1:])[sampled],
            entropy=choice.entropy()[sampled],
            value=self.head(out.hidden_states[-1][0, :-1])[sampled, 0],
        )

    def gradient(self):
        return {
            name: p.grad.flatten() if name.startswith("value_head.") else p.grad
            for name, p in self.parameters.items()
            if p.grad is not None
        }


def overlong(mask, share):
    prompt = mask.index(1)
    turns = [len(list(run)) for sampled, run in itertools.groupby(mask) if sampled]
    uses = [(len(mask) - prompt, LENGTH - prompt), *((turn, TURN_TOKENS) for turn in turns)]
    depth = max((used - (1 - share) * limit) / (share * limit) for used, limit in uses)
    return min(max(depth, 0), 1)


def group_advantage(kind, rewards, index):
    if kind == "leave_one_out":
        return rewards[index] - statistics.mean(rewards[:index] + rewards[index + 1 :])
    centered = rewards[index] - statistics.mean(rewards)
    return centered / (statistics.stdev(rewards) + 1e-6) if kind == "normalized" else centered


def gae(values, reward, gamma, decay):
    """By the definition: a discounted sum of the later temporal differences."""
    differences = torch.cat([gamma * values[1:], torch.tensor([reward])]) - values
    discounts = (gamma * decay) ** torch.arange(len(values))
    tails = [differences[start:] for start in range(len(values))]
    return torch.stack([tail @ discounts[: len(tail)] for tail in tails])


@torch.no_grad()
def prepare(learner, m, groups):
    """The episodes that train, with all that the first update fixes."""
    learner.move_to(0)
    episodes = []
    for group in groups:
        played = [SimpleNamespace(**e) for e in group["episodes"] if not e["failed"]]
        for e in played:
            e.temperature = group["temperature"]
            e.penalty = m["overlong_penalty"] * overlong(e.mask, m["overlong_share"])
        rewards = [e.reward - e.penalty for e in played]
        for index, e in enumerate(played):
            e.old, e.reference = learner.run(e), learner.run(e, learner.frozen).logprob
            e.recorded = torch.tensor(e.logprobs)[torch.tensor(e.mask).bool()]
            e.advantage = (
                gae(e.old.value, rewards[index], m["gamma"], m["lambda"])
                if m["advantage"] == "gae"
                else torch.tensor(group_advantage(m["advantage"], rewards, index))
            )
        episodes += played
    return episodes


def token_terms(m, e, now):
    """Each token's loss without the entropy bonus, and its figures."""
    raw = torch.exp(e.old.logprob - e.recorded)
    bounded = raw.clamp(m["importance_min"], m["importance_max"])
    weights = {"truncate": bounded, "mask": raw * (raw == bounded), "off": torch.ones_like(raw)}
    weight, log_ratio = weights[m["importance"]], now.logprob - e.old.logprob
    if m["ratio"] == "episode":
        log_ratio = log_ratio.mean().detach() + now.logprob - now.logprob.detach()
    ratio, low, high = log_ratio.exp(), 1 - m["clip_low"], 1 + m["clip_high"]
    if m["clip"] == "weight":
        loss = -weight * ratio.clamp(max=high).detach() * e.advantage * now.logprob
        clipped = ratio > high
    else:
        free, held = ratio * e.advantage, ratio.clamp(low, high) * e.advantage
        loss, clipped = -weight * torch.minimum(free, held), held < free
    figures = {
        "importance_weight": weight,
        "capped_share": (raw != bounded) & (m["importance"] != "off"),
        "clip_share": clipped,
        "logprob_gap": raw.log().abs(),
        "entropy": now.entropy,
    }
    if m["kl_coef"]:
        gap = e.reference - now.logprob
        figures["kl"] = gap.exp() - gap - 1
        loss = loss + m["kl_coef"] * figures["kl"]
    if m["advantage"] == "gae":
        goal = e.old.value + e.advantage
        near = e.old.value + (now.value - e.old.value).clamp(-m["value_clip"], m["value_clip"])
        error = torch.maximum((now.value - goal) ** 2, (near - goal) ** 2) / 2
        figures |= {"value": now.value, "value_loss": error}
        loss = loss + m["value_coef"] * error
    return loss, figures


def step(learner, method, updates, groups=method_cases.GROUPS):
    """The figures and the gradient of the last of `updates`."""
    m = resolve(method)
    episodes = prepare(learner, m, groups)
    learner.move_to(updates - 1)
    losses, each = zip(*(token_terms(m, e, learner.run(e)) for e in episodes), strict=True)
    means = {key: torch.cat([e[key] for e in each]).float().mean() for key in each[0]}
    averages = {
        "tokens": torch.cat(losses).mean(),
        "episodes": torch.stack([loss.mean() for loss in losses]).mean(),
        "max_length": torch.cat(losses).sum() / len(episodes) / min(LENGTH, TURNS * TURN_TOKENS),
    }
    means["loss"] = averages[m["average"]] - m["entropy_coef"] * means["entropy"]
    means["loss"].backward()
    figures = {key: float(f"{mean.item():.6g}") for key, mean in means.items()}
    if m["overlong_penalty"]:
        figures["overlong_penalty"] = round(statistics.mean(e.penalty for e in episodes), 6)
    return figures, learner.gradient()


def record():
    with open(method_cases.RECORDED, "w") as out:
        for name in method_cases.SUBJECTS:
            with tempfile.TemporaryDirectory() as home:
                learner = Learner(method_cases.write_subject(Path(home), name))
                for key, method in method_cases.METHODS.items():
                    figures, tensors = step(learner, method, method_cases.UPDATES)
                    flat = {n: tensor.flatten().tolist() for n, tensor in tensors.items()}
                    row = {"figures": figures, "gradient": method_cases.fingerprints(flat)}
                    print(json.dumps({"case": f"{key} {name}", **row}), file=out)


if __name__ == "__main__":
    record()
