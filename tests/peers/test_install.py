"""The .deb, and `pip install` into fresh virtual environments.

It needs PyPI, and costs two whole builds, or one with ccache.
"""

import functools
import os
import shutil
import sys
import tarfile
import tempfile

import pytest
from conftest import ROOT, run
from support.starter import ALONE, do_the_main_job, write_model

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
# pip builds each source in a new folder, which ccache sees through once its paths are relative.
CACHED = {
    "CMAKE_C_COMPILER_LAUNCHER": "ccache",
    "CCACHE_BASEDIR": tempfile.gettempdir(),
    "SKBUILD_BUILD_DIR": "build",
}
BUILDING = {"env": CACHED if shutil.which("ccache") else {}, "timeout": 1800}


def environment(folder):
    run(sys.executable, "-m", "venv", folder)
    return folder / "bin"


def test_an_sdist_gives_a_wheel_with_the_binary_and_the_package(tmp_path):
    tools = environment(tmp_path / "builder")
    before = run("git", "status", "--porcelain", cwd=ROOT).stdout
    run(tools / "pip", "install", "build", timeout=600)
    run(tools / "python", "-m", "build", "-o", tmp_path / "dist", ROOT, **BUILDING)
    assert run("git", "status", "--porcelain", cwd=ROOT).stdout == before
    [sdist], [wheel] = tmp_path.glob("dist/*.tar.gz"), tmp_path.glob("dist/*.whl")
    with tarfile.open(sdist) as archive:
        assert not [name for name in archive.getnames() if name.split("/")[1] in ("build", "runs")]

    programs = environment(tmp_path / "my venv")
    run(programs / "pip", "install", f"{wheel}[jax]", timeout=1200)
    assert ".debug_info" not in run("readelf", "--sections", programs / "headrace").stdout
    assert list(tmp_path.glob("my venv/lib/*/site-packages/headrace/py.typed"))
    assert (tmp_path / "my venv/share/man/man1/headrace.1").exists()
    headrace = functools.partial(run, programs / "headrace", env=ALONE)
    do_the_main_job(headrace, tmp_path / "task")

    write_model(tmp_path / "model")
    version = run(programs / "python", "-c", JOB, cwd=tmp_path, env=ALONE).stdout
    assert sdist.name == version.strip().replace(" ", "-") + ".tar.gz"
    config = tmp_path / "runs/python/config.yaml"
    headrace("eval", config)
    keys = "learn.backend=jax", "learn.steps=2"
    assert "finished at step 2" in headrace("train", config, *keys).stderr


def test_a_git_url_installs_the_last_commit(tmp_path):
    programs = environment(tmp_path / "venv")
    run(programs / "pip", "install", f"git+{ROOT.as_uri()}", **BUILDING)
    do_the_main_job(functools.partial(run, programs / "headrace", env=ALONE), tmp_path / "task")


def test_missing_libraries_are_named_with_their_apt_line(tmp_path):
    wrapper = tmp_path / "pkg-config"
    real = shutil.which("pkg-config")
    wrapper.write_text(f'#!/bin/sh\ncase "$*" in *jansson*|*libuv*) exit 1;; esac\n{real} "$@"\n')
    wrapper.chmod(0o755)
    pip = environment(tmp_path / "venv") / "pip"
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    said = run(pip, "install", ROOT, env=path, status=1, timeout=600).stderr
    assert "apt-get install libjansson-dev libuv1-dev\n" in said


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="needs dpkg-dev")
def test_the_deb_names_its_libraries_and_does_the_main_job(build, tmp_path):
    """Unpacked only. scripts/check-debian can install it."""
    run("cpack", "--config", build / "CPackConfig.cmake", "-B", tmp_path, timeout=600)
    [package] = tmp_path.glob("*.deb")
    depends = run("dpkg-deb", "--field", package, "Depends").stdout
    assert all(name in depends for name in ["ca-certificates", "libjansson", "libsqlite3"])
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    usr = tmp_path / "root/usr"
    assert (usr / "share/man/man1/headrace.1.gz").exists()
    assert [path for path in usr.rglob("*") if not path.exists()] == []
    system = ALONE | {"PYTHONPATH": usr / "lib/python3/dist-packages"}
    do_the_main_job(functools.partial(run, usr / "bin/headrace", env=system), tmp_path / "task")
    if shutil.which("lintian"):
        run("lintian", "--fail-on=error", package, timeout=600)
