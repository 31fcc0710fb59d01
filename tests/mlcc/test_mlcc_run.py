"""`mlcc run` and `mlcc status`, on the real kernel."""

import os
import pty
import pwd
import signal
import sys
from pathlib import Path

import pytest
from conftest import run
from mlcc.kernel_cases import SENDER, eventually, started
from support import mpi_runs
from support.runs import wait_until

from mlcc import kernel_cases as kernel

COUNTS_SIGNALS = """
import signal
wanted = {signal.SIGINT, signal.SIGTERM, signal.SIGUSR1}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
first = signal.sigwaitinfo(wanted).si_signo
raise SystemExit(99 if signal.sigtimedwait(wanted, 0.3) else first)
"""


@pytest.fixture
def mlcc(headrace):
    kernel.need_mlcc(headrace)
    default = (kernel.SETTINGS / "tcp_congestion_control").read_text()
    yield lambda *words, **options: headrace("mlcc", "run", "--require", *words, **options)
    assert (kernel.SETTINGS / "tcp_congestion_control").read_text() == default


def algorithm_and_cgroup(process):
    algorithm = process.stdout.readline().split()[0]
    children = kernel.children_of(process.pid)
    cgroup = next(kernel.cgroup_of(pid) for name, pid in children.items() if "janitor" not in name)
    assert kernel.is_registered(algorithm) and cgroup.name.startswith("headrace-mlcc-")
    return algorithm, cgroup


@pytest.mark.parametrize("base", ["reno", "cubic"])
def test_it_learns_a_job_over_its_sockets_and_leaves_nothing(headrace, mlcc, base):
    with started(headrace, "run", f"--base={base}", "--", *SENDER, 4_000_000, 0.2) as process:
        algorithm, cgroup = algorithm_and_cgroup(process)

        def has_learned():
            (job,) = kernel.jobs_of(headrace, process.pid)
            return job["size"] == pytest.approx(4e6, rel=0.01) and job["period_ms"] > 190 and job

        wait_until(has_learned, process)
        (job,) = kernel.jobs_of(headrace, process.pid)
        assert job["algorithm"] == algorithm and algorithm.startswith(f"mlcc_{base}_")
        assert (job["sockets"], job["refused_sockets"]) == (6, 0)
        assert "sender.py" in job["name"] and algorithm in headrace("mlcc", "status").stdout
    assert process.returncode == -signal.SIGTERM
    assert not kernel.is_registered(algorithm) and not cgroup.exists()


def test_a_steady_stream_is_not_periodic_and_given_figures_hold(headrace, mlcc):
    given = "--size=3MB", "--gap=50", "--name=two\nlines"
    with (
        started(headrace, "run", "--gap=60000", *SENDER, 100_000, 0.01) as stream,
        started(headrace, "run", *given, *SENDER, 1_000_000, 0.2) as told,
    ):
        names = {algorithm_and_cgroup(process)[0] for process in (stream, told)}
        assert len(names) == 2 and not any("mlcc" in name for name in run(*SENDER).stdout.split())
        wait_until(lambda: kernel.jobs_of(headrace, told.pid)[0]["iterations"] > 2, told)
        (first,), (second,) = (kernel.jobs_of(headrace, one.pid) for one in (stream, told))
        assert first["bytes"] > 0 and not first["periodic"] and first["progress"] is None
        assert (second["size"], second["gap_ms"]) == (3e6, 50) and second["progress"] < 0.7
        assert "two?lines" in headrace("mlcc", "status").stdout


def test_the_innermost_job_has_the_sockets(headrace, mlcc):
    ends = mlcc("--base=cubic", *headrace.args, "mlcc", "run", *SENDER).stdout.split()
    assert ends[0] == ends[1] and ends[0].startswith("mlcc_reno_")


def test_status_input_and_arguments_are_the_programs(mlcc):
    script = 'cat; echo "$@"; exit 7'
    done = mlcc("--", "sh", "-c", script, "sh", "--help", "--", "a  b", stdin="in\n", status=7)
    assert (done.stdout, done.stderr) == ("in\n--help -- a  b\n", "")
    mlcc("sh", "-c", "kill -USR2 $$", status=-signal.SIGUSR2)
    assert "cannot run no-such-program" in mlcc("no-such-program", status=127).stderr
    mlcc("/", status=126)
    masks = "grep", "-E", "SigBlk|SigIgn", "/proc/self/status"
    assert mlcc(*masks).stdout == run(*masks).stdout


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1])
def test_a_signal_arrives_once(headrace, mlcc, send, number):
    with started(headrace, "run", sys.executable, "-ISc", COUNTS_SIGNALS) as process:
        process.stdout.readline()
        send(process.pid, number)
        assert process.wait(20) == number


@pytest.mark.filterwarnings("ignore:.*fork")
def test_ctrl_c_at_a_terminal_arrives_once(headrace, mlcc):
    program = f"input()\n{COUNTS_SIGNALS}"
    pid, terminal = pty.fork()
    if pid == 0:
        os.execv(*headrace.args, ["headrace", "mlcc", "run", sys.executable, "-ISc", program])
    with open(terminal, "r+b", buffering=0) as screen:
        screen.write(b"typed\n")
        while b"ready" not in screen.readline():
            pass
        screen.write(b"\x03")
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == signal.SIGINT


def test_it_stops_with_its_program_and_a_kill_ends_the_whole_group(headrace, mlcc):
    with started(headrace, "run", "sh", "-c", "sleep 60 & echo ready; wait") as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTSTP)
        eventually(lambda: "(stopped)" in Path(f"/proc/{process.pid}/status").read_text())
        process.send_signal(signal.SIGCONT)
        os.killpg(process.pid, signal.SIGKILL)
        assert process.communicate(timeout=20) == ("", "")


def test_it_drops_to_a_user(mlcc):
    if os.geteuid() != 0:
        pytest.skip("needs root")
    nobody = pwd.getpwnam("nobody")
    script = (
        'id -u; id -G; echo "$USER"; grep -c mlcc /proc/self/cgroup; grep CapEff /proc/$$/status'
    )
    seen = mlcc("--user=nobody", "sh", "-c", script, cwd="/").stdout.split()
    assert seen == [str(nobody.pw_uid), str(nobody.pw_gid), "nobody", "1", "CapEff:", "0" * 16]


def test_what_the_program_leaves_running_lives_on_outside(mlcc):
    pid = int(mlcc("sh", "-c", "sleep 30 >/dev/null 2>&1 & echo $!").stdout)
    try:
        assert kernel.cgroup_of(pid) == kernel.cgroup_of(os.getpid())
    finally:
        os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("janitor_too", [False, True])
def test_a_killed_job_is_cleaned_up(headrace, mlcc, janitor_too):
    with started(headrace, "run", *SENDER, 1000, 0.1) as process:
        algorithm, cgroup = algorithm_and_cgroup(process)
        if janitor_too:
            os.kill(kernel.children_of(process.pid)["mlcc-janitor"], signal.SIGKILL)
        process.kill()
        assert process.communicate(timeout=20) == ("", "")  # so the program has ended too

    def is_clean():
        if janitor_too:
            mlcc("true")
        return not kernel.is_registered(algorithm) and not cgroup.exists()

    eventually(is_clean)


def test_it_wraps_each_rank(headrace, build, mlcc):
    mpi_runs.need_mpi(build)
    lines = run(*mpi_runs.MPIRUN, "-n", 2, *headrace.args, "mlcc", "run", "--", *SENDER).stdout
    assert len(set(lines.split())) == 2 and all("mlcc_reno" in name for name in lines.split())


def test_a_config_key_turns_it_on_for_each_rank(headrace, build, toy, mlcc):
    mpi_runs.need_mpi(build)
    training = mpi_runs.supervised(toy, "sft", {"learn.steps": 10**6, "learn.mlcc": True})
    with mpi_runs.learning(training, 2) as mpirun:
        wait_until(lambda: training.steps_done() > 0, mpirun)
        ranks = [mpi_runs.process_of(mpirun, rank) for rank in range(2)]
        jobs = [kernel.jobs_of(headrace, rank)[0] for rank in ranks]
        cgroups = [kernel.cgroup_of(rank) for rank in ranks]
        assert all(job["sockets"] > 0 and Path(job["name"]) == training.folder for job in jobs)
    assert "plain TCP" not in training.log()
    eventually(lambda: not any(kernel.is_registered(job["algorithm"]) for job in jobs))
    eventually(lambda: not any(cgroup.exists() for cgroup in cgroups))
