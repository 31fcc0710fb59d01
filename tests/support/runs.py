"""Whole runs of a tiny model against toy_env.py. Tests get one from the fixture `toy`.

run = toy({"learn.steps": 3}, env={"turns": 1}, rows=[{"prompt": "x"}])
run.train("seed=2")
"""

import collections
import contextlib
import json
import subprocess
import sys
import time
from pathlib import Path

from support import tiny_models

FATES = ("trained", "stale", "no_signal", "failed", "waiting")
# Short, as its tokens are most of the work. A turn opens with the last letter of what it answers.
TEMPLATE = (
    "{% for m in messages %}{{ m.content }}"
    "{% if m.role == 'assistant' %}<|im_end|>{% endif %}{% endfor %}"
)
DEFAULTS = {
    "model": "model",
    "run": "run",
    "rollout.group_size": 4,
    "rollout.max_tokens": 3,
    "rollout.max_length": 64,
    "learn.steps": 4,
    "learn.batch": 2,
    "learn.lr": 0.01,
    "learn.lora_rank": 4,
    "learn.bucket": 128,
}
# With these, the model learns the reward "toy".
LESSON = {
    "rollout.group_size": 16,
    "rollout.max_tokens": 1,
    "learn.steps": 40,
    "learn.patience": 6,
    "learn.max_staleness": 0,
    "eval.episodes": 20,
}


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def wait_until(condition, process):
    deadline = time.monotonic() + 60
    while not condition():
        assert process.poll() is None, "the run ended too soon"
        assert time.monotonic() < deadline, "the run does not get there"
        time.sleep(0.002)


class Run:
    """A model, a config and perhaps data in `home`, and the commands that use them."""

    def __init__(self, headrace, home, settings=None, *, env=None, rows=None, **model):
        self.headrace, self.home = headrace, home
        self.config, self.folder = home / "toy.yaml", home / "run"
        self.model = tiny_models.write_model(home / "model", **model)
        edit_json(self.model / "tokenizer_config.json", chat_template=TEMPLATE)
        options = {"reward": "noise", "log": str(home / "requests.jsonl"), **(env or {})}
        program = Path(__file__).with_name("toy_env.py")
        command = [sys.executable, "-IS", str(program), json.dumps(options)]
        keys = DEFAULTS | {"env.command": command} | (settings or {})
        if rows:
            keys["data"] = self.write_rows("rows.jsonl", rows)
        tree = collections.defaultdict(dict)
        for key, value in keys.items():
            section, _, name = key.rpartition(".")
            if value is not None:
                (tree[section] if section else tree)[name] = value
        self.config.write_text(json.dumps(tree, indent=1))

    def write_rows(self, name, rows):
        (self.home / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return name

    @contextlib.contextmanager
    def edit_weights(self):
        tensors = tiny_models.read_safetensors(self.model / "model.safetensors")
        yield tensors
        tiny_models.write_safetensors(self.model / "model.safetensors", tensors)

    def train(self, *args, **options):
        """Returns the log."""
        return self.headrace("train", self.config, "--threads=2", *args, **options).stderr

    @contextlib.contextmanager
    def training(self, *args, **options):
        """A `train` in the background, which is killed if it outlasts the block."""
        command = [*self.headrace.args, "train", self.config, "--threads=2", *args]
        with open(self.home / "train.log", "w") as log:
            process = subprocess.Popen(command, **{"stderr": log, **options})
        with process:
            try:
                yield process
            finally:
                process.kill()

    def log(self):
        return (self.home / "train.log").read_text()

    def evaluate(self, *args):
        return json.loads(self.headrace("eval", self.config, "--json", "--threads=1", *args).stdout)

    def export(self, name, *flags, **options):
        """To `name` in `home`."""
        return self.headrace("export", self.folder, "--to", self.home / name, *flags, **options)

    def status(self):
        status = json.loads(self.headrace("status", self.folder, "--json").stdout)
        assert status["episodes"]["produced"] == sum(status["episodes"][fate] for fate in FATES)
        return status

    def episodes(self):
        return json_lines(self.headrace("episodes", self.folder).stdout)

    def metrics(self):
        return json_lines((self.folder / "metrics.jsonl").read_text())

    def steps_done(self):
        path = self.folder / "metrics.jsonl"
        return path.read_bytes().count(b"\n") if path.exists() else 0

    def requests(self):
        """What the environment was sent since the last call, as a list for each episode."""
        path, episodes = self.home / "requests.jsonl", collections.defaultdict(list)
        for request in json_lines(path.read_text()):
            episodes[request["id"]].append(request)
        path.unlink()
        return [episodes[id_] for id_ in sorted(episodes)]

    def checkpoints(self):
        return sorted(int(path.name[5:]) for path in self.folder.glob("checkpoints/step-*[0-9]"))

    def checkpoint(self, step=None):
        return self.folder / f"checkpoints/step-{step or self.checkpoints()[-1]:06}"

    def weights(self, step=None):
        return (self.checkpoint(step) / "weights.safetensors").read_bytes()

    def check_records(self, steps, batch=2):
        """Every step trained `batch` groups, and the three records of the run agree."""
        status, episodes = self.status(), self.episodes()
        assert status["step"] == steps
        assert [line["step"] for line in self.metrics()] == list(range(1, steps + 1))
        assert len({e["id"] for e in episodes}) == len(episodes) == status["episodes"]["produced"]
        for fate in FATES:
            assert sum(e["fate"] == fate for e in episodes) == status["episodes"][fate]
        assert all((e["fate"] == "trained") == (e["step"] is not None) for e in episodes)
        trained = {(e["step"], e["group"]) for e in episodes if e["step"]}
        counts = collections.Counter(step for step, _ in trained)
        assert counts == dict.fromkeys(range(1, steps + 1), batch)
        return episodes


def sampled(episode, array):
    return [value for value, mask in zip(episode[array], episode["mask"], strict=True) if mask]
