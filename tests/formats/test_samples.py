"""This release reads what each earlier one stored. If a test here fails, mend the code."""

import json

import pytest
from formats.samples import ARCHIVES, Samples, output_of
from support import tiny_models
from support.dashboard import showing
from support.learners import roles
from support.runs import json_lines

TROUBLE = ("is damaged", "aside", "starts from zero", "have changed", "dropped")


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def samples(request, headrace, tmp_path):
    return Samples(headrace, tmp_path / "samples").unpack(request.param)


def check_holds(found, stored, tolerance, where):
    """Objects may have gained members."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            check_holds(found[key], value, tolerance, f"{where} .{key}")
    elif isinstance(stored, list):
        assert len(found) == len(stored), where
        for index, value in enumerate(stored):
            check_holds(found[index], value, tolerance, f"{where} [{index}]")
    elif isinstance(stored, float):
        assert found == pytest.approx(stored, abs=tolerance), where
    else:
        assert found == stored, where


def check_readings(samples, readings):
    for reading in readings:
        done = samples.headrace(*reading["words"], stdin=reading["stdin"])
        assert reading["output"] and not any(word in done.stderr for word in TROUBLE), done.stderr
        where = " ".join(reading["words"])
        check_holds(output_of(done), reading["output"], reading["tolerance"], where)


def train_on(run, steps):
    """What had trained stays as it was."""
    before, lines = [e for e in run.episodes() if e["step"]], run.metrics()
    log = run.train(f"learn.steps={steps}")
    assert f"resuming from the checkpoint of step {len(lines)}" in log
    assert not any(word in log for word in TROUBLE), log
    assert run.status()["step"] == steps and run.metrics()[: len(lines)] == lines
    after = run.episodes()
    assert before and all(episode in after for episode in before)


def test_there_are_samples():
    assert ARCHIVES[0].name == "samples-1.tar.xz"


def test_commands_read_what_they_read_then(samples):
    check_readings(samples, samples.expected["readings"])


@pytest.mark.parametrize(
    ("run", "export", "file"),
    [("agent", "adapter", "adapter_model.safetensors"), ("go", "network", "network.safetensors")],
)
def test_a_checkpoint_exports_the_same_weights(samples, run, export, file):
    path = samples.home / export / file
    stored = tiny_models.read_safetensors(path)
    path.unlink()
    samples.headrace("export", run, f"--to={export}")
    assert tiny_models.read_safetensors(path) == stored


def test_the_dashboard_shows_a_stored_run(samples, build):
    run = samples.run("agent")
    timeline = json_lines((run.folder / "timeline.jsonl").read_text())
    with showing(build / "headrace", run.folder) as dashboard:
        for route, lines, name in (
            ("metrics", run.metrics(), "loss"),
            ("timeline", timeline, "ready"),
        ):
            stored = [line[name] for line in lines]
            assert dashboard.series(route)["curves"][name]["mean"] == pytest.approx(stored)
        assert [line["step"] for line in dashboard.get("evals")] == [0, 2]
        audit = json.loads((run.folder / "audit.json").read_text())
        check_holds(dashboard.get("advice")["audit"], audit, 0, "audit")
        assert len(dashboard.groups()) == len({episode["group"] for episode in run.episodes()})


def test_an_actor_takes_the_weights_of_a_killed_learner_and_the_run_resumes(samples):
    run = samples.run("agent")
    with roles(run) as start:
        actor = start("actor", "learn.steps=4", "--json").says('"weights"', "weights_refused")
        assert '"step":2' in actor.stop() and "weights_refused" not in actor.log()
    samples.end_lease()
    train_on(run, 4)
    run.check_records(4)
    assert run.status()["eval"]["last"]["step"] == 4


def test_a_supervised_run_goes_on_as_it_would_have(samples):
    run, losses = samples.run("dpo"), samples.expected["dpo_losses"]
    train_on(run, len(losses))
    assert [line["loss"] for line in run.metrics()] == pytest.approx(losses, abs=1e-3)


def test_a_go_run_resumes_with_its_window_and_its_gate(samples):
    run = samples.run("go")
    last = run.metrics()[-1]
    winner = int.from_bytes((run.folder / "gate.bin").read_bytes()[16:24], "little")
    train_on(run, last["step"] + 1)
    assert run.metrics()[-1]["window"] >= last["window"]
    assert run.metrics()[-1]["gate_step"] == winner


def test_a_run_on_redis_resumes_and_takes_the_spooled_groups(samples):
    spooled = [int(path.name.split("-")[0]) for path in samples.home.glob("spool/*/*.group")]
    run = samples.run("fleet")
    with samples.redis():
        check_readings(samples, samples.expected["fleet_readings"])
        with roles(run) as start:
            # Held, so that it plays none of them again.
            (samples.home / "hold").touch()
            actor = start("actor", "learn.steps=4", "--json").says('"delivered"')
            actor.says('"weights"', "weights_refused").kill()
            (samples.home / "hold").unlink()
        first = next(line for line in actor.log().splitlines() if '"delivered"' in line)
        assert json.loads(first)["group"] == min(spooled) and "weights_refused" not in actor.log()
        train_on(run, 4)
        run.check_records(4)
    assert not list(samples.home.glob("spool/*/*.group*"))
