"""headrace.train, as scripts and notebooks call it."""

import contextlib
import json
import os
import runpy
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import headrace as package
import pytest
from conftest import ROOT, run
from support import tiny_models
from support.runs import TEMPLATE, edit_json, wait_until
from support.scripted_model import write_scripted_model

ROWS = [{"prompt": f"Say {number}", "bonus": number} for number in range(4)]
SMALL = {
    "model": "model",
    "threads": 2,
    "rollout": {"group_size": 4, "max_tokens": 3, "max_length": 64},
    "learn": {"steps": 2, "batch": 1, "lora_rank": 2, "bucket": 128, "max_staleness": 0},
    "env": {"python": {"workers": 1}},
}
SFT = {"model": "model", "task": "sft", "data": [{"text": "abc"}], "threads": 1}
WITH_PACKAGE = {"PYTHONPATH": str(ROOT / "python")}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    folder = tmp_path / "it's é"
    model = tiny_models.write_model(folder / "model")
    edit_json(model / "tokenizer_config.json", chat_template=TEMPLATE)
    monkeypatch.chdir(folder)
    return folder


def first_id(completion_ids, **_):
    return [float(ids[0]) for ids in completion_ids]


@pytest.mark.slow
def test_closures_train_resume_and_are_evaluated_later(headrace, home, capsys):
    scale = 3
    rewards = [
        lambda completion_ids, **_: [float(scale * ids[0]) for ids in completion_ids],
        lambda bonus, **_: bonus,
    ]
    call = SMALL | {"data": ROWS, "reward": rewards, "reward_weights": [1, 0.5], "run": "out"}
    done = package.train(**call)
    assert "step 2/2" in capsys.readouterr().err
    assert (done.folder, done.status()["state"]) == (home / "out", "finished")
    for episode in done.episodes():
        first = episode["tokens"][episode["mask"].index(1)]
        assert episode["reward"] == 3 * first + 0.5 * int(episode["messages"][0]["content"][-1])

    package.train(**call | {"learn": SMALL["learn"] | {"steps": 3}})
    changes = [line for line in capsys.readouterr().err.splitlines() if "changed" in line]
    assert changes == ["changed learn.steps: 2 -> 3"]
    assert [line["step"] for line in done.metrics()] == [1, 2, 3]

    other = {"reward": lambda completion_ids, **_: [-ids[0] - 1 for ids in completion_ids]}
    package.train(**call | other | {"reward_weights": None}, fresh=True, quiet=True)
    assert capsys.readouterr().err == ""
    later = headrace("eval", home / "out/config.yaml", "--json", cwd="/")
    assert json.loads(later.stdout)["reward_mean"] < 0
    old = package.Run("out.old-1").evaluate(ROWS[1:3])
    assert (old["step"], old["episodes"]) == (3, 2) and old["reward_mean"] > 0
    assert (done.export("adapter") / "adapter_config.json").exists()


SCRIPT = f"""
import headrace, helper
open("starts", "a").write("x")

class Counter:
    def reset(self, **row):
        self.total = 0

    def add(self, amount: int) -> int:
        '''Adds.

        Args:
            amount: How much.
        '''
        self.total += amount
        return self.total

def reward(completion_ids, environments, **_):
    return [helper.BASE + ids[0] + each.total for ids, each in zip(completion_ids, environments)]

headrace.train(reward_funcs=reward, train_dataset={ROWS}, environment_factory=Counter, **{SMALL})
"""


@pytest.mark.slow
@pytest.mark.parametrize("how", ["script", "command", "import"])
def test_an_unguarded_script_runs_once(headrace, home, how):
    (home / "code").mkdir()
    (home / "code/helper.py").write_text("BASE = 1000")
    (home / "code/job.py").write_text(SCRIPT)
    beside = "import sys; sys.path.insert(0, 'code')\n"
    words = {"command": ["-c", beside + SCRIPT], "import": ["-c", beside + "import job"]}
    run(sys.executable, *words.get(how, ["code/job.py"]), env=WITH_PACKAGE)
    folder = home / "runs" / ("job" if how == "script" else "python")
    assert package.Run(folder).metrics()[0]["reward"] >= 1000
    if how == "script":
        later = headrace("eval", folder / "config.yaml", "--json", cwd="/")
        assert json.loads(later.stdout)["reward_mean"] >= 1000
        assert "changed" not in run(sys.executable, "code/job.py", env=WITH_PACKAGE).stderr
    assert (home / "starts").read_text() == ("xx" if how == "script" else "x")


@pytest.mark.slow
def test_a_file_that_is_named_for_its_reward_cannot_start_another_run(home):
    (home / "job.py").write_text(f"import headrace; headrace.train(**{SFT})")
    with pytest.raises(package.InputError, match="starts a run of its own"):
        package.train(**SMALL, data=ROWS, reward="job.py:reward")


def test_a_tool_is_called(home):
    call = '{"name": "double", "arguments": {"n": 21}}'
    write_scripted_model(home / "caller", {"?": [f"<tool_call>\n{call}\n</tool_call>"]})

    def double(n: int) -> str:
        """Doubles.

        Args:
            n: A number.
        """
        return f"{2 * n}!"

    def noted(completions, **_):
        Path("seen").write_text(json.dumps(completions))
        return [1.0] * len(completions)

    package.train(
        "caller",
        data=[{"prompt": [{"role": "user", "content": "Well?"}]}],
        tools=[double],
        reward=noted,
        rollout={"group_size": 2, "max_tokens": 4},
        learn={"patience": 1, "lora_rank": 2, "batch": 1, "max_staleness": 0},
        env={"max_turns": 2, "python": {"workers": 1}},
    )
    assert "42!" in Path("seen").read_text()


def test_keywords_add_to_a_config(home):
    (home / "conf").mkdir()
    (home / "conf/a.yaml").write_text(
        "task: sft\nmodel: ../model\nrun: there\nlearn: {steps: 9, lr: 0.25}\n"
    )
    text = "a: b #c \x85\u2028\x7f\0 😀 \\ \"'\n"
    done = package.train(
        config="conf/a.yaml",
        data={"text": ["ab", "cd"]},
        learn={"steps": 1},
        template_args={"text": text, "small": 1e-07, "word": "no"},
    )
    assert done.folder == home / "conf/there"
    assert [(line["step"], line["lr"]) for line in done.metrics()] == [(1, 0.25)]
    saved = run(os.environ["HEADRACE_BINARY"], "config", done.folder / "config.yaml", "--json")
    assert json.loads(saved.stdout)["template_args"] == {"text": text, "small": 1e-07, "word": "no"}
    assert done.evaluations() == [] and done.evaluate(base=True)["loss"] > 0


def holding_a_lock():
    lock = threading.Lock()
    return lambda **_: lock


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"model": None}, "model is missing"),
        ({"model": object()}, "`model` is a hub id or a path"),
        ({"learn": {"step": 3}}, "learn.steps"),
        ({"learn": {"lr": float("nan")}}, "learn.lr is nan"),
        ({"config": "none.yaml"}, "none.yaml"),
        ({"data": []}, "data has no rows"),
        ({"data": ["text"]}, "row 1 is of type str"),
        ({"eval_data": [{}, {"a": {1}}]}, "eval_data: row 2, column 'a': a value of type set"),
        ({"data": {"a": [1], "b": []}}, "equally long"),
        ({"data": "openai/gsm8k"}, "write hf:openai/gsm8k"),
        ({"train_dataset": ROWS}, "give only one"),
        ({"reward_weights": [1, 2]}, "2 reward_weights for 1 rewards"),
        ({"num_generations": 4}, "TRL's; give rollout=.*group_size"),
        ({"reward": 3}, "must be a function"),
        ({"reward": "org/reward-model"}, "FILE.py:NAME"),
        ({"reward": holding_a_lock()}, "reward cannot be sent .* as it uses `lock`"),
        ({"task": "sft"}, "takes no reward"),
    ],
)
def test_mistakes_are_named_and_make_no_run(arguments, message):
    call = {"model": "model", "data": ROWS, "reward": first_id, "run": "out"}
    with pytest.raises(package.InputError, match=message):
        package.train(**call | arguments)
    assert not Path("out").exists() and not list(Path().glob("*/*.partial"))


def test_a_failure_is_not_bad_input():
    Path("out").write_text("in the way")
    with pytest.raises(package.InputError, match="not a run folder"):
        package.Run("out").metrics()
    Path("out.inputs").write_text("in the way")
    with pytest.raises(package.RunError, match="cannot keep"):
        package.train(**SFT, run="out")


def processes_in(folder):
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with contextlib.suppress(OSError):
            if link.readlink() == folder and int(link.parent.name) != os.getpid():
                found.append(link.parent.name)
    return found


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_signals_leave_a_checkpoint_or_at_least_no_process(home, number):
    call = SFT | {"run": "out", "learn": {"steps": 10**8, "checkpoint_every": 10**8}}
    script = (
        "import headrace, signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        f"headrace.train(**{call}); open('went on', 'w')"
    )
    ours, theirs = os.openpty()  # so that the status line is drawn too
    with open(ours, "rb", buffering=0) as terminal:
        process = subprocess.Popen(
            [sys.executable, "-c", script],
            env=os.environ | WITH_PACKAGE | {"TERM": "xterm"},
            stderr=theirs,
            start_new_session=True,
        )
        os.close(theirs)
        try:
            shown = b""
            while b"\x1b[Kstep" not in shown:
                shown += terminal.read(4096)
            wait_until(package.Run("out").metrics, process)
            os.killpg(process.pid, number)  # as a terminal does
            with contextlib.suppress(OSError):
                terminal.readall()
            assert process.wait(60) == -number
        finally:
            process.kill()
    deadline = time.monotonic() + 30
    while processes_in(home):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert not Path("went on").exists()
    if number != signal.SIGKILL:
        status = package.Run("out").status()
        assert status["state"] == "stopped"
        assert Path(f"out/checkpoints/step-{status['step']:06}").exists()


def test_importing_needs_only_the_standard_library(headrace):
    script = (
        "import sys, headrace; assert 'subprocess' not in sys.modules;"
        "headrace.train; print('headrace', headrace.__version__)"
    )
    shown = run(sys.executable, "-Sc", script, env=WITH_PACKAGE).stdout
    assert shown == headrace("--version").stdout


@pytest.mark.slow
def test_the_example(monkeypatch, capsys):
    train = package.train

    def smaller(**arguments):
        varied = {"reward": [*arguments["reward"], first_id], "reward_weights": None}
        return train(**arguments | SMALL | varied | {"eval": {"episodes": 2}})

    monkeypatch.setattr(package, "train", smaller)
    runpy.run_path(str(ROOT / "examples/from_python.py"), run_name="__main__")
    assert "after" in capsys.readouterr().out
    assert Path("runs/brief-adapter/adapter_config.json").exists()


@pytest.mark.slow
def test_check_shows_episodes_and_makes_no_run(home, capsys):
    report = package.check(**SMALL, data=ROWS, reward=first_id, episodes=4)
    assert report["ok"] and "user: Say" in capsys.readouterr().out
    report = package.check(**SMALL, data=ROWS, reward=lambda bonus, **_: [1 / 0], episodes=4)
    assert not report["ok"] and "mistake: " in capsys.readouterr().out
    assert [path.name for path in home.iterdir()] == ["model"]
