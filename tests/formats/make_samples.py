#!/usr/bin/env python3
"""Makes an archive with a sample of every format, and of what this Headrace reads in each.

    cd tests/formats
    ../../build/venv/bin/python make_samples.py ../../build/headrace samples-2.tar.xz

Add one whenever a format changes, and leave the earlier ones as they are: see docs/formats.md.
"""

import functools
import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from conftest import run as run_program
from formats.samples import Samples, output_of
from support import row_runs, tiny_models
from support.learners import READY, roles
from support.redis_server import RedisServer
from support.runs import TEMPLATE, edit_json, wait_until

MODEL = {"hidden_size": 32, "intermediate_size": 21, "num_hidden_layers": 1}
MODEL |= {"num_attention_heads": 2, "num_key_value_heads": 1}
LEARN = {"learn.batch": 2, "learn.lr": 0.01, "learn.checkpoint_every": 2, "learn.steps": 2}
AGENT = LEARN | {
    "model": "model",
    "data": "tasks.jsonl",
    "template_args": {"flavour": "sample"},
    "env.command": ["python3", "-IS", "sample_env.py"],
    "env.max_turns": 2,
    "rollout": {"group_size": 3, "max_tokens": 3, "max_length": 64},
    "learn.lora_rank": 2,
    "learn.max_staleness": 0,
    "fleet.lease": 1,
}
MIX = {"env.mix": {"a": {"weight": 2}, "b": {"weight": 1}}, "eval": {"every": 2, "episodes": 2}}
DPO = LEARN | {"task": "dpo", "model": "model", "adapter": "adapter", "data": "pairs.jsonl"}
DPO |= {"learn.quant": "f32", "rollout.max_length": 64}
GO = {
    "task": "go",
    "go": {"size": 4, "komi": 1.5},
    "network": {"blocks": 1, "channels": 16},
    "rollout": {"visits": 4, "quick_visits": 2, "concurrency": 2},
    "learn": {"steps": 2, "batch": 8, "updates": 1, "window_fill": 30, "optimizer": "sgd"},
    "gate.every": 2,
    "eval.every": 0,
}
TEXT = '{"text": "A weir, é<|im_end|>"}\n{"text": "the mill\'s wheel"}\n'
# Each is a command and its input. Those that compute take f32, on which instruction sets agree.
READINGS = [
    *((["status", run, "--json"], "") for run in ("agent", "dpo", "go")),
    *((["episodes", run], "") for run in ("agent", "dpo", "go")),
    (["eval", "dpo.yaml", "eval.data=pairs.jsonl", "--json"], ""),
    (["score", "model", "--quant=f32", "--adapter=adapter"], TEXT),
    (["score", "bf16.tiles"], TEXT),
    (["tokenize", "q4.tiles"], TEXT + '{"messages": [{"role": "user", "content": "Hi"}]}'),
    (["go", "eval", "go", "match/game-0001.sgf", "--json"], ""),
    (["go", "eval", "network", "match/game-0002.sgf", "--json"], ""),
    (["go", "positions", "positions.pb", "--json"], ""),
    (["go", "match", "network", "go", "--games=2", "--visits=2", "--sgf=match", "--json"], ""),
]
# These quantise their inputs, each instruction set in its own way.
ROUGH_READINGS = [(["score", f"{quant}.tiles"], TEXT) for quant in ("q8", "q4")]


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_inputs(home, redis_url):
    model = tiny_models.write_model(home / "model", config=MODEL, dtype="bf16")
    edit_json(model / "tokenizer_config.json", chat_template=TEMPLATE)
    shutil.copy(Path(__file__).with_name("sample_env.py"), home)
    write_lines(home / "tasks.jsonl", [{"prompt": f"task {i}"} for i in range(20)])
    write_lines(home / "pairs.jsonl", row_runs.rows_for("dpo"))
    fleet = AGENT | {"store": redis_url, "fleet.name": "sample", "fleet.spool": "spool"}
    for name, keys in {"agent": AGENT | MIX, "dpo": DPO, "go": GO, "fleet": fleet}.items():
        (home / f"{name}.yaml").write_text(json.dumps(keys | {"run": name}, indent=1))


def make_finished(samples):
    headrace = samples.headrace
    samples.run("agent").train()
    headrace("audit", "agent.yaml", "--seconds=0.2", "--save")
    headrace("export", "agent", "--to=adapter")
    samples.run("dpo").train()
    samples.run("go").train()
    headrace("export", "go", "--to=network")
    headrace("go", "positions", "go", "-o", "positions.pb")
    headrace("go", "match", "network", "go", "--games=2", "--visits=2", "--sgf=match")
    for quant in ("bf16", "q8", "q4"):
        headrace("convert", "model", f"--quant={quant}", "-o", f"{quant}.tiles")


def kill_a_learner(samples):
    """Only then does a run folder hold SQLite's log and published weights."""
    run = samples.run("agent")
    with roles(run) as start:
        learner = start("learner", "learn.steps=4").says(READY)
        wait_until(lambda: (run.folder / "timeline.jsonl").read_text().count("\n") > 1, learner)


def cut_an_actor_off(samples, redis):
    run, hold = samples.run("fleet"), samples.home / "hold"
    run.train()
    hold.touch()
    with roles(run) as start:
        learner = start("learner", "learn.steps=4").says(READY)
        actor = start("actor", "learn.steps=4", "--json")
        wait_until((samples.home / "held").exists, actor)
        learner.kill()
        learner.wait()
        redis.command("SAVE")
        readings = [
            read(samples, words) for words in (["status", "fleet", "--json"], ["episodes", "fleet"])
        ]
        redis.kill()
        hold.unlink()
        actor.says('"spooled"')
    shutil.copy(redis.folder / "dump.rdb", samples.home)
    return readings


def read(samples, words, stdin="", tolerance=1e-3):
    output = output_of(samples.headrace(*words, stdin=stdin))
    return {"words": words, "stdin": stdin, "output": output, "tolerance": tolerance}


def later_losses(samples, scratch):
    """They depend on all of a checkpoint: weights, moments, and the place in the data."""
    copy = shutil.copytree(samples.home / "dpo", scratch / "dpo")
    samples.run("dpo").train("learn.steps=6", f"run={copy}")
    return [json.loads(line)["loss"] for line in (copy / "metrics.jsonl").open()]


def keep(member):
    """What matters only while a run is going stays out, as does who made the files."""
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if member.name.endswith(("-turns", "-shm", ".log", ".partial", "held")) else member


def main(binary, archive):
    if Path(archive).exists():
        sys.exit(f"{archive} exists, and samples never change; give the next number")
    with tempfile.TemporaryDirectory() as name, RedisServer(Path(name, "redis")) as redis:
        scratch = Path(name).resolve()
        samples = Samples(functools.partial(run_program, Path(binary).resolve()), scratch / "home")
        write_inputs(samples.home, redis.url)
        make_finished(samples)
        expected = {"home": str(samples.home), "redis": redis.url}
        expected["dpo_losses"] = later_losses(samples, scratch)
        expected["fleet_readings"] = cut_an_actor_off(samples, redis)
        kill_a_learner(samples)
        expected["readings"] = [read(samples, *reading) for reading in READINGS]
        expected["readings"] += [read(samples, *reading, 0.1) for reading in ROUGH_READINGS]
        (samples.home / "expected.json").write_text(json.dumps(expected))
        with tarfile.open(archive, "w:xz") as packed:
            packed.add(samples.home, ".", filter=keep)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
