"""Cut, damaged and redirected downloads, seen through the hub client."""

import os
import pty
import random
import subprocess
from types import SimpleNamespace

import pytest
from lm.mock_hub import REPO, WEIGHTS, MockHub, cut, etag, hang_up, stall, status


@pytest.fixture
def hub():
    with MockHub() as mock:
        yield mock


@pytest.fixture
def weights(tool, hub, tmp_path):
    data = hub.files[WEIGHTS]
    blob = tmp_path / "models--org--tiny/blobs" / etag(WEIGHTS, data)
    blob.parent.mkdir(parents=True)
    settings = hub.environment(tmp_path) | {"HF_HUB_CACHE": tmp_path}

    def download(*faults, status=0, **env):
        hub.requests.clear()
        hub.faults["GET", WEIGHTS] = list(faults)
        done = tool("hub_resolve", REPO, "everything", env=settings | env, status=status)
        assert blob.read_bytes() == data if status == 0 else not blob.exists()
        return done.stderr

    return SimpleNamespace(
        data=data,
        settings=settings,
        partial=blob.with_suffix(".incomplete"),
        download=download,
        ranges=lambda: [r.range for r in hub.downloads(WEIGHTS)],
    )


def whole(http, data):
    http.reply(200, body=data)


def flipped(http, data):
    http.send_file(data[:-1] + bytes([data[-1] ^ 1]))


@pytest.mark.parametrize("seed", range(4))
def test_any_number_of_cuts_is_survived(hub, weights, seed):
    hub.bare = seed % 2
    draw = random.Random(seed)
    pieces = [draw.choice([1, draw.randrange(2, 150_000)]) for _ in range(7)]
    weights.download(*map(cut, pieces))
    assert weights.ranges() == [None] + [f"bytes={sum(pieces[: i + 1])}-" for i in range(7)]
    assert not weights.partial.exists()


def test_retries_are_bounded_and_the_next_run_resumes(weights):
    message = weights.download(cut(500_000), *[status(503)] * 9, status=1)
    assert "HTTP status 503; run the same command again" in message
    assert len(weights.ranges()) == 5
    assert "resuming at 0.5 MB" in weights.download()
    assert weights.ranges() == ["bytes=500000-"]


def test_a_server_that_always_starts_over_is_given_up(weights):
    weights.download(*[lambda http, data: http.reply(200, body=data, keep=99)] * 9, status=1)
    assert len(weights.ranges()) == 5


@pytest.mark.parametrize(
    "fault",
    [
        whole,
        hang_up,
        stall,
        flipped,
        status(416),
        status(429, {"Retry-After": 1}),
        lambda http, data: http.reply(200, body=data[:10]),
        lambda http, data: http.reply(200, body=data + b"more"),
        lambda http, data: http.reply(502, body=data),
    ],
)
def test_one_bad_answer_to_a_resume_is_survived(weights, fault):
    weights.partial.write_bytes(weights.data[:1000])
    weights.download(fault, HF_HUB_DOWNLOAD_TIMEOUT="1")


def test_another_range_is_not_appended(weights):
    weights.partial.write_bytes(weights.data[:1000])
    message = weights.download(status(206, {"Content-Range": "bytes 7-19/1200000"}), status=1)
    assert "asked for byte 1000 onwards" in message
    assert weights.partial.read_bytes() == weights.data[:1000]


@pytest.mark.parametrize(
    "left, ranges",
    [
        (lambda data: data, []),
        (lambda data: data + b"x", [None]),
        (lambda data: bytes(100), ["bytes=100-", None]),
    ],
)
def test_what_an_earlier_run_left_is_checked(weights, left, ranges):
    weights.partial.write_bytes(left(weights.data))
    weights.download()
    assert weights.ranges() == ranges


def test_a_wrong_checksum_leaves_nothing(weights):
    assert "arrived damaged, with SHA-256" in weights.download(*[flipped] * 9, status=1)
    assert len(weights.ranges()) == 2 and not weights.partial.exists()


def describe(hub, **changes):
    tag = etag(WEIGHTS, hub.files[WEIGHTS])
    headers = {"ETag": f'"{tag}"', "X-Repo-Commit": hub.commit}
    headers |= {name.replace("_", "-"): value for name, value in changes.items()}
    hub.faults["HEAD", WEIGHTS] = [status(200, headers)]


def test_unknown_size(hub, weights):
    describe(hub, Content_Length=None)
    weights.download(cut(1000))
    assert weights.ranges() == [None, None]


def test_a_file_of_another_commit_is_refused(hub, weights):
    describe(hub, X_Repo_Commit="a" * 40)
    assert "the hub gave commit aaaa" in weights.download(status=1)


def test_a_file_too_large_for_the_disk_is_not_started(hub, weights):
    describe(hub, X_Linked_Size=1 << 60)
    assert "the disk is full" in weights.download(status=1)
    assert weights.ranges() == []


def test_the_disk_fills_up(weights):
    weights.partial.symlink_to("/dev/full")
    message = weights.download(status=1)
    assert "cannot write" in message and "the disk is full" in message
    assert len(weights.ranges()) == 1


def test_redirects_are_bounded_and_stay_on_the_web(weights, tmp_path):
    def to_itself(http, data):
        http.reply(302, {"Location": http.path})

    assert "redirects more than 10 times" in weights.download(*[to_itself] * 20, status=1)
    (tmp_path / "local").write_bytes(weights.data)
    to_file = status(302, {"Location": (tmp_path / "local").as_uri()})
    assert "not an http or https address" in weights.download(to_file, status=1)


def test_https(tool, tmp_path, certificate):
    pem, tls = certificate
    with MockHub(tls) as hub:
        env = hub.environment(tmp_path)
        assert "SSL_CERT_FILE" in tool("hub_resolve", REPO, "config", env=env, status=1).stderr
        env["SSL_CERT_FILE"] = pem
        tool("hub_resolve", REPO, "config", env=env)
        assert "not encrypted" in tool("hub_resolve", REPO, "all", env=env, status=1).stderr


def test_progress_is_plain_when_piped(weights):
    assert weights.download() == f"downloading {WEIGHTS} (1.2 MB)\n"


def test_progress_is_a_bar_on_a_terminal(weights, build):
    env = os.environ | weights.settings | {"TERM": "xterm"}
    env = {name: str(value) for name, value in env.items() if value is not None}
    weights.partial.write_bytes(weights.data[:-1])
    screen, terminal = pty.openpty()
    command = [build / "tests/hub_resolve", REPO, "everything"]
    subprocess.run(command, env=env, stderr=terminal, timeout=30, check=True)
    os.close(terminal)
    shown = b""
    with pytest.raises(OSError):  # how a terminal says that it has ended
        while piece := os.read(screen, 4096):
            shown += piece
    os.close(screen)
    assert b"[" + b"#" * 24 + b"] 100% of 1.2 MB" in shown and shown.endswith(b"\r\033[K")
