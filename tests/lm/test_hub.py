"""Names, settings, the cache and the hub's refusals, against a mock hub."""

import fcntl
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from lm.mock_hub import INDEX, REPO, WEIGHTS, MockHub, etag, hang_up, stall, status

WANTED = ["chat_template.jinja", "config.json", WEIGHTS, "tokenizer.json", "tokenizer_config.json"]


@pytest.fixture
def hub():
    with MockHub() as mock:
        yield mock


@pytest.fixture
def resolve(tool, hub, tmp_path):
    def call(*levels, model=REPO, status=0, **env):
        env = hub.environment(tmp_path) | env
        levels = levels or ["everything"]
        return tool("hub_resolve", model, *levels, env=env, cwd=tmp_path, status=status)

    return call


@pytest.fixture
def cache(tmp_path):
    return tmp_path / ".cache/huggingface/hub/models--org--tiny"


def folder(done):
    return Path(done.stdout.splitlines()[-1])


def names(path):
    return sorted(entry.name for entry in path.iterdir())


@pytest.mark.parametrize("bare", [False, True])
def test_layout(hub, resolve, cache, bare):
    hub.bare = bare
    snapshot = folder(resolve())
    assert snapshot == cache / "snapshots" / hub.commit
    assert names(snapshot) == WANTED
    for name in WANTED:
        assert (snapshot / name).read_bytes() == hub.files[name]
        assert os.readlink(snapshot / name) == f"../../blobs/{etag(name, hub.files[name])}"
    assert len(names(cache / "blobs")) == len(WANTED)
    assert (cache / "refs/main").read_text() == hub.commit
    # A mirror's bare 404 may pass, and a mark would hide the file for good.
    assert (cache / ".no_exist" / hub.commit / "generation_config.json").exists() != bare


def test_levels_fetch_only_what_they_need(resolve):
    assert names(folder(resolve("config"))) == ["config.json"]
    assert names(folder(resolve("tokenizer"))) == [name for name in WANTED if name != WEIGHTS]


def test_a_cached_model_costs_one_request(hub, resolve):
    resolve()
    hub.requests.clear()
    assert resolve("config", "everything", "tokenizer").stderr == ""
    assert [(r.method, r.name) for r in hub.requests] == [("HEAD", "config.json")]


def test_a_process_stays_on_one_commit(hub, resolve):
    def publish_meanwhile(http, data):
        hub.publish(hub.files | {WEIGHTS: b"newer"})
        http.send_file(data)

    hub.faults["GET", "config.json"] = [publish_meanwhile]
    done = resolve("config", "everything", "config")
    assert {Path(line).name for line in done.stdout.splitlines()} == {hub.commit}
    assert (folder(done) / WEIGHTS).read_bytes() == hub.files[WEIGHTS]


def test_a_new_commit_reuses_blobs_and_takes_over_only_when_whole(hub, resolve):
    old = folder(resolve())
    newer = hub.publish(hub.files | {"config.json": b"{}"})
    assert folder(resolve("tokenizer")).name == newer
    assert folder(resolve(HF_HUB_OFFLINE="1")) == old
    resolve()
    assert folder(resolve(HF_HUB_OFFLINE="1")).name == newer
    assert len(hub.downloads(WEIGHTS)) == 1


def test_revisions(hub, resolve, cache):
    proposed = hub.publish(hub.files | {WEIGHTS: b"proposed"}, "refs/pr/1")
    assert folder(resolve(model=f"{REPO}@refs/pr/1")).name == proposed
    assert folder(resolve(model=f"{REPO}@{hub.commit}")).name == hub.commit
    assert names(cache / "refs") == ["refs"]
    hub.requests.clear()
    resolve(model=f"{REPO}@{hub.commit}")
    assert folder(resolve(model=f"{REPO}@refs/pr/1", HF_HUB_OFFLINE="1")).name == proposed
    assert not hub.requests
    assert "no branch, tag or commit 'v9'" in resolve(model=f"{REPO}@v9", status=2).stderr


def test_a_damaged_cache_is_mended(hub, resolve, cache):
    snapshot = folder(resolve())
    (snapshot / "tokenizer.json").resolve().unlink()
    (snapshot / WEIGHTS).write_bytes(b"cut")
    (snapshot / WEIGHTS).unlink()
    (cache / "refs/main").write_text("../..")
    assert "not in the cache" in resolve(HF_HUB_OFFLINE="1", status=2).stderr
    resolve()
    assert all((snapshot / name).read_bytes() == hub.files[name] for name in WANTED)
    assert (cache / "refs/main").read_text() == hub.commit


@pytest.mark.parametrize(
    "env, place",
    [
        ({"HF_HOME": ""}, ".cache/huggingface/hub"),
        ({"XDG_CACHE_HOME": "x"}, "x/huggingface/hub"),
        ({"XDG_CACHE_HOME": "x", "HF_HOME": "~/my home"}, "my home/hub"),
        ({"HF_HOME": "h", "HUGGINGFACE_HUB_CACHE": "old"}, "old"),
        ({"HF_HOME": "h", "HUGGINGFACE_HUB_CACHE": "old", "HF_HUB_CACHE": "c/"}, "c"),
    ],
)
def test_cache_location(hub, resolve, tmp_path, env, place):
    found = tmp_path / folder(resolve("config", HF_ENDPOINT=hub.front.url + "/", **env))
    assert found == tmp_path / place / "models--org--tiny/snapshots" / hub.commit


@pytest.mark.parametrize(
    "env, words",
    [
        ({"HF_ENDPOINT": "127.0.0.1"}, "HF_ENDPOINT is '127.0.0.1'"),
        ({"HF_HUB_ETAG_TIMEOUT": "soon"}, "HF_HUB_ETAG_TIMEOUT is 'soon'"),
        ({"HF_TOKEN": "secret\r\nX-Other: 1"}, "HF_TOKEN must hold one access token"),
    ],
)
def test_bad_settings(hub, resolve, env, words):
    message = resolve(status=2, **env).stderr
    assert words in message and "secret" not in message
    assert not hub.requests


def test_unusable_cache(resolve, tmp_path):
    (tmp_path / "file").touch()
    assert "HF_HOME moves it" in resolve(HF_HOME="file", status=1).stderr


def test_gated_model(hub, resolve):
    hub.gate = "right"
    message = resolve(status=2).stderr
    assert f"accept its terms at {hub.front.url}/{REPO}" in message and "HF_TOKEN" in message
    assert "your token has no access" in resolve(HF_TOKEN="wrong", status=2).stderr


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_the_token_goes_to_no_other_host_or_port(hub, resolve, host):
    hub.storage.url = f"http://{host}:{hub.storage.server_port}"
    hub.gate = "right"
    resolve(HF_TOKEN="right")
    assert {(r.storage, r.token) for r in hub.requests} == {(False, "Bearer right"), (True, None)}


@pytest.mark.parametrize("text", [b"right", b"right\n", b"\xef\xbb\xbfright\r\n"])
def test_token_file(hub, resolve, tmp_path, text):
    hub.gate = "right"
    (tmp_path / "token").write_bytes(text)
    resolve(HF_HOME=tmp_path, HF_TOKEN="wrong", status=2)
    resolve("config", HF_HOME=tmp_path)
    resolve("config", HF_TOKEN_PATH="~/token")


@pytest.mark.parametrize(
    "fault, exit_status, words",
    [
        (status(401), 2, "refused your access token"),
        (status(403, {"X-Error-Message": "Disabled."}), 2, "403: Disabled."),
        (status(404, {"X-Error-Code": "EntryNotFound"}), 2, "has no config.json"),
        (status(429, {"Retry-After": 3600}), 1, "HTTP status 429"),
        (status(200), 1, "does not answer like a model hub"),
        (status(200, {"ETag": '"../../x"', "X-Repo-Commit": "a" * 40}), 1, "usable ETag"),
        (status(200, {"ETag": '"x"', "X-Repo-Commit": "../" * 13 + "x"}), 1, "usable ETag"),
    ],
)
def test_refusals(hub, resolve, tmp_path, fault, exit_status, words):
    hub.faults["HEAD", "config.json"] = [fault]
    assert words in resolve(HF_TOKEN="some", status=exit_status).stderr
    assert len(hub.requests) == 1 and names(tmp_path) == []


@pytest.mark.parametrize("bare", [False, True])
def test_missing_model_and_weights(hub, resolve, bare):
    hub.bare = bare
    message = resolve(model="org/tinny", status=2).stderr
    assert "no folder org/tinny" in message and "no such model" in message
    del hub.files[WEIGHTS]
    resolve("tokenizer")
    assert "org/tiny has no safetensors weights" in resolve(status=2).stderr


@pytest.mark.parametrize(
    "model, words",
    [
        *[(path, f"there is no folder {path},") for path in ["./m", "/no/m", "a/b/c", "m/", "~/m"]],
        *[(name, "not a hub id") for name in ["a--b", "org/..", "a b", "a?b", "é", "x" * 300]],
        ("", "name is empty"),
        ("org/tiny@../../x", "not a branch"),
        ("org/tiny@", "not a branch"),
        ("https://hub.invalid/org/tiny", "give only the hub id"),
        ("weights.bin", "give the model's folder"),
    ],
)
def test_names_that_are_no_hub_id(hub, resolve, tmp_path, model, words):
    (tmp_path / "weights.bin").touch()
    assert words in resolve(model=model, status=2).stderr
    assert not hub.requests


def test_a_folder_wins_over_the_hub(hub, resolve, tmp_path):
    (tmp_path / REPO).mkdir(parents=True)
    assert resolve().stdout == REPO + "\n"
    assert not hub.requests


def test_shards_come_from_the_index(hub, resolve):
    shards = ["a.safetensors", "odd ?#%20&é.safetensors", "deep/er/b.safetensors"]
    hub.shard(*shards)
    hub.files["unlisted.safetensors"] = b"x"
    snapshot = folder(resolve())
    assert all((snapshot / name).read_bytes() == hub.files[name] for name in [*shards, INDEX])
    assert [r.name for r in hub.downloads() if r.storage] == shards
    resolve(HF_HUB_OFFLINE="1")
    (snapshot / shards[0]).unlink()
    assert f"{shards[0]} of org/tiny@main is not" in resolve(HF_HUB_OFFLINE="1", status=2).stderr


@pytest.mark.parametrize("name", ["../x", "/x", "a/../../x", "a\\b", "", "a\0b", "a\r\nb", 7])
def test_shard_names_are_distrusted(hub, resolve, name):
    hub.shard("good.safetensors", name)
    assert "not a name inside the model's folder" in resolve(status=2).stderr
    assert hub.requests[-1].name == INDEX


@pytest.mark.parametrize(
    "index, words",
    [
        (b"{", INDEX),
        (b'{"weight_map": []}', "lists no weights"),
        (b'{"weight_map": {"t": "gone.safetensors"}}', "lacks gone.safetensors"),
    ],
)
def test_bad_index(hub, resolve, index, words):
    hub.shard()
    hub.files[INDEX] = index
    assert words in resolve(status=2).stderr


@pytest.mark.parametrize("bare", [False, True])
def test_offline(hub, resolve, bare):
    hub.bare = bare
    for level, name in {
        "config": "config.json",
        "tokenizer": "tokenizer.json",
        "all": WEIGHTS,
    }.items():
        hub.requests.clear()
        message = resolve(level, HF_HUB_OFFLINE="True", status=2).stderr
        assert f"HF_HUB_OFFLINE is set, and {name} of org/tiny@main is not in the cache" in message
        assert not hub.requests
        online = folder(resolve(level, HF_HUB_OFFLINE="0"))
        assert folder(resolve(level, HF_HUB_OFFLINE="1")) == online


@pytest.mark.parametrize("fault", [hang_up, stall, status(503), status(401), status(200)])
def test_the_cache_stands_in_for_the_hub(hub, resolve, fault):
    hub.bare = True
    snapshot = folder(resolve())
    hub.requests.clear()
    hub.faults["HEAD", "config.json"] = [fault] * 9
    done = resolve("config", "everything", HF_HUB_ETAG_TIMEOUT="1")
    assert folder(done) == snapshot
    assert done.stderr.count("using the cached copy of org/tiny") == 1
    assert len(hub.requests) == 1


def test_the_hub_is_down_and_the_weights_are_not_cached(hub, resolve):
    resolve("tokenizer")
    hub.faults["HEAD", "config.json"] = [hang_up] * 9
    assert f"{WEIGHTS} is not in the cache: cannot reach the hub" in resolve(status=1).stderr


def test_lookups_are_retried_a_few_times(hub, resolve):
    hub.faults["HEAD", "config.json"] = [hang_up, status(503)]
    resolve("config")
    hub.faults["HEAD", "chat_template.jinja"] = [status(500)] * 9
    assert "HTTP status 500" in resolve(status=1).stderr
    assert len(hub.asked("HEAD", "chat_template.jinja")) == 5
    # What was cut short must not pass for a model without a template.
    resolve("tokenizer", HF_HUB_OFFLINE="1", status=2)


def test_processes_share_one_download(hub, resolve):
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda _: resolve(), range(6)))
    assert sorted(r.name for r in hub.downloads()) == WANTED
    assert (folder(results[0]) / WEIGHTS).read_bytes() == hub.files[WEIGHTS]
    assert not any("warning" in done.stderr for done in results)


def test_waits_for_the_lock(hub, build, cache, tmp_path):
    tag = etag(WEIGHTS, hub.files[WEIGHTS])
    locks = cache.parent / ".locks" / cache.name
    locks.mkdir(parents=True)
    env = {k: str(v) for k, v in (os.environ | hub.environment(tmp_path)).items() if v is not None}
    command = ["timeout", "30", build / "tests/hub_resolve", REPO, "everything"]
    with open(locks / f"{tag}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        waiter = subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True)
        assert "waiting for another process" in waiter.stderr.readline()
        (cache / "blobs" / tag).write_bytes(hub.files[WEIGHTS])
        os.unlink(lock.name)
    waiter.communicate()
    assert waiter.returncode == 0 and not hub.downloads(WEIGHTS)


def test_real_model(real_model):
    assert {"config.json", "tokenizer.json", WEIGHTS} <= set(names(real_model))
    weights = real_model / WEIGHTS
    assert etag(WEIGHTS, weights.read_bytes()) == Path(os.readlink(weights)).name
