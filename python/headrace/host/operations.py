"""What the host can ask of a worker. Each returns plain data, or an awaitable of it."""

import inspect
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any

from headrace.host.outline import Class
from headrace.host.remote import Address, Exchange, address_of
from headrace.host.seeding import Seeded, SeededSteps
from headrace.host.task import Task
from headrace.host.values import cut, observation_of, score_of, scores_of, text_of

Notify = Callable[[str], None]


def _then(value: Any, finish: Callable[[Any], Any]) -> Any:
    async def later() -> Any:
        return finish(await value)

    return later() if inspect.isawaitable(value) else finish(value)


class TrainerState:
    """Stands for transformers' class. What has no counterpart stays as before the first step."""

    _START = {
        "epoch": 0.0,
        "max_steps": 1,  # not 0, since progress is found by dividing by it
        "num_train_epochs": 1,
        "num_input_tokens_seen": 0,
        "log_history": (),
    }
    is_local_process_zero = is_world_process_zero = True

    def __init__(self, step: int, steps: int, notify: Notify) -> None:
        self._notify, self.global_step = notify, step
        if steps:
            self.max_steps = steps

    def __getattr__(self, name: str) -> Any:
        if name not in self._START:
            raise AttributeError(f"trainer_state has no `{name}` in Headrace")
        self._notify(
            f"a reward reads trainer_state.{name}, which stays at {self._START[name]}; only "
            "global_step follows the run, and max_steps if learn.steps is set"
        )
        return self._START[name]


class Operations:
    def __init__(self, task: Task, exchange: Exchange, notify: Notify) -> None:
        self._task, self._exchange, self._notify = task, exchange, notify
        # As in TRL, an instance is made once and reset many times.
        self._spare: dict[str | None, list[Any]] = defaultdict(list)

    def _instance(self, episode: int) -> Any:
        return self._exchange.lent[episode][0]

    def describe(self, key: str | None) -> Class:
        self._spare[key].append(self._task.construct(key))
        return self._task.describe(self._spare[key][-1])

    def reset(self, episode: int, key: str | None, seed: int, row: dict[str, Any]) -> Any:
        instance = self._spare[key].pop() if self._spare[key] else self._task.construct(key)
        self._exchange.lent[episode] = [instance]
        seeded = Seeded(seed)
        with seeded:
            value = instance.reset(**row)
        return _then(
            SeededSteps(value, seeded) if inspect.isawaitable(value) else value,
            lambda done: (observation_of(done), address_of(instance, episode, 0)),
        )

    def release(self, episode: int, key: str | None, reusable: bool) -> None:
        lent = self._exchange.lent.pop(episode, None)
        if lent and reusable:
            self._spare[key].append(lent[0])

    def release_all(self) -> None:
        self._exchange.lent.clear()
        self._spare.clear()

    def _result(self, value: Any) -> str:
        return cut(text_of(value), self._task.settings.max_output)

    def tool(self, name: str, arguments: dict[str, Any]) -> Any:
        return _then(self._task.tools[name](**arguments), self._result)

    def method(self, episode: int, name: str, arguments: dict[str, Any]) -> Any:
        return _then(getattr(self._instance(episode), name)(**arguments), self._result)

    def get_reward(self, episode: int) -> Any:
        return _then(self._instance(episode).get_reward(), score_of)

    def reward(
        self, index: int, lists: dict[str, list[Any]], addresses: list[Address], step: int
    ) -> Any:
        metrics: dict[str, float | None] = {}
        offered: dict[str, Any] = lists | {
            "trainer_state": TrainerState(step, self._task.settings.steps, self._notify),
            "log_metric": lambda name, value: metrics.update({str(name): score_of(value)}),
            "log_extra": lambda column, values: None,
        }
        if addresses:
            offered["environments"] = [self._exchange.find(each) for each in addresses]
        count = len(lists["completions"])
        keywords = self._task.outline.rewards[index].keywords
        values = self._task.rewards[index](**keywords.select(offered))
        return _then(values, lambda done: (scores_of(done, count), metrics))

    def use(self, episode: int, request: bytes) -> Any:
        """Does for a reward what it did to a `Remote`. An exception is the reward's to handle."""
        exchange = self._exchange

        async def later(pending: Awaitable[Any]) -> bytes:
            try:
                return exchange.pack_value(episode, await pending)
            except Exception as error:
                return exchange.pack_error(error)

        try:
            value = exchange.perform(episode, request)
        except Exception as error:
            return exchange.pack_error(error)
        return later(value) if inspect.iscoroutine(value) else exchange.pack_value(episode, value)
