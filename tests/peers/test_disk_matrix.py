"""`--memory` keeps every bit, for every kind of mixture, way of reading and size of cache."""

import itertools

import pytest
from support import tiny_models as tiny

from lm import disk_cases as disk

DELAYS = (0, 0), (1, 0), (0, 1), (1, 2), (2, 3), (3, 6)
MODELS = [
    *(
        (tiny.PIPELINE, {"dense_delay": d, "expert_delay": e, "routing": routing})
        for (d, e), routing in itertools.product(DELAYS, ("before_dense", "after_dense"))
    ),
    # With fewer blocks than the delay, one expert is wanted by several layers at once.
    *(
        (tiny.PIPELINE, {"num_blocks": blocks, "num_experts": 12, "expert_delay": e})
        for blocks, e in itertools.product((1, 2), (0, 1, 3))
    ),
    *((family, {}) for family in tiny.MIXTURES),
    ("qwen3_moe", {"mlp_only_layers": [0, 3]}),
    ("qwen3_moe", {"decoder_sparse_step": 2}),
    ("qwen3_moe", {"num_experts_per_tok": 7}),
]
# The least, a part of the experts, and all of them.
SPARE_MB = 0, 3, 100


@pytest.mark.parametrize(("family", "config"), MODELS, ids=str)
def test_every_mixture(headrace, tmp_path, family, config):
    file = disk.write_wide(headrace, tmp_path, family, config)
    disk.check_same_bits(headrace, disk.generate_command(file), spare_mb=SPARE_MB)
    command = ["score", file, "--threads=3"]
    if "num_experts" in tiny.CONFIGS[family]:
        command += "--adapter", disk.write_experts_adapter(tmp_path / "adapter", file)
    disk.check_same_bits(headrace, command, disk.token_rows(550, 2, 33), SPARE_MB[:2])
    file.unlink()


@pytest.mark.parametrize("quant", ["bf16", "q8", "q4"])
@pytest.mark.parametrize("family", [tiny.PIPELINE, "qwen3_moe"])
def test_every_type(headrace, tmp_path, family, quant):
    file = disk.write_wide(headrace, tmp_path, family, width=3000, quant=quant)
    counts = disk.reads_of_bench(headrace, file, "overlapped", "--parallel=5")
    assert counts["cached_experts"] < counts["experts"] * 0.6
    disk.check_same_bits(headrace, disk.generate_command(file))
    disk.check_same_bits(headrace, ["score", file], disk.token_rows(300, 2, 33))


@pytest.mark.parametrize(
    ("family", "config"), [("qwen3_moe", {}), (tiny.PIPELINE, {"num_blocks": 1})], ids=str
)
def test_more_experts_than_reads_at_once(headrace, tmp_path, family, config):
    config = {"num_hidden_layers": 3, "num_experts": 150, "num_experts_per_tok": 8, **config}
    file = disk.write_wide(headrace, tmp_path, family, config, width=100)
    disk.check_same_bits(headrace, disk.generate_command(file), spare_mb=(0, 6))
