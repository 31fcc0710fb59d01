"""A model of 200 MB: converting it in little memory, and starting it without reading it."""

import json
import mmap
import os
import struct
import subprocess
import sys

import pytest
from support import tiny_models as tiny

pytestmark = pytest.mark.slow

TABLE, ROWS, COLUMNS = "model.embed_tokens.weight", 850_000, 60
TABLE_BYTES = ROWS * COLUMNS * 4
GENERATE = "generate", "--prompt=a", "--max-tokens=1"
# A child's peak is at least its parent's, so the parent is a new, small process.
PRINT_PEAK = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """All but a little of it is one tensor, a hole in the file."""
    folder = tiny.write_model(tmp_path_factory.mktemp("large"))
    tiny.write_json(folder / "config.json", tiny.model_config("llama", {"vocab_size": ROWS}))
    weights = folder / "model.safetensors"
    data = weights.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    header, end = json.loads(data[8:start]), len(data) - start
    header[TABLE] |= {"shape": [ROWS, COLUMNS], "data_offsets": [end, end + TABLE_BYTES]}
    text = json.dumps(header).encode()
    weights.write_bytes(struct.pack("<Q", len(text)) + text + data[start:])
    os.truncate(weights, weights.stat().st_size + TABLE_BYTES)
    return folder


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    yield tmp_path / "model.tiles"
    (tmp_path / "model.tiles").unlink(missing_ok=True)


def peak_while_waiting(command):
    """In bytes, once it has written a line."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            with open(f"/proc/{process.pid}/status") as status:
                return next(int(line.split()[1]) * 1024 for line in status if "VmHWM" in line)
        finally:
            process.kill()


def test_convert_needs_a_small_part_of_the_model_in_memory(headrace, folder, file):
    limited = "sh", "-c", f'ulimit -d {TABLE_BYTES // 8 // 1024}; exec "$@"', "sh", *headrace.args
    refused = headrace.func(*limited, "score", folder, "--threads=1", status=1)
    assert "memory" in refused.stderr
    # The limit leaves out mapped files, which the peak includes.
    convert = *limited, "convert", folder, "-o", file, "--threads=1"
    done = headrace.func(sys.executable, "-ISc", PRINT_PEAK, *convert)
    assert int(done.stdout.split()[-1]) < TABLE_BYTES / 4
    assert file.stat().st_size > TABLE_BYTES


def test_a_sound_file_is_read_once_and_damage_is_still_refused(headrace, folder, file):
    def reads_it_all():
        command = [*headrace.args, "serve", file, "--port=0", "--threads=1", "--parallel=1"]
        return peak_while_waiting(command) > TABLE_BYTES

    headrace("convert", folder, "-o", file)
    if file.stat().st_ctime_ns % 10**9 == 0:
        pytest.skip("this file system keeps whole seconds")
    assert not reads_it_all()
    before = file.stat()
    with file.open("r+b") as opened, mmap.mmap(opened.fileno(), 0) as data:
        data[TABLE_BYTES // 2] = 1
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        assert f"the checksum of tensor {TABLE}" in headrace(*GENERATE, file, status=2).stderr
        data[TABLE_BYTES // 2] = 0
    assert [reads_it_all(), reads_it_all()] == [True, False]
    done = headrace(*GENERATE, file, env={"XDG_CACHE_HOME": folder / "config.json"})
    assert "every start will check all of" in done.stderr
