"""What `cmake --install` gives, used from outside the checkout."""

import functools
import os
import shlex
import shutil
import sys

import pytest
from conftest import ROOT, run
from support.starter import ALONE, do_the_main_job, write_model

pytestmark = pytest.mark.slow  # a sanitized library cannot be linked plainly


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    """It is moved afterwards, so nothing can depend on where it was put."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", build, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "the prefix")


def test_a_c_program_builds_with_pkg_config_and_runs(prefix, tmp_path):
    [description] = prefix.glob("**/pkgconfig/headrace.pc")
    search = {"PKG_CONFIG_PATH": description.parent}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "headrace", env=search).stdout)
    source = prefix / "share/doc/headrace/examples/c/complete.c"
    run("cc", source, *flags, "-o", tmp_path / "complete")
    libraries = {"LD_LIBRARY_PATH": description.parents[1]}
    done = run(tmp_path / "complete", write_model(tmp_path / "model"), "abc", env=libraries)
    assert "log-probability of -" in done.stdout
    version = run("pkg-config", "--modversion", "headrace", env=search).stdout
    assert run(prefix / "bin/headrace", "--version").stdout == f"headrace {version}"


def test_the_main_job_uses_the_python_on_the_path_and_the_installed_package(prefix, tmp_path):
    (prefix / "bin/python3").symlink_to(shutil.which("false"))
    (tmp_path / "python3").symlink_to(sys.executable)
    path = ALONE | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    do_the_main_job(functools.partial(run, prefix / "bin/headrace", env=path), tmp_path / "task")


@pytest.mark.parametrize("found", ["learner._library()._name", "_binary.find()"])
def test_the_python_package_finds_the_library_and_the_binary(prefix, found):
    code = f"from headrace import _binary, learner; print({found})"
    path = ALONE | {"PYTHONPATH": prefix / "share/headrace/python"}
    assert run(sys.executable, "-c", code, env=path).stdout.startswith(str(prefix))


def test_the_manual_and_completion_are_the_binary_s_own(prefix):
    for file, command in {
        "man/man1/headrace.1": "manual",
        "bash-completion/completions/headrace": "completion bash",
        "zsh/site-functions/_headrace": "completion zsh",
        "fish/vendor_completions.d/headrace.fish": "completion fish",
    }.items():
        printed = run(prefix / "bin/headrace", *command.split()).stdout
        assert (prefix / "share" / file).read_text() == printed


@pytest.mark.skipif(not shutil.which("groff"), reason="needs groff")
def test_the_manual_renders_without_warnings(prefix):
    done = run("groff", "-man", "-ww", "-Tutf8", "-P-cbou", prefix / "share/man/man1/headrace.1")
    assert done.stderr == ""
    assert "$ headrace go match runs/go-9x9 'gtp:gnugo --mode gtp" in done.stdout


def test_the_go_network_is_among_the_examples(prefix):
    network = "examples/go-9x9.safetensors"
    assert (prefix / "share/doc/headrace" / network).read_bytes() == (ROOT / network).read_bytes()
