"""Finished runs that the dashboard's tests share."""

import functools

import pytest
from support.dashboard import showing
from support.go_runs import GoRun
from support.runs import Run

MARKUP = '<img src=x onerror="window.broken=1"><script>window.broken=1</script></pre>&amp;'
# Reports, and so the timeline's lines, come five times a lease.
OFTEN = {"fleet.lease": 0.5}


@pytest.fixture(scope="module")
def agent_run(headrace, tmp_path_factory):
    rows = [{"prompt": f"{i}", "parts": {MARKUP[:40]: i}} for i in range(6)]
    rows += [{"reward": 0.25}, {"fault": "error", "error": MARKUP}]
    rows += [{"prompt": MARKUP + "0", "reply": MARKUP + "a"}]
    settings = {"learn.steps": 16, "learn.max_staleness": 0, "rollout.max_length": 200}
    settings |= {"learn.bucket": 256, "eval.every": 8, "eval.data": "rows.jsonl"}
    home = tmp_path_factory.mktemp("agent")
    run = Run(headrace, home, settings | OFTEN, rows=rows, env={"delay": 0.03})
    run.train()
    return run


@pytest.fixture(scope="module")
def go_run(headrace, tmp_path_factory):
    run = GoRun(headrace, tmp_path_factory.mktemp("go"), {"eval.every": 3, "run": "games"})
    run.folder = run.home / "games"
    run.train()
    return run


@pytest.fixture(scope="session")
def ui(build):
    """with ui(run.folder) as dashboard: ..."""
    return functools.partial(showing, build / "headrace")
