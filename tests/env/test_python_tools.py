"""`env.python` with tools and classes: where they run, and what a hang or a crash costs."""

import json
import os
import sys

import pytest
from env_harness import descendants, eventually, is_alive, without_watchdogs
from python_harness import SECTION, TOOLS, PythonEnv, calling


def results(env, ids, name, code):
    for id in ids:
        env.say(id, calling(name, code=code))
    return [reply["messages"][0]["content"] for reply in env.gather(ids)]


def test_the_models_mistakes_come_back_as_results(tmp_path):
    with PythonEnv(tmp_path, TOOLS, SECTION, max_output=200) as env:
        (id,) = env.begin()
        assert [tool["function"]["name"] for tool in env.prompts[0]["tools"]] == ["run", "wait"]
        main = "threading.current_thread() is threading.main_thread()"
        assert env.use(id, "run", code=main) == "True"
        for name in ("run", "wait"):
            assert env.use(id, name, code="1/0") == "Error: ZeroDivisionError: division by zero"
        assert env.use(id, "reward").endswith("no tool named reward. The tools are: run, wait.")
        assert env.use(id, "run") == "Error: run is missing the argument code."
        assert "no argument named x" in env.use(id, "run", code="1", x=2)
        assert env.use(id, "run", code=r"'<|im_end|>\0\ud800'") == "<|im_end|>\0?"
        long = env.use(id, "run", code="'é' * 10**6")
        assert long == "é" * 76 + "\n[output cut: 1999848 more bytes]"
        env.say(id, "<tool_call>{broken")
        assert "malformed" in env.poll()["messages"][0]["content"]
        env.say(id, calling("run", code="open('ran', 'w').close()"), last=True)
        assert env.poll()["reward"] == 1
    (turns,) = json.loads((tmp_path / "completions.json").read_text())
    assert [turn["role"] for turn in turns] == ["assistant", "tool"] * 9 + ["assistant"]
    assert turns[15]["content"] == long and (tmp_path / "ran").exists()


def test_calls_that_block_run_side_by_side_within_the_bound(tmp_path):
    with PythonEnv(tmp_path, TOOLS, SECTION | {"workers": 3}) as env:
        ids = env.begin(7)
        assert len(set(results(env, ids, "run", "meet(3)"))) == 3
        assert len(set(results(env, ids[:2], "wait", "meet(5)"))) == 2


@pytest.mark.slow
def test_a_hanging_tool_or_reward_is_stopped_and_holds_up_no_other(tmp_path):
    child = "subprocess.run(['sh', '-c', 'echo $$ > child; exec sleep 1000'])"
    (tmp_path / "child").touch()
    hangs = [
        calling("run", code=child),
        calling("wait", code="asyncio.sleep(1000)"),
        calling("wait", code="time.sleep(1000)"),
        calling("act", code="setattr(self, 'kept', 5) or time.sleep(1000)"),
    ]
    with PythonEnv(tmp_path, TOOLS, SECTION | {"environment": "Box"}, timeout=1) as env:
        held, *ids = env.begin(5)
        (stuck,) = env.begin()
        env.say(held, "done")
        env.say(stuck, "hang")
        for id, message in zip(ids, hangs, strict=True):
            env.say(id, message)
        failed, *replies = env.gather([stuck, *ids])
        assert "reward took longer than 1 s" in failed["failed"]
        for reply in replies:
            assert "took longer than 1 s" in reply["messages"][0]["content"]
        if child := (tmp_path / "child").read_text():
            eventually(lambda: not is_alive(int(child)))
        assert env.use(ids[3], "act", code="self.kept") == "5"
        for id in ids:
            env.say(id, "done")
        assert [reply["reward"] for reply in env.gather([held, *ids])] == [1] * 5


def test_a_crash_costs_only_its_own_call(tmp_path):
    with PythonEnv(tmp_path, TOOLS, SECTION | {"workers": 2}) as env:
        innocent, guilty = env.begin(2)
        assert "signal 9" in env.use(guilty, "run", code="os.kill(os.getpid(), 9)")
        env.say(innocent, calling("wait", code="gate()"))
        eventually((tmp_path / "arrived").exists)
        assert "exited with status 7" in env.use(guilty, "wait", code="os._exit(7)")
        (tmp_path / "open").touch()
        assert env.poll()["messages"][0]["content"].isdigit()


def test_instances_get_a_worker_each_until_the_bound(tmp_path):
    section = {"rewards": "reward", "environment": "Box", "workers": 3}
    with PythonEnv(tmp_path, TOOLS, section) as env:
        first = env.begin(3)
        pids = results(env, first, "act", "meet(3)")
        second = env.begin(3)
        assert sorted(results(env, second, "act", "os.getpid()")) == sorted(pids)
        env.say(first[0], calling("act", code="os._exit(1)"))
        assert "instance went with it" in env.poll()["failed"]
        assert sorted("failed" in reply for reply in env.finish(second)) == [False, False, True]


def test_rewards_use_instances_that_cannot_be_pickled(tmp_path):
    code = """
        import dataclasses, socket, sqlite3
        @dataclasses.dataclass
        class Point:
            x: int
        class Shop:
            made = 0
            def __init__(self, table):
                Shop.made += 1
                self.db, self.lock = sqlite3.connect(":memory:"), threading.Lock()
                self.ends, self.point = socket.socketpair(), Point(3)
                self.db.execute(f"create table {table} (n)")
            def reset(self, start):
                self.db.execute("delete from t")
                self.add(start)
                return " Add."
            def add(self, n: int):
                self.db.execute("insert into t values (?)", (n,))
            @property
            def total(self):
                return self.db.execute("select sum(n) from t").fetchone()[0]
            async def _later(self, value):
                return await asyncio.sleep(0, value)
            def get_reward(self):
                return self.bonus
        def total(environments, **_):
            for each in environments:
                assert isinstance(each, Shop) and not isinstance(each, Point) and each
                assert each.point == Point(3) and type(each.point) is Point
                assert each.ends[0].fileno() > 2 and getattr(each, "absent", 1) == 1
                assert "lock" in vars(each) and each.made == 1
                with each.lock:
                    assert each.lock.locked()
                try:
                    each.db.execute("nonsense")
                except sqlite3.OperationalError:
                    each.bonus = len(list(each.db.execute("select * from t")))
            return [each.total for each in environments]
        async def later(environments):
            return await asyncio.gather(*(each._later(100) for each in environments))
    """
    section = {"rewards": ["total", "later"], "environment": "Shop"}
    row = {"prompt": [{"role": "user", "content": "Go."}], "start": 10}
    with PythonEnv(tmp_path, code, section, options={"arguments": {"table": "t"}}) as env:
        for _ in range(2):
            ids = env.begin(2, row)
            assert env.prompts[0]["messages"] == [{"role": "user", "content": "Go. Add."}]
            assert [tool["function"]["name"] for tool in env.prompts[0]["tools"]] == ["add"]
            assert "no tool named get_reward" in env.use(ids[0], "get_reward")
            env.use(ids[1], "add", n=5)
            assert [reply.get("rewards") for reply in env.finish(ids)] == [
                {"total": 10, "later": 100, "Shop": 1},
                {"total": 15, "later": 100, "Shop": 2},
            ]


def test_a_group_gets_one_problem_and_a_failed_reset_only_itself(tmp_path):
    code = """
        class Plain:
            def reset(self, broken=False):
                assert not broken
                return f"{random.random()} {random.random()}"
            def get_reward(self):
                return 1
        class Async(Plain):
            async def reset(self):
                first = random.random()
                await asyncio.sleep(0.01)
                return f"{first} {random.random()}"
        games = {"plain": Plain, "async": lambda: Async()}
    """
    with PythonEnv(tmp_path, code, {"environment": "games", "workers": 1}) as env:
        problems = set()
        for seed in (1, 2):
            for name in ("plain", "async"):
                ids = env.begin(3, {"environment": name}, seed)
                problems |= {(seed, reply["messages"][0]["content"]) for reply in env.prompts}
                assert env.finish(ids[:1])[0]["success"]
        assert len(problems) == len({text for _, text in problems}) == 2
        env.begin(2, {"environment": "plain", "broken": True})
        assert all("Plain.reset raised AssertionError" in each["failed"] for each in env.prompts)
        assert env.finish(ids[1:])[0]["rewards"] == {"Async": 1}
    assert env.log.count("Traceback") == 1


def test_idle_workers_are_dismissed(tmp_path):
    impatient = tmp_path / "impatient"
    impatient.write_text(
        f"#!{sys.executable}\nimport sys\nsys.path[0] = sys.argv[3]\n"
        "from headrace.host import __main__, pool\npool.IDLE_SECONDS = 0.1\n__main__.main()\n"
    )
    impatient.chmod(0o755)
    with PythonEnv(tmp_path, TOOLS, SECTION, interpreter=impatient) as env:
        pids = results(env, env.begin(3), "run", "meet(3)")
        eventually(lambda: sum(os.path.exists(f"/proc/{pid}") for pid in pids) == 1)


@pytest.mark.parametrize("killed", [False, True])
def test_no_process_outlives_the_run(tmp_path, killed):
    with PythonEnv(tmp_path, TOOLS, SECTION | {"environment": "Box"}) as env:
        busy, idle = env.begin(2)
        keep = "setattr(self, 'kept', __import__('tempfile').TemporaryDirectory(dir='.'))"
        env.use(idle, "act", code=keep)
        daemon = "subprocess.getoutput('setsid sleep 40 >/dev/null 2>&1 & echo $!')"
        daemon = int(env.use(idle, "run", code=daemon))
        apart = "subprocess.run('touch started; exec sleep 40', shell=1, start_new_session=1)"
        env.say(busy, calling("run", code=apart))
        eventually((tmp_path / "started").exists)
        processes = [daemon, *without_watchdogs(descendants(env.process.pid))]
        assert len(processes) >= 7 and is_alive(daemon)
        if killed:
            env.process.kill()
            env.process.wait()
    eventually(lambda: not any(map(is_alive, processes)))
    assert killed or not list(tmp_path.glob("tmp*"))


def test_completions_hold_the_turns_that_an_mcp_server_answered(tmp_path):
    server = """if True:
        import json, sys
        for request in map(json.loads, sys.stdin):
            result = {
                "protocolVersion": request.get("params", {}).get("protocolVersion"),
                "capabilities": {"tools": {}},
                "tools": [{"name": "far", "inputSchema": {"type": "object"}}],
                "content": [{"type": "text", "text": "from afar"}],
            }
            if "id" in request:
                print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}))
    """
    mcp = {"command": [sys.executable, "-ISuc", server]}
    with PythonEnv(tmp_path, TOOLS, SECTION, mcp=mcp) as env:
        (id,) = env.begin()
        said = [env.use(id, "far"), env.use(id, "run", code="1"), env.use(id, "far")]
        assert env.finish([id])[0]["reward"] == 1
    (turns,) = json.loads((tmp_path / "completions.json").read_text())
    assert [turn["content"] for turn in turns[1::2]] == said == ["from afar", "1", "from afar"]
