"""`env.python` against TRL's reward functions and transformers' schemas."""

import json
import random
import runpy
import sys
import textwrap

import pytest
from env.python_harness import PythonEnv
from transformers.utils import get_json_schema

SCALARS = ["int", "float", "str", "bool", "Any", "list", "dict", "List", "Tuple", "Thing"]
SCALARS += ["Literal['a', 'b']", "Literal[1, 'a', None]", "Annotated[int, 'x']"]
SHAPES = ["list[{}]", "dict[str, {}]", "tuple[{}, {}]", "Optional[{}]", "Union[{}, {}]"]
SHAPES += ["{} | {} | None"]
NOTES = ["A value.", "Two\n            lines: of text", '(Really) one (choices: ["a ", 2])', '"é"']
NOTES += ["With a gap\n\n            in it", "Spread  \n            over two  "]


def hint(rng, depth=2):
    if not depth or rng.random() < 0.4:
        return rng.choice(SCALARS)
    return rng.choice(SHAPES).format(hint(rng, depth - 1), hint(rng, depth - 1))


def tool(rng, number):
    names = ["a", "name", "c_1"][: rng.randint(0, 3)]
    needed = rng.randint(0, len(names))
    parameters = [f"{n}: {hint(rng)}{' = None' * (i >= needed)}" for i, n in enumerate(names)]
    doc = rng.choice(["Does it.", "\n    Does it,\n    twice.\n\n    Truly."])
    if names:
        doc += "\n\n    Args:" + "".join(f"\n        {n}: {rng.choice(NOTES)}" for n in names)
    doc += rng.choice(["", "\n\n    Returns:\n        It,\n        whole."])
    doc += rng.choice(["", "\n    Raises:\n        KeyError: never."])
    result = rng.choice(["", " -> None", f" -> {hint(rng)}"])
    opening = f"{rng.choice(['', 'async '])}def f{number}({', '.join(parameters)}){result}:"
    return f"{opening}\n    '''{doc}\n    '''\n"


def test_schemas_equal_those_of_transformers(tmp_path):
    rng, count = random.Random(1), 400
    code = "from typing import *\nclass Thing: pass\ndef reward(**_): pass\n"
    code += "".join(tool(rng, number) for number in range(count))
    code += "class Box:\n    def reset(self): pass\n"
    code += textwrap.indent(tool(rng, count).replace("(", "(self, ", 1), "    ")
    code += f"tools = [{', '.join(f'f{number}' for number in range(count))}]\n"
    section = {"rewards": "reward", "tools": "tools", "environment": "Box"}
    with PythonEnv(tmp_path, code, section) as env:
        env.begin()
    module = runpy.run_path(tmp_path / "task.py")
    tools = [*module["tools"], getattr(module["Box"](), f"f{count}")]
    for ours, function in zip(env.prompts[0]["tools"], tools, strict=True):
        # As text, since a template shows the order of the keys.
        assert json.dumps(ours) == json.dumps(get_json_schema(function))


def test_trls_own_rewards_train_unchanged(toy):
    rewards = ["trl.rewards:think_format_reward", "task.py:repeats", "task.py:overlong"]
    section = {"rewards": rewards, "weights": [1, 2, 0.5]}
    settings = {"env.command": None, "env.python": section, "rollout.max_tokens": 40}
    run = toy(settings | {"learn.steps": 1}, rows=[{"prompt": [{"role": "user", "content": "a"}]}])
    (run.home / "task.py").write_text(
        "from trl.rewards import *\n"
        "repeats = get_repetition_penalty_reward(ngram_size=1)\n"
        "overlong = get_soft_overlong_punishment(50, 45)\n"
    )
    run.train(env={"HEADRACE_PYTHON": sys.executable})
    module = runpy.run_path(run.home / "task.py")
    functions = [module[name] for name in ("think_format_reward", "repeats", "overlong")]
    for episode in run.check_records(1):
        given = {
            "completions": [episode["messages"][1:]],
            "completion_ids": [episode["tokens"][episode["mask"].index(1) :]],
        }
        parts = zip(section["weights"], functions, strict=True)
        assert episode["reward"] == pytest.approx(sum(w * f(**given)[0] for w, f in parts))


def test_arrays_and_tensors_are_rewards_and_numpy_is_seeded(tmp_path):
    code = """
        import numpy, torch
        class Dice:
            def reset(self, **_):
                self.rolls, self.weights = numpy.random.rand(2), torch.ones(2)
                return str(self.rolls)
            def get_reward(self):
                return numpy.bool_(True)
        rewards = [
            lambda completions: numpy.array([1, 2], numpy.float32),
            lambda completions: torch.tensor([[10.0], [20.0]], requires_grad=True),
            lambda completions: [numpy.int64(100), torch.tensor(200)],
            lambda environments: [e.weights.sum() * 500 * e.rolls.size for e in environments],
        ]
    """
    with PythonEnv(tmp_path, code, {"rewards": "rewards", "environment": "Dice"}) as env:
        assert [reply["reward"] for reply in env.score("a", "b")] == [2112, 2223]
        assert env.prompts[0]["messages"] == env.prompts[1]["messages"]


def test_a_model_that_ran_at_import_runs_on_one_thread_in_a_worker(tmp_path):
    code = """
        import torch
        torch.set_num_threads(2)
        weights = torch.ones(1000, 1000) * 2
        def reward(completions):
            return [(weights * 2).mean() * torch.get_num_threads()]
    """
    with PythonEnv(tmp_path, code, "reward") as env:
        assert env.score("a")[0].get("reward") == 4
