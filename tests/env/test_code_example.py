"""examples/code, run whole with a model that always gives the same program."""

import json
from pathlib import Path

from code_harness import need_sandbox
from support.runs import json_lines
from support.scripted_model import write_scripted_model

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "code"


def test_the_example_scores_a_program(headrace, tmp_path):
    need_sandbox()
    program = "```python\ndef count_vowels(text): return sum(map(text.count, 'aeiou'))\n```"
    model = write_scripted_model(tmp_path / "model", {".": [program]})
    overrides = [f"model={model}", f"run={tmp_path}/run", "env.max_turns=1", "eval.episodes=8"]
    overrides += ["rollout.quant=f32", "--base", "--json", "--threads=1"]
    result = json.loads(headrace("eval", EXAMPLE / "code.yaml", *overrides).stdout)
    assert (result["episodes"], result["success_rate"]) == (8, 1 / 8)


def test_no_held_out_problem_is_trained_on():
    train, test = (json_lines((EXAMPLE / f"{n}.jsonl").read_text()) for n in ("train", "test"))
    assert not {row["prompt"] for row in train} & {row["prompt"] for row in test}
    assert all(len(row["tests"]) >= 3 for row in train + test)
