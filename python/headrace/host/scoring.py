"""Holds the episodes of a group until all have ended, and then scores them together."""

import asyncio
import math
from dataclasses import dataclass, field
from typing import Any

from headrace.host.faults import Refusal
from headrace.host.link import CallFailed
from headrace.host.outline import GIVEN, Class, Outline
from headrace.host.remote import Address
from headrace.host.runner import Instance, Runner

# The rest of a group may have gone to a process that replaced this one.
LONGEST_WAIT_FOR_MEMBERS = 10.0


@dataclass
class Rollout:
    """An episode as rewards see it."""

    row: dict[str, Any]
    step: int  # of the weights that began it
    prompt: Any = None
    completion: Any = None
    completion_ids: list[int] = field(default_factory=list)
    kind: Class | None = None
    instance: Instance | None = None
    address: Address | None = None
    scores: dict[str, float | None] = field(default_factory=dict)
    metrics: dict[str, float | None] = field(default_factory=dict)
    failure: str | None = None


class Scorer:
    def __init__(
        self, runner: Runner, outline: Outline, success: str | float | bool, columns: set[str]
    ) -> None:
        self._columns = columns  # which episodes add to
        self._runner, self._rewards, self._success = runner, outline.rewards, success
        self._weights = {reward.name: reward.weight for reward in outline.rewards}
        self._own_names = {
            each.name: f"{each.name}.get_reward" if each.name in self._weights else each.name
            for each in outline.classes.values()
            if each.has_reward
        }
        self._weights |= dict.fromkeys(self._own_names.values(), 1.0)
        if not self._weights:
            raise Refusal("nothing gives a reward: name `rewards`, or a class with get_reward()")
        if isinstance(success, str) and success not in self._weights:
            names = ", ".join(self._weights)
            raise Refusal(f"`success` is {success}, but the rewards are named {names}")

    @property
    def needs_groups(self) -> bool:
        return bool(self._rewards)

    async def score(self, rollouts: list[Rollout]) -> None:
        for each in rollouts:
            if each.instance and each.instance.link.lost:
                each.failure = (
                    f"the environment's process was lost: a call {each.instance.link.lost}"
                )
        if rollouts := [each for each in rollouts if not each.failure]:
            indices = range(len(self._rewards))
            await asyncio.gather(*(self._apply(index, rollouts) for index in indices))
            # Last, as in TRL: it may take down what the functions look at.
            await asyncio.gather(*map(self._ask_instance, rollouts))

    async def _apply(self, index: int, rollouts: list[Rollout]) -> None:
        reward = self._rewards[index]
        columns = self._columns - {"prompt", "completion", *GIVEN}
        lists = {key: [each.row.get(key) for each in rollouts] for key in sorted(columns)} | {
            "prompts": [each.prompt for each in rollouts],
            "completions": [each.completion for each in rollouts],
            "completion_ids": [each.completion_ids for each in rollouts],
        }
        addresses = [each.address for each in rollouts if each.address]
        try:
            scores, metrics = await self._runner.call(
                reward.is_async, "reward", index, lists, addresses, rollouts[0].step
            )
        except CallFailed as failure:
            reason = self._runner.explain(f"the reward {reward.name}", failure)
            for each in rollouts:
                each.failure = reason
            return
        for each, score in zip(rollouts, scores, strict=True):
            each.scores[reward.name] = score
            each.metrics |= metrics

    async def _ask_instance(self, rollout: Rollout) -> None:
        kind = rollout.kind
        if kind and kind.has_reward and rollout.instance and not rollout.failure:
            try:
                score = await rollout.instance.call("get_reward")
                rollout.scores[self._own_names[kind.name]] = score
            except CallFailed as failure:
                rollout.failure = self._runner.explain(f"{kind.name}.get_reward", failure)

    def verdict(self, rollout: Rollout) -> dict[str, Any]:
        """The members of a scored episode's last reply."""
        if rollout.failure:
            return {"error": rollout.failure}
        # In a fixed order, as the sum's rounding depends on it.
        scores = {
            name: score for name in self._weights if (score := rollout.scores.get(name)) is not None
        }
        if not scores:
            return {"error": "every reward returned None"}
        for name, score in scores.items():
            if not math.isfinite(score):
                return {"error": f"the reward {name} returned {score}; None skips a completion"}
        total = sum(self._weights[name] * score for name, score in scores.items())
        metrics = {
            name: value
            for name, value in rollout.metrics.items()
            if value is not None and math.isfinite(value) and name not in self._weights
        }
        success = self._succeeded(scores, total)
        return {"reward": total, "rewards": scores | metrics, "success": success}

    def _succeeded(self, scores: dict[str, float], total: float) -> bool | None:
        if self._success is False:
            return None
        if self._success is True:
            own = [name for name in self._own_names.values() if name in scores]
            return scores[(own or list(scores))[0]] >= 1
        if isinstance(self._success, str):
            return scores[self._success] >= 1 if self._success in scores else None
        return total >= self._success or math.isclose(total, self._success)


class Group:
    def __init__(self, scorer: Scorer, size: int, patience: float) -> None:
        self._scorer, self._missing, self._patience = scorer, size, patience
        self._playing: set[int] = set()
        self._ended: dict[int, Rollout] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._scoring: asyncio.Task[None] | None = None
        self._scored = asyncio.Event()

    @property
    def is_open(self) -> bool:
        return self._missing > 0

    def join(self, episode: int) -> None:
        self._playing.add(episode)
        self._missing -= 1
        if self._timer:
            self._timer.cancel()
        if self.is_open:
            wait = min(self._patience, LONGEST_WAIT_FOR_MEMBERS)
            self._timer = asyncio.get_running_loop().call_later(wait, self._give_up)

    def _give_up(self) -> None:
        self._missing = 0
        self._score_if_ended()

    def _score_if_ended(self) -> None:
        if self._ended and not (self._playing or self.is_open or self._scoring):
            rollouts = [self._ended[episode] for episode in sorted(self._ended)]
            self._scoring = asyncio.create_task(self._scorer.score(rollouts))
            self._scoring.add_done_callback(lambda _: self._scored.set())

    async def finish(self, episode: int, rollout: Rollout) -> None:
        """Returns when the rollout has been scored."""
        self._playing.remove(episode)
        self._ended[episode] = rollout
        self._score_if_ended()
        await self._scored.wait()
        assert self._scoring
        self._scoring.result()

    async def leave(self, episode: int) -> None:
        """Returns when no reward can be looking at the episode's instance."""
        self._playing.discard(episode)
        if self._ended.pop(episode, None) and self._scoring:
            await self._scored.wait()
        self._score_if_ended()
