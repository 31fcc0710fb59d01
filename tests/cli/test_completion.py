"""Completion, by pressing Tab in real shells."""

import os
import re
import shutil
import subprocess

import pytest
from conftest import run

# What is typed before the Tab, and the word that it makes of the last one.
CASES = {
    "headrace tr": "train",
    "headrace ml": "mlcc",
    "headrace go ma": "match",
    "headrace go match a b --visits-": "--visits-b",
    "headrace train --threads 2 my.y": "my.yaml",
    "headrace train my.yaml seed=2 --threads 2 learn.max_sta": "learn.max_staleness=",
    "headrace train go.yaml go.ko": "go.komi=",
    "headrace train ~/go.yaml go.ko": "go.komi=",
    "headrace train my.yaml go.ko": "go.ko",
    "headrace train my.yaml data=ro": "data=rows.jsonl",
    "headrace chat m --quant b": "bf16",
    "headrace chat m --adapter ro": "rows.jsonl",
    "headrace chat m --seed ro": "ro",
    "headrace export r --checkpoint b": "best",
    "headrace completion f": "fish",
}


@pytest.fixture
def place(build, tmp_path):
    """The options for running a shell in a home with a few files."""
    (tmp_path / "my.yaml").write_text("model: none\ndata: rows.jsonl\n")
    (tmp_path / "go.yaml").write_text("task: go\n")
    (tmp_path / "rows.jsonl").touch()
    path = f"{build}:{os.environ['PATH']}"
    return {"cwd": tmp_path, "env": {"PATH": path, "HOME": str(tmp_path), "TERM": "dumb"}}


def press_tab(*shell, setup, place):
    """After each Tab, Ctrl-A goes back to make the line one that only prints itself."""
    keys = "".join(f"{line}\t\x01echo >>typed \n" for line in CASES)
    terminal, its_end = os.openpty()
    try:
        os.write(terminal, f"{setup}\n{keys}exit\n".encode())
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], its_end)
        with subprocess.Popen(["setsid", "--ctty", *shell], **streams, **place):
            os.close(its_end)
            while os.read(terminal, 4096):
                pass
    except OSError:  # is how a terminal tells that the shell has gone
        pass
    finally:
        os.close(terminal)
    return [line.split()[-1] for line in (place["cwd"] / "typed").read_text().splitlines()]


def test_bash(place):
    setup = "source <(headrace completion bash)"
    assert press_tab("bash", "--norc", "-i", setup=setup, place=place) == list(CASES.values())


@pytest.mark.skipif(not shutil.which("zsh"), reason="needs zsh")
@pytest.mark.parametrize(
    "load",
    [
        "compinit -u; source <(headrace completion zsh)",
        "headrace completion zsh >_headrace; fpath+=$PWD; compinit -u",
    ],
)
def test_zsh(place, load):
    setup = f"bindkey -e; autoload compinit; {load}"
    assert press_tab("zsh", "-fi", setup=setup, place=place) == list(CASES.values())


@pytest.mark.skipif(not shutil.which("fish"), reason="needs fish")
def test_fish(place):
    script = "headrace completion fish | source; for l in $argv; echo (complete -C $l); end"
    lines = run("fish", "--no-config", "-c", script, *CASES, **place).stdout.splitlines()
    found = [
        (line or typed).split("\t")[0].split()[-1] for line, typed in zip(lines, CASES, strict=True)
    ]
    assert found == list(CASES.values())


def test_every_command_and_option_is_offered_and_in_the_manual(headrace):
    def offered(*words):
        return [line.split("\t")[0] for line in headrace("__complete", *words).stdout.splitlines()]

    commands = re.findall(r"^  ([a-z]+(?: [a-z]+)?) +[A-Z]", headrace("--help").stdout, re.M)
    assert {"init", "go match", "manual"} < set(commands)
    assert offered("") == list(dict.fromkeys(command.split()[0] for command in commands))
    page = re.sub(r"\\f[BIR]", "", headrace("manual").stdout).replace("\\-", "-")
    for command, section in zip(commands, page.split("\n.SS ")[1:], strict=True):
        usage = headrace(*command.split(), "--help").stdout
        flags = re.findall(r"^  (-[-a-z]+)", usage, re.M)
        assert offered(*command.split(), "-") == [*flags, "--help"]
        assert usage.startswith(f"Usage: {section.splitlines()[0]}\n")
        assert re.findall(r"^\.TP 18\n(\S+)", section, re.M) == flags


def test_an_unknown_shell_is_refused(headrace):
    assert "'csh', but must be bash, zsh or fish" in headrace("completion", "csh", status=2).stderr
