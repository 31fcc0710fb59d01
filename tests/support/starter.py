"""The main job as a new user does it, with a tiny model in place of the starter's."""

import json

from support import tiny_models
from support.runs import TEMPLATE, edit_json

ALONE = dict.fromkeys(["HEADRACE_BINARY", "HEADRACE_PYTHON", "PYTHONPATH"])


def write_model(folder):
    model = tiny_models.write_model(folder)
    edit_json(model / "tokenizer_config.json", chat_template=TEMPLATE)
    return model


def do_the_main_job(headrace, folder):
    """`headrace` runs a binary. The reward is switched to Python, as the config says to do."""
    headrace("init", folder)
    model = write_model(folder / "model")
    config = folder / "starter.yaml"
    config.write_text(config.read_text().replace("\n# env:", "\nenv:"))
    # Random weights never earn the starter's reward, and without a reward nothing trains.
    with (folder / "reward.py").open("a") as file:
        file.write("\n\ndef score(reply, right):\n    return sum(map(ord, reply))\n")
    keys = f"model={model}", "learn.steps=1", "rollout.max_tokens=2", "eval.episodes=2"
    keys += "learn.batch=1", "rollout.max_length=128"
    headrace("train", "starter.yaml", *keys, cwd=folder)
    result = json.loads(headrace("eval", "starter.yaml", *keys, "--json", cwd=folder).stdout)
    assert result["step"] == 1 and result["reward_mean"] > 1
    headrace("export", "runs/starter", "--to", "adapter", cwd=folder)
    assert (folder / "adapter/adapter_model.safetensors").exists()
