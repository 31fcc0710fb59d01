"""The test of the `code` environment that must crowd a core."""

import os

from env.code_harness import Code, need_sandbox

ROW = {"prompt": "Go.", "tests": ["assert answer == 1"]}


def test_waiting_for_a_busy_core_is_not_charged():
    need_sandbox()
    core = {min(os.sched_getaffinity(0))}
    # Four of these on one core take 0.8 s each.
    program = "import time\nwhile time.process_time() < 0.2: pass\nanswer = 1"
    options = {"seconds": 0.6, "jobs": 4}
    with Code(options, preexec_fn=lambda: os.sched_setaffinity(0, core)) as code:
        ids = [code.begin(ROW)[0] for _ in range(4)]
        for id in ids:
            code.step(id, program)
        replies = [code.poll() for _ in ids]
    assert all(reply["success"] for reply in replies), replies
