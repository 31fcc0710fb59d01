"""`--memory` on a system that lacks something, and with a file that goes bad while it is in use."""

import contextlib
import os
import shutil
import subprocess

import pytest
from api.serving import PATIENCE, Server
from support import tiny_models as tiny

from lm import disk_cases as disk

ROW = disk.token_rows(40)  # which uses every expert
NOTICES = {"io_uring": "so threads read from the disk instead", "direct": "has no direct I/O"}


@pytest.fixture(scope="module")
def files(headrace, tmp_path_factory):
    root, families = tmp_path_factory.mktemp("wide"), (tiny.PIPELINE, "mixtral")
    return {family: disk.write_wide(headrace, root / family, family) for family in families}


@pytest.fixture(scope="module")
def capped(headrace, files):
    """For each family, the least cap for scoring the row, and its scores."""
    return {
        family: (
            f"--memory={disk.least_cap(headrace, 'score', file, stdin=ROW)}MB",
            headrace("score", file, stdin=ROW).stdout,
        )
        for family, file in files.items()
    }


def cut_off(file):
    os.truncate(file, disk.expert_offsets(file)[6] + 1000)


def overwrite(file):
    """One bit in each of the second layer's experts, in the last of their matrices."""
    with file.open("r+b") as opened:
        for offset in disk.expert_offsets(file)[5:10]:
            byte = os.pread(opened.fileno(), 1, offset + 450_000)[0]
            os.pwrite(opened.fileno(), bytes([byte ^ 1]), offset + 450_000)


DAMAGE = [(cut_off, 1, "was cut off while it was in use"), (overwrite, 2, "checksum of tensor")]


def start(*command):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([str(word) for word in command], text=True, **pipes)


@pytest.mark.parametrize("denials", [["io_uring"], ["direct"], ["io_uring", "direct"]], ids=str)
def test_it_works_without_a_feature_and_says_so(tool, build, files, capped, denials):
    cap, expected = capped["mixtral"]
    done = tool(
        "deny_calls", *denials, "--", build / "headrace", "score", files["mixtral"], cap, stdin=ROW
    )
    assert done.stdout == expected
    assert all(done.stderr.count(NOTICES[denial]) == 1 for denial in denials)
    tool("deny_calls", *denials, "--", build / "tests" / "base_test_reader")


@pytest.mark.parametrize("reads", ["blocking", "overlapped"])
@pytest.mark.parametrize("family", [tiny.PIPELINE, "mixtral"])
def test_an_expert_that_cannot_be_read_gives_no_output(tool, build, files, capped, family, reads):
    offset = disk.expert_offsets(files[family])[7]
    command = "io_uring", f"read={offset}", "--", build / "headrace", "score", files[family]
    done = tool(
        "deny_calls",
        *command,
        capped[family][0],
        stdin=ROW,
        env={"HEADRACE_READS": reads},
        status=1,
    )
    assert f"at byte {offset}: Input/output error" in done.stderr and not done.stdout


def test_generate_gives_no_token_of_a_failed_step(tool, build, files):
    denials = "io_uring", f"read={disk.expert_offsets(files['mixtral'])[-1]}"
    command = [word for word in disk.generate_command(files["mixtral"], 50) if word != "--json"]
    done = tool(
        "deny_calls", *denials, "--", build / "headrace", *command, "--memory=300MB", status=1
    )
    assert "Input/output error" in done.stderr and not done.stdout.strip()


def test_a_ring_that_breaks_is_an_error(tool, build, files, capped):
    command = build / "headrace", "score", files["mixtral"], capped["mixtral"][0]
    done = tool("deny_calls", "ring_reads", "--", *command, stdin=ROW, status=None)
    if NOTICES["io_uring"] in done.stderr:
        pytest.skip("this system has no io_uring")
    assert done.returncode == 1 and "Input/output error" in done.stderr and not done.stdout


@pytest.mark.parametrize(
    ("damage", "status", "words", "row"),
    # The tokenizer lies at the file's end, and is first needed for a text.
    [*((*case, ROW) for case in DAMAGE), (cut_off, 1, "was cut off", '{"text": "Hello there"}\n')],
    ids=["cut off", "overwritten", "cut off before a text"],
)
def test_score_ends_when_its_file_goes_bad(
    build, files, capped, tmp_path, damage, status, words, row
):
    file = tmp_path / "model.tiles"
    shutil.copy(files[tiny.PIPELINE], file)
    cap, expected = capped[tiny.PIPELINE]
    with start(build / "headrace", "score", file, cap) as process:
        try:
            print(ROW, end="", file=process.stdin, flush=True)
            assert process.stdout.readline() == expected
            damage(file)
            output, log = process.communicate(row, timeout=PATIENCE)
        finally:
            process.kill()
    assert (process.returncode, output) == (status, "") and words in log


@pytest.mark.parametrize(("damage", "status", "words"), DAMAGE, ids=["cut off", "overwritten"])
def test_serve_ends_when_its_file_goes_bad(headrace, build, files, tmp_path, damage, status, words):
    file = tmp_path / "model.tiles"
    shutil.copy(files["mixtral"], file)
    command = "serve", file, "--port=0"
    cap = f"--memory={disk.least_cap(headrace, *command)}MB"
    with start(build / "headrace", *command, cap) as process:
        try:
            server = Server(process, None, {"url": process.stdout.readline().strip()})
            with server.client:
                assert server.ask({"prompt": "Before the damage", "max_tokens": 2})[0] == 200
                damage(file)
                with contextlib.suppress(ConnectionError):
                    assert server.ask({"prompt": "Quite another text, after it"})[0] >= 500
            log = process.communicate(timeout=PATIENCE)[1]
        finally:
            process.kill()
    assert process.returncode == status and words in log
