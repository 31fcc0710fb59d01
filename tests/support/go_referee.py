"""GNU Go as the judge of what tests/tools/go_rules.c prints."""

import os
import shutil
import subprocess

# Debian keeps games off the usual PATH.
GNUGO = shutil.which("gnugo", path=os.environ["PATH"] + os.pathsep + "/usr/games")


def ask_gnugo(commands):
    done = subprocess.run(
        [GNUGO, "--mode", "gtp", "--chinese-rules", "--positional-superko"],
        input="".join(command + "\n" for command in commands),
        capture_output=True,
        text=True,
        timeout=600,
        check=True,
    )
    return [answer[1:].split() for answer in done.stdout.split("\n\n")[:-1]]


def assert_gnugo_agrees(script):
    """Each line is COMMAND=ANSWER, and the order of an answer's words is free."""
    lines = [line.split("=") for line in script.splitlines()]
    answers = ask_gnugo(command for command, _ in lines)
    assert len(answers) == len(lines) > 0
    for number, ((command, ours), theirs) in enumerate(zip(lines, answers, strict=True)):
        assert set(ours.split()) == set(theirs), (number, command)
