"""What a run shows and leaves behind, in the shapes that scripts rely on."""

import fcntl
import json
import os
import pty
import re
import signal
import struct
import termios
import threading

import pytest
from support.runs import FATES, json_lines, sampled, wait_until


def test_status_episodes_and_metrics(toy, headrace):
    run = toy({"learn.max_staleness": 0, "rollout.quant": "f32"})
    done = headrace("train", run.config, "--json")
    episodes, status = run.check_records(4), run.status()
    assert json.loads(done.stdout) | {"workers": status["workers"]} == status
    assert [(w["role"], w["left"]) for w in status["workers"]] == [
        ("learner", True),
        ("actor", True),
    ]
    assert status["state"] == "finished"
    assert set(status["episodes"]) == {"produced", *FATES}
    learner = status["learner"]
    assert 0 < learner["busy_s"] <= learner["wall_s"]
    assert learner["utilization"] == pytest.approx(learner["busy_s"] / learner["wall_s"])
    assert "finished at step 4" in headrace("status", run.folder).stdout

    for episode in episodes:
        assert {"id", "group", "messages", "reward", "fate", "step"} <= set(episode)
        assert len({len(episode[key]) for key in ("tokens", "mask", "logprobs", "versions")}) == 1
        assert [m["role"] for m in episode["messages"]] == [
            "user",
            "assistant",
            "tool",
            "assistant",
        ]
    for line in run.metrics():
        batch = [episode for episode in episodes if episode["step"] == line["step"]]
        assert isinstance(line["loss"], float)
        assert line["batch_reward"] == pytest.approx(sum(e["reward"] for e in batch) / 8)
        assert line["trained_tokens"] == sum(sum(episode["mask"]) for episode in batch)

    untrained = [episode for episode in episodes if episode["step"] == 1]
    rows = "".join(json.dumps({"tokens": episode["tokens"]}) + "\n" for episode in untrained)
    scores = json_lines(headrace("score", run.model, stdin=rows).stdout)
    for episode, score in zip(untrained, scores, strict=True):
        expected = sampled({**episode, "logprobs": [0, *score["logprobs"]]}, "logprobs")
        assert sampled(episode, "logprobs") == pytest.approx(expected, abs=1e-4)


def test_the_saved_config_is_resolved_and_repeats_the_run(toy, headrace, tmp_path):
    run = toy({"learn.max_staleness": 0}, rows=[{"prompt": "x"}, {"prompt": "y"}])
    run.train("learn.lr=0.02")
    saved = run.folder / "config.yaml"
    for words in ("lr: 0.02", "optimizer: adamw", str(run.model), str(run.home / "rows.jsonl")):
        assert words in saved.read_text()
    headrace("train", saved, "run=again", cwd=tmp_path)
    assert (tmp_path / "again/checkpoints/step-000004/weights.safetensors").read_bytes() == (
        run.weights()
    )


def test_the_run_folder_is_named_after_the_config(toy):
    run = toy({"run": None, "learn.steps": 1})
    run.train()
    assert (run.home / "runs/toy/metrics.jsonl").exists()


def test_only_the_newest_checkpoints_are_kept(toy):
    run = toy({"learn.steps": 7, "learn.checkpoint_every": 2, "learn.keep_checkpoints": 3})
    run.train()
    assert run.checkpoints() == [4, 6, 7]
    assert len(list((run.folder / "checkpoints").iterdir())) == 3
    assert not list(run.folder.glob("weights-*"))


def test_piped_progress_is_a_plain_line_a_step(toy, headrace):
    run = toy()
    done = headrace("train", run.config)
    assert done.stdout == ""
    assert not re.search("[\x1b\r]", done.stderr)
    assert "8 episodes a step" in done.stderr
    assert "of memory planned" in done.stderr
    assert re.findall(r"^step (\d)/4 .* tokens/s", done.stderr, re.M) == list("1234")


def test_the_utilisation_shown_weighs_steps_by_their_time(toy):
    """The first step never waits, so a mean of ratios would start at 100% and sink slowly."""
    run = toy({"learn.steps": 2, "learn.max_staleness": 0}, env={"turns": 1, "delay": 0.3})
    shown = int(re.findall(r"utilisation (\d+)%", run.train())[-1])
    assert shown < 100 * run.status()["learner"]["utilization"] + 20


def test_a_terminal_gets_a_live_line_and_ctrl_c(toy):
    run = toy({"learn.steps": 100000, "learn.lr": 0, "learn.checkpoint_every": 100000})
    keyboard, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
    screen = bytearray()

    def read_screen():
        try:
            while data := os.read(keyboard, 4096):
                screen.extend(data)
        except OSError:  # how a terminal says that its last user has gone
            pass

    reader = threading.Thread(target=read_screen, daemon=True)
    with run.training(
        stdin=terminal,
        stderr=terminal,
        env={**os.environ, "TERM": "xterm"},
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as process:
        os.close(terminal)
        reader.start()
        # A line that is drawn over, rather than one that is kept.
        live = re.compile(rb"\x1b\[K(step [1-9][^\r\n]*)\r\x1b\[K")
        wait_until(lambda: live.search(bytes(screen)), process)
        os.write(keyboard, b"\x03")
        assert process.wait(60) == 0
    reader.join(60)
    os.close(keyboard)
    whole_fields = (
        r"step \d+/100000  reward \d\.\d\d  utilisation \d+%  \d+ tokens/s  \w+ left"
        r"(  success \d+%)?(  \d+ episodes)?"
    )
    for line in live.findall(bytes(screen).replace(b"^C", b"")):  # the terminal's own echo
        assert len(line) < 80
        assert re.fullmatch(whole_fields, line.decode())
    assert b"failed" not in screen
    assert screen.endswith(b"the same command carries on\r\n")
    assert run.checkpoints() == [run.status()["step"]]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_with_a_checkpoint(toy, signal_number):
    run = toy({"learn.steps": 100000, "learn.lr": 0, "learn.checkpoint_every": 100000})
    with run.training() as process:
        wait_until(lambda: run.steps_done() >= 2, process)
        assert run.status()["state"] == "running"
        process.send_signal(signal_number)
        assert process.wait(60) == 0
    status = run.status()
    assert status["state"] == "stopped"
    assert run.checkpoints() == [status["step"]]
    assert f"checkpoint of step {status['step']}" in run.train(f"learn.steps={status['step'] + 1}")
    run.check_records(status["step"] + 1)


def test_a_signal_is_heard_while_the_environment_hangs(toy):
    run = toy(env={"fault": "hang"})
    with run.training() as process:
        log = run.home / "requests.jsonl"
        wait_until(lambda: log.exists() and '"step"' in log.read_text(), process)
        process.terminate()
        assert process.wait(30) == 0
    assert run.checkpoints() == [0]
    assert (
        run.evaluate(
            "env.command=null", "env.name=calculator", "eval.episodes=1", "rollout.max_length=600"
        )["step"]
        == 0
    )


@pytest.mark.parametrize("command", ["status", "episodes", "export --to=out"])
def test_a_folder_that_is_no_run_is_refused(headrace, tmp_path, command):
    done = headrace(*command.split(), tmp_path, cwd=tmp_path, status=2)
    assert "is not a run folder" in done.stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["train", "eval", "status", "episodes", "export"])
def test_help_has_an_example(headrace, command):
    assert f"Example:\n  headrace {command} " in headrace(command, "--help").stdout
