"""The scripts, in a scratch checkout with stand-ins for the compiler, apt and the binary."""

import shutil
import subprocess
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"
BASH = shutil.which("bash")


def bash(*args, **options):
    return subprocess.run([BASH, *args], capture_output=True, text=True, timeout=30, **options)


def program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!{BASH}\n{body}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(
    "file, line, complaint",
    [
        ("lm/a.c", '#include "nn/x.h"', None),
        ("lm/a.c", '#include "lm/x.h"', None),
        ("task/go/a.c", '#include "go/x.h"', None),
        ("base/a.c", "#include <net/if.h>", None),
        ("nn/a.c", '#include "lm/x.h"', "nn/a.c:2: nn/ may not include lm/x.h"),
        ("lm/a.h", ' #  include "go/x.h" // same row', "lm/ may not include go/x.h"),
        ("kernel/avx2/a.c", "#include <nn/x.h>", "kernel/ may not include nn/x.h"),
        ("nn/a.c", '#include "../lm/x.h"', "by its path from src/"),
        ("misc/a.c", "", "misc/a.c: is in no layer"),
    ],
)
def test_check_layers(tmp_path, file, line, complaint):
    for name in ["nn/x.h", "lm/x.h", "go/x.h", file]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / file).write_text(f"#include <stdio.h>\n{line}")
    done = bash(SCRIPTS / "check-layers", tmp_path)
    assert done.returncode == (1 if complaint else 0)
    assert complaint in done.stderr if complaint else done.stderr == ""


@pytest.mark.parametrize(
    "user, programs, status, words",
    [
        (0, "apt-get widget", 0, ""),
        (0, "apt-get", 0, "install -y --no-install-recommends widget-dev"),
        (1000, "apt-get sudo", 0, "sudo env"),
        (1000, "apt-get", 1, "as root, run: apt-get update && apt-get install widget-dev"),
        (0, "", 1, "named as in Debian: widget-dev"),
    ],
)
def test_packages_are_installed_only_when_missing(tmp_path, user, programs, status, words):
    for name in ["basename", "dirname", "env", "ln"]:
        (tmp_path / name).symlink_to(shutil.which(name))
    bodies = {
        "id": f"echo {user}",
        "apt-get": 'echo "$@"; [[ $* != *install* ]] || ln -s id "$PATH/widget"',
        "sudo": 'echo sudo "$@"; "$@"',
        "widget": "",
    }
    for name in ["id", *programs.split()]:
        program(tmp_path / name, bodies[name])
    script = 'set -eu; source "$1"; install_packages "coreutils id" "widget-dev command -v widget"'
    done = bash("-c", script, "test", SCRIPTS / "common.sh", env={"PATH": str(tmp_path)})
    assert done.returncode == status
    assert words in done.stderr if words else done.stderr == ""


def test_a_failed_step_fails_the_script_after_the_others_ran():
    script = 'set -eu; source "$1"; step one false; step two echo ran; finish_steps'
    done = bash("-c", script, "test", SCRIPTS / "common.sh")
    assert (done.returncode, done.stdout) == (1, "ran\n")
    assert done.stderr.endswith("failed: [one]\n")


@pytest.fixture
def checkout(tmp_path):
    root = tmp_path / "my checkout"
    shutil.copytree(SCRIPTS, root / "scripts")
    program(root / "scripts/build", "")
    program(
        root / "build/headrace",
        """printf '%s|' "$1" "${@:3}" >>calls; echo >>calls
        case $* in
        train*bad=1*) exit 2 ;;
        eval*--base*) echo '{"episodes":200,"reward_mean":0.3,"success_rate":0.125}' ;;
        eval*) echo '{"success_rate": 1.0, "episodes": 200}' ;;
        esac""",
    )
    return root


def test_demo(checkout, tmp_path):
    done = bash(checkout / "scripts/demo", "run=a b", "--fresh", cwd=tmp_path)
    assert done.stdout.splitlines()[-2:] == [
        "Held-out success before training: 12.5% of 200 episodes",
        "Held-out success after training:  100.0% of 200 episodes",
    ]
    assert (tmp_path / "calls").read_text().splitlines() == [
        "eval|run=a b|--base|--json|",
        "train|run=a b|--fresh|",
        "eval|run=a b|--json|",
    ]


def test_demo_stops_when_training_fails(checkout, tmp_path):
    done = bash(checkout / "scripts/demo", "bad=1", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
