"""`--memory`: the same bits as in memory, and the cap. tests/peers has a wider matrix."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from api.serving import serve
from conftest import run
from support import tiny_models as tiny

from lm import disk_cases as disk
from lm import model_cases as cases

MODELS = {
    "pipeline": (tiny.PIPELINE, {}),
    "shared blocks": (
        tiny.PIPELINE,
        {"num_hidden_layers": 5, "num_blocks": 3, "expert_delay": 0, "routing": "after_dense"},
    ),
    "ordinary": ("qwen3_moe", {"mlp_only_layers": [1]}),
}
ROWS = disk.token_rows(40, 1, 3)


@pytest.fixture(scope="module")
def files(headrace, tmp_path_factory):
    root = tmp_path_factory.mktemp("wide")
    return {name: disk.write_wide(headrace, root / name, *model) for name, model in MODELS.items()}


@pytest.mark.parametrize("name", MODELS)
def test_sampling_at_the_least_cap_keeps_every_bit(headrace, files, name):
    disk.check_same_bits(headrace, disk.generate_command(files[name], 50))


@pytest.mark.parametrize("name", ["pipeline", "ordinary"])
def test_an_adapter_on_experts_and_routers_keeps_every_bit(headrace, files, name, tmp_path):
    command = "score", files[name], "--adapter", disk.write_experts_adapter(tmp_path, files[name])
    adapted = disk.check_same_bits(headrace, command, ROWS, (0, 4), ["overlapped"])
    assert adapted != headrace("score", files[name], stdin=ROWS).stdout


def test_one_slot_is_enough(headrace, tmp_path):
    config = {"num_hidden_layers": 3, "num_experts": 3, "num_experts_per_tok": 1}
    for delay in 0, 2:
        # An expert is larger than the 2 MB by which the least may be rounded up.
        file = disk.write_wide(
            headrace,
            tmp_path / str(delay),
            tiny.PIPELINE,
            {**config, "expert_delay": delay},
            width=3600,
        )
        assert disk.reads_of_bench(headrace, file, "overlapped")["cached_experts"] == 1
        disk.check_same_bits(headrace, ["score", file], ROWS, ways=["blocking", "overlapped"])


def test_score_takes_growing_rows_and_text_after_tokens(headrace, files):
    command = "score", files["ordinary"]
    rows = disk.token_rows(5, 270, 9) + cases.json_lines([{"text": "Hello"}]) + disk.token_rows(7)
    cap = disk.least_cap(headrace, *command, stdin=disk.token_rows(270)) + 3
    done = headrace(*command, f"--memory={cap}MB", stdin=rows)
    assert done.stdout == headrace(*command, stdin=rows).stdout


def test_serve_keeps_every_bit_of_several_streams(headrace, build, files):
    def answers(*options):
        def ask(seed):
            body = {"prompt": "stream " * (1 + seed), "seed": seed, "max_tokens": 8, "logprobs": 0}
            status, reply = server.ask(body)
            assert status == 200 and reply["choices"][0]["logprobs"]["token_logprobs"]
            return reply["choices"]

        with serve(build, files["pipeline"], *options) as server, ThreadPoolExecutor(4) as pool:
            return list(pool.map(ask, range(4)))

    least = disk.least_cap(headrace, "serve", files["pipeline"], "--port=0")
    assert answers(f"--memory={least}MB") == answers()


def test_bench_counts_what_is_read(headrace, files):
    file, expert_bytes = files["ordinary"], 720 * 700
    for reads in disk.READS:
        counts = disk.reads_of_bench(headrace, file, reads)
        assert counts["experts"] == 21 and 3 <= counts["cached_experts"] <= 8
        assert 0 < counts["hit_rate"] < 0.8 or counts["cached_experts"] == 3
        assert (counts["guessed_rate"] > 0) == (reads == "overlapped")
        uses_read = 9 * (1 - counts["hit_rate"] + counts["wrong_guess_rate"])
        assert counts["bytes_per_token"] == pytest.approx(uses_read * expert_bytes, rel=0.08)
    roomy = disk.reads_of_bench(headrace, file, "unguessed", "--memory=300MB")
    assert roomy["cached_experts"] == 21 and roomy["hit_rate"] > 0.9


@pytest.mark.slow  # A sanitizer's own memory is in no plan.
def test_the_peak_stays_within_the_cap(headrace, build, tmp_path):
    file = disk.write_wide(
        headrace, tmp_path, tiny.PIPELINE, {"num_experts": 40, "num_experts_per_tok": 2}, width=2000
    )
    report = tmp_path / "peak"
    runs = (disk.generate_command(file), ""), (["score", file], disk.token_rows(300, 30))
    for (command, rows), spare in zip(runs, (0, 12), strict=True):
        cap = disk.least_cap(headrace, *command, stdin=rows) + spare
        assert file.stat().st_size > 2 * cap * 1e6
        # A child of pytest would begin with pytest's peak.
        timed = "time", "--format=%M", f"--output={report}", build / "headrace"
        subprocess.run(
            [*timed, *command, f"--memory={cap}MB"],
            input=rows.encode(),
            capture_output=True,
            check=True,
        )
        assert cap / 3 * 1e6 < int(report.read_text()) * 1024 <= cap * 1e6


@pytest.mark.slow
def test_inspect_and_long_lines_stay_within_the_cap(headrace, build, tmp_path):
    file = disk.write_wide(headrace, tmp_path, tiny.PIPELINE, {"num_experts": 24}, width=1000)
    line = json.dumps({"tokens": [1, 2], "unused": [[]] * 2_000_000}) + "\n"
    for command, status in ("inspect", 0), ("score", 2), ("chat", 2):
        cap = disk.least_cap(headrace, command, file)
        timed = "time", "--format=%M", build / "headrace", command, file, f"--memory={cap}MB"
        log = run(*timed, stdin=line, status=status).stderr
        assert int(log.split()[-1]) * 1024 <= cap * 1e6
        assert ("under --memory the most is" in log) == bool(status)


def test_zero_is_too_small_and_off_is_no_cap(headrace, files):
    command = disk.generate_command(files["pipeline"])
    assert "the least that works" in headrace(*command, "--memory=0", status=2).stderr
    assert "must be a size" in headrace(*command, "--memory=auto", status=2).stderr
    assert headrace(*command, "--memory=off").stdout == headrace(*command).stdout


@pytest.mark.slow
def test_serving_needs_little_more_than_generating(headrace, files):
    generating = disk.least_cap(headrace, *disk.generate_command(files["pipeline"]))
    assert disk.least_cap(headrace, "serve", files["pipeline"], "--port=0") < generating + 70


def test_a_cap_clearly_below_the_least_is_refused(headrace, files):
    command = disk.generate_command(files["pipeline"])
    least = disk.least_cap(headrace, *command)
    done = headrace(*command, f"--memory={least - 4}MB", status=2)
    assert abs(disk.least_in(done.stderr) - least) <= 1 and not done.stdout


def test_a_model_without_experts_must_fit_whole(headrace, tmp_path):
    headrace("convert", tiny.write_model(tmp_path), "-o", tmp_path / "model.tiles")
    disk.check_same_bits(headrace, ["score", tmp_path / "model.tiles"], ROWS, ways=["overlapped"])
    assert (
        "--memory needs a .tiles file"
        in headrace("score", tmp_path, "--memory=1GB", status=2).stderr
    )


@pytest.mark.parametrize(
    ("options", "env", "words"),
    [
        (["--memory=1GB", "--quant=q4"], {}, "leave --quant out"),
        (["--memory=1GB"], {"HEADRACE_READS": "fast"}, "HEADRACE_READS is 'fast'"),
        *(([f"--memory={size}"], {}, "must be a size") for size in ("lots", "-1GB", "500", "1XB")),
    ],
)
def test_bad_options_are_refused(headrace, files, options, env, words):
    assert words in headrace("score", files["pipeline"], *options, env=env, status=2).stderr
