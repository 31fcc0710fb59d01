"""Without privilege, and with bad options. These need nothing of the kernel."""

import re

import pytest
from conftest import run
from mlcc.kernel_cases import SENDER, unprivileged
from support import mpi_runs

WAY_OUT = re.compile("sudo|install libbpf-dev")


def test_a_program_goes_on_after_one_warning(headrace):
    done = run(*unprivileged(), *headrace.args, "mlcc", "run", "--", *SENDER)
    (warning,) = done.stderr.splitlines()
    assert "plain TCP" in warning and WAY_OUT.search(warning)
    assert len(done.stdout.split()) == 2 and "mlcc" not in done.stdout


@pytest.mark.parametrize("words", [("run", "--require", "echo", "ran"), ["status"], ["lab"]])
def test_the_rest_says_what_is_missing(headrace, words):
    done = run(*unprivileged(), *headrace.args, "mlcc", *words, status=1)
    assert WAY_OUT.search(done.stderr) and not done.stdout


@pytest.mark.parametrize("wrapped", [False, True])
def test_ranks_train_on_after_one_warning(headrace, build, toy, wrapped):
    mpi_runs.need_mpi(build)
    training = mpi_runs.supervised(toy, "sft", {"learn.mlcc": not wrapped})
    wrapper = [*headrace.args, "mlcc", "run", "--"] * wrapped
    learner = mpi_runs.learner(training, 2)[2:]
    log = mpi_runs.mpirun("-n", 2, *unprivileged(), *wrapper, *learner)
    assert log.count("plain TCP") == 1 and training.status()["state"] == "finished"


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("run", "COMMAND is missing"),
        ("run --", "COMMAND is missing"),
        ("run --base=bbr true", "'bbr', but must be reno or cubic"),
        ("run --size=12 true", "'12', but must be a size"),
        ("run --size=0 true", "'0', but must be a size"),
        ("run --gap=0 true", "--gap is '0'"),
        ("run --user=no-such-user true", "there is no such user"),
        ("status now", "unexpected argument 'now'"),
        ("lab --algorithms=reno,vegas", "has 'vegas'"),
        ("lab --algorithms=", "has ''"),
        ("lab --period=300,", "--period is '300,'"),
        ("lab --period=300,300,300", "no more of them than --jobs"),
        ("lab --duty=45", "--duty is '45'"),
    ],
)
def test_bad_options(headrace, words, complaint):
    assert complaint in headrace("mlcc", *words.split(), status=2).stderr
