"""`pip install` into fresh virtual environments. It needs PyPI, and costs a whole build."""

import os
import shutil
import sys
import tarfile

from conftest import ROOT, run
from support import tiny_models
from support.runs import TEMPLATE, edit_json

ALONE = dict.fromkeys(["HEADRACE_BINARY", "HEADRACE_PYTHON", "PYTHONPATH"])
JOB = """
import headrace
headrace.train(
    "model",
    data=[{"prompt": "a"}],
    reward=lambda completion_ids, **_: [ids[0] for ids in completion_ids],
    rollout={"max_tokens": 2},
    learn={"steps": 1},
)
print("headrace", headrace.__version__)
"""


def environment(folder):
    run(sys.executable, "-m", "venv", folder)
    return folder / "bin"


def test_an_sdist_installs_the_binary_and_the_package(tmp_path):
    tools = environment(tmp_path / "builder")
    before = run("git", "status", "--porcelain", cwd=ROOT).stdout
    run(tools / "pip", "install", "build", timeout=600)
    run(tools / "python", "-m", "build", "--sdist", "-o", tmp_path / "dist", ROOT, timeout=600)
    assert run("git", "status", "--porcelain", cwd=ROOT).stdout == before
    [sdist] = (tmp_path / "dist").iterdir()
    with tarfile.open(sdist) as archive:
        assert not [name for name in archive.getnames() if name.split("/")[1] in ("build", "runs")]

    programs = environment(tmp_path / "my venv")
    run(programs / "pip", "install", f"{sdist}[jax]", timeout=1200)
    assert ".debug_info" not in run("readelf", "--sections", programs / "headrace").stdout
    assert list(tmp_path.glob("my venv/lib/*/site-packages/headrace/py.typed"))

    model = tiny_models.write_model(tmp_path / "model")
    edit_json(model / "tokenizer_config.json", chat_template=TEMPLATE)
    version = run(programs / "python", "-c", JOB, cwd=tmp_path, env=ALONE).stdout
    assert sdist.name == version.strip().replace(" ", "-") + ".tar.gz"
    config = tmp_path / "runs/python/config.yaml"
    run(programs / "headrace", "eval", config, env=ALONE)
    keys = "learn.backend=jax", "learn.steps=2"
    assert (
        "finished at step 2" in run(programs / "headrace", "train", config, *keys, env=ALONE).stderr
    )


def test_missing_libraries_are_named_with_their_apt_line(tmp_path):
    wrapper = tmp_path / "pkg-config"
    real = shutil.which("pkg-config")
    wrapper.write_text(f'#!/bin/sh\ncase "$*" in *jansson*|*libuv*) exit 1;; esac\n{real} "$@"\n')
    wrapper.chmod(0o755)
    pip = environment(tmp_path / "venv") / "pip"
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    said = run(pip, "install", ROOT, env=path, status=1, timeout=600).stderr
    assert "apt-get install libjansson-dev libuv1-dev\n" in said
