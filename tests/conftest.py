"""Fixtures and markers that every Python test may use."""

import compileall
import functools
import itertools
import os
import shutil
import ssl
import subprocess
import sys
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support.runs", "api.agent_harness")

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("HEADRACE_BUILD") or ROOT / "build" / "test").resolve()
REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# The hub is down, or does not serve the model. Any other failure is ours, and fails the test.
HUB_EXCUSES = (
    "cannot reach the hub",
    "the connection to",
    "HTTP status 403",
    "HTTP status 429",
    "HTTP status 5",
    "no such model",
    "OFFLINE is set",
)


def pytest_addoption(parser):
    parser.addoption("--every", type=int, default=1, help="run only every Nth test")


def pytest_configure(config):
    # The binary and the package under test find each other, and no installed ones.
    os.environ["HEADRACE_BUILD"] = str(BUILD)
    os.environ["HEADRACE_BINARY"] = str(BUILD / "headrace")
    os.environ["HEADRACE_PYTHON"] = sys.executable
    # MPI's search for GPUs loads their drivers, which is slow, and which ASan may refuse.
    os.environ["HWLOC_COMPONENTS"] = "-opencl,-gl,-cuda,-nvml"
    # Each env.python would compile it anew where PYTHONDONTWRITEBYTECODE is set.
    compileall.compile_dir(ROOT / "python" / "headrace", quiet=2)
    config.addinivalue_line("markers", f"real_model: needs {REAL_MODEL}; not run under sanitizers")
    config.addinivalue_line("markers", "slow: takes many seconds; not run under sanitizers")
    config.addinivalue_line("markers", "heavy: scripts/test runs it only with --peers")


def pytest_collection_modifyitems(config, items):
    items[:] = items[:: config.getoption("--every")]
    for item in items:
        if "real_model" in item.fixturenames:
            item.add_marker("real_model")


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_model"):
        real_model_folder()


def run(program, *args, stdin=None, env=None, cwd=None, timeout=120, status=0):
    """Runs a program to its end and returns the CompletedProcess, with text output.

    `stdin` is text or bytes. `env` changes the environment: None as a value removes a variable.
    The exit status must be `status`, unless that is None.
    """
    merged = {**os.environ, **(env or {})}
    done = subprocess.run(
        [str(word) for word in (program, *args)],
        input=stdin.encode() if isinstance(stdin, str) else stdin or b"",
        env={name: str(value) for name, value in merged.items() if value is not None},
        cwd=cwd,
        timeout=timeout,
        capture_output=True,
    )
    done.stdout = done.stdout.decode()
    done.stderr = done.stderr.decode(errors="replace")
    assert status in (None, done.returncode), (
        f"{done.args} ended with {done.returncode}, not {status}:\n{done.stderr}"
    )
    return done


@functools.cache
def download_real_model():
    resolver = BUILD / "tests" / "hub_resolve"
    return run(resolver, REAL_MODEL, "everything", timeout=600, status=None)


def real_model_folder():
    done = download_real_model()
    if done.returncode in (1, 2) and any(excuse in done.stderr for excuse in HUB_EXCUSES):
        pytest.skip(f"the hub cannot serve {REAL_MODEL}: {done.stderr.splitlines()[-1]}")
    assert done.returncode == 0, done.stderr
    return Path(done.stdout.strip())


@pytest.fixture(scope="session")
def build():
    """The CMake build folder under test."""
    return BUILD


@pytest.fixture(scope="session")
def headrace(build):
    """`run` for the binary: headrace("score", model, stdin=text, status=2)."""
    return functools.partial(run, build / "headrace")


@pytest.fixture(scope="session")
def tool(build):
    """`run` for a program of tests/tools: tool("hub_resolve", model, "config")."""
    return lambda name, *args, **options: run(build / "tests" / name, *args, **options)


@pytest.fixture
def toy(headrace, tmp_path):
    """Makes a `support.runs.Run`, each in a folder of its own."""
    from support.runs import Run

    homes = (tmp_path / f"toy {number}" for number in itertools.count())
    return lambda *args, **options: Run(headrace, next(homes), *args, **options)


@pytest.fixture
def redis(tmp_path):
    """A running `support.redis_server.RedisServer`."""
    from support.redis_server import RedisServer

    with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A self-signed one for 127.0.0.1: its file, and a server's context that presents it."""
    if not shutil.which("openssl"):
        pytest.skip("openssl makes the certificate")
    pem = tmp_path_factory.mktemp("tls") / "server.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    run("openssl", *request.split(), "-keyout", pem, "-out", pem)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    return pem, context


@pytest.fixture(scope="session")
def real_model():
    """The folder of the real model. Using it marks a test as `real_model`."""
    return real_model_folder()
