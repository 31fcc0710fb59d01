"""Headrace and huggingface_hub use each other's cache."""

from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download, scan_cache_dir, try_to_load_from_cache
from lm.mock_hub import INDEX, REPO, WEIGHTS, MockHub

SMALL = ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]
SHARDS = ["a.safetensors", "deep/b.safetensors"]


@pytest.fixture(params=["single", "sharded", "mirror"])
def hub(request):
    with MockHub() as mock:
        mock.bare = request.param == "mirror"
        mock.wanted = [*SMALL, WEIGHTS]
        if request.param == "sharded":
            mock.shard(*SHARDS)
            mock.wanted = [*SMALL, INDEX, *SHARDS]
        yield mock


def ours(tool, hub, cache, **env):
    env |= {"HF_HUB_CACHE": cache}
    done = tool("hub_resolve", REPO, "everything", env=hub.environment(cache) | env)
    return Path(done.stdout.strip())


def theirs(hub, cache, name, **options):
    options |= {"cache_dir": cache, "endpoint": hub.front.url, "token": False}
    return Path(hf_hub_download(REPO, name, **options))


def test_it_reads_our_cache(tool, hub, tmp_path):
    snapshot = ours(tool, hub, tmp_path)
    hub.requests.clear()
    for name in hub.wanted:
        assert theirs(hub, tmp_path, name, local_files_only=True) == snapshot / name
        assert theirs(hub, tmp_path, name) == snapshot / name
    assert not hub.asked("GET")
    absent = try_to_load_from_cache(REPO, "generation_config.json", cache_dir=tmp_path)
    assert (absent is None) == hub.bare
    scan = scan_cache_dir(tmp_path)
    (repo,) = scan.repos
    assert not scan.warnings and repo.nb_files == len(hub.wanted)
    assert repo.refs["main"].commit_hash == hub.commit


def test_we_read_its_cache(tool, hub, tmp_path):
    snapshot = [theirs(hub, tmp_path, name) for name in hub.wanted][0].parent
    hub.requests.clear()
    assert ours(tool, hub, tmp_path, HF_HUB_OFFLINE="1") == snapshot
    assert ours(tool, hub, tmp_path) == snapshot
    # Its blobs also serve a commit that it never saw.
    newer = hub.publish(dict(hub.files))
    assert ours(tool, hub, tmp_path).name == newer
    assert not hub.asked("GET")


def test_it_reads_the_real_model(real_model):
    path = hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", WEIGHTS, local_files_only=True)
    assert Path(path) == real_model / WEIGHTS
