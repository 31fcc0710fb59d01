"""The lines that a program is sent, and what is made of the lines that it writes."""

import random
import sys

import pytest
from env_harness import HERE, Env, shell


def test_requests_have_the_documented_shape():
    task = {"text": 'é\u2028\n"}\x00😀', "share": 0.1}
    message = {"role": "assistant", "content": "reply = {'done': False}"}
    with Env() as env:
        env.call("reset", id=2**53 - 1, seed=2**40 + 2**31 + 5, eval=True, task=task)
        env.poll()
        env.ask(2**53 - 1, message["content"])
        assert env.ask(2**53 - 1, message["content"], last=True)["done"]
        env.call("reset", id=0, seed=1)
        env.poll()
        seen = env.evaluate(0, "seen[:-1]")
        assert env.evaluate(0, "line.isascii()")
    head = {"id": 2**53 - 1}
    assert seen == [
        {**head, "op": "reset", "seed": 5, "split": "eval", "task": task}
        | {"group": 2**53 - 1, "group_size": 1},
        {**head, "op": "step", "message": message, "finish_reason": "stop"},
        {**head, "op": "step", "message": message, "finish_reason": "length", "last": True},
        {**head, "op": "close"},
        {"id": 0, "op": "reset", "seed": 1, "split": "train", "task": None}
        | {"group": 0, "group_size": 1},
    ]


def test_each_episode_is_closed_once_unless_its_reset_was_refused():
    with Env() as env:
        env.reset(1, "reply = {'error': 'no such task'}")
        assert "no such task" in env.poll()["failed"]
        for id in (2, 3, 4, 5):
            env.start(id)
        env.ask(2)
        env.ask(3, "reply = {'error': 'broken'}")
        for id in (1, 2, 3, 4, 4):
            env.call("close", id=id)
        assert env.evaluate(5, "[r['id'] for r in seen if r['op'] == 'close']") == [2, 3, 4]


@pytest.mark.parametrize("seed", range(3))
def test_replies_in_any_order_and_any_pieces_reach_their_episodes(seed):
    order = random.Random(seed).sample(range(50), 50)
    answer_all = f"""
import random
pieces = random.Random({seed})
text = "".join(
    json.dumps({{"id": i, "messages": [{{"role": "user", "content": "é" * 99 * i}}]}},
               ensure_ascii=False) + pieces.choice(["\\n", "\\r\\n", "\\n\\n", "\\nnoise\\n"])
    for i in {order}).encode()
while text:
    text = text[os.write(1, text[:pieces.randint(1, 300)]):]
reply = None"""
    with Env() as env:
        for id in range(50):
            env.reset(id, answer_all if id == 49 else "reply = None")
        replies = [env.poll() for _ in order]
    assert [(r["id"], r["messages"][0]["content"]) for r in replies] == [
        (id, "é" * 99 * id) for id in order
    ]


def test_writes_do_not_wait_for_a_program_that_is_not_reading(tmp_path):
    with Env(folder=tmp_path) as env:
        env.reset(0, "import time\nwhile not os.path.exists('go'): time.sleep(0.01)")
        for id in range(1, 20):
            env.reset(id, "reply['messages'][0]['content'] = line #" + "x" * 200_000)
        (tmp_path / "go").touch()
        replies = [env.poll() for _ in range(20)]
    assert all(len(reply["messages"][0]["content"]) > 200_000 for reply in replies[1:])


def test_an_abandoned_episode_is_never_reported():
    with Env() as env:
        env.reset(1)
        env.call("close", id=1)
        env.start(2)
        env.idle()
    assert env.log == ""


@pytest.mark.parametrize(
    "line",
    [
        r"""\357\273\277{"id":1,"messages":[{"role":"user"}]}\r\n""",
        r""" { "messages" : [{"role":"user"}], "id" : 1.0, "error" : null }\n""",
        r"""{"id":1,"messages":[{"role":"user","content":"\377"}]}\n""",
        r"""{"id":1,"messages":[{"role":"user"}],"extra":NaN}\n""",
    ],
)
def test_ordinary_variations_are_accepted(line):
    with Env(shell(f"read line; printf '{line}'; cat >/dev/null")) as env:
        env.reset(1)
        assert env.poll()["messages"][0]["role"] == "user"


def test_the_last_line_needs_no_newline():
    with Env() as env:
        env.start(1)
        reply = env.ask(1, """os.write(1, b'{"id":1,"reward":2,"done":true}'); os._exit(0)""")
        assert reply["reward"] == 2


def test_stray_lines_are_logged_and_fail_nothing():
    strays = "print('hello \\x1b[2J'); print(7); print({'id': 1}); print(line); print('{\"id\":9}')"
    with Env() as env:
        pid = env.start(1, strays + "; print('warning', file=sys.stderr)")
        assert env.ask(1, strays)["reward"] == 1
        assert env.start(2) == pid
    for shown in ("hello ?[2J", "7", "{'id': 1}", '{"id":1,"op":"reset"', '{"id":9}'):
        assert f"env stdout: {shown}" in env.log
    assert "env stderr: warning" in env.log


def test_a_flood_is_bounded_in_the_log():
    with Env() as env:
        env.start(1, "for f in sys.stdout, sys.stderr: f.write(('x' * 999 + '\\n') * 5000)")
    assert len(env.log) < 60_000
    assert "stray lines not shown" in env.log and "standard error not shown" in env.log


def test_the_example_can_be_won_and_lost():
    with Env([sys.executable, "guess_env.py"], folder=HERE.parents[1] / "examples") as env:
        for id in range(10):
            env.reset(id, seed=id)
            reply, low, high, turns = env.poll(), 1, 20, 0
            while not reply["done"]:
                guess, turns = (low + high) // 2, turns + 1
                reply = env.ask(id, f"I say {guess}.", last=turns == 5)
                higher = reply["messages"] == [{"role": "user", "content": "Higher."}]
                low, high = (guess + 1, high) if higher else (low, guess - 1)
            assert (reply["reward"], reply["success"]) == (1, True)
        env.reset(10)
        env.poll()
        reply = env.ask(10, " ".join(map(str, range(1, 21))))
        assert (reply["reward"], reply["success"]) == (0, False)
