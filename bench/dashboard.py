#!/usr/bin/env python3
"""Times the dashboard in headless Chromium, on a run of a million episodes.

It trains a tiny model for that long, unless FOLDER has the run already, which takes 3 GB. A round
starts a new `headrace ui`, with the files cached. A time runs from opening the address until the
page shows the whole answer. Run it with the Python of the tests, which has Selenium.

  build/venv/bin/python bench/dashboard.py /tmp/million
"""

import importlib
import json
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from programs import ROOT, json_lines, make_parser, positive, print_table, progress, run

GROUP_SIZE, BATCH = 8, 4
SEARCHED = "#foot:not(:empty):not(:has(.searching))"
# The part of the address, and what is on the page once it is done.
VIEWS = {
    "Curves, first shown": ("", "figure"),
    "Curves, once every step is read": ("", "#learning:has(figure):not(:has(.reading))"),
    "Curves, for the next visitor": ("", "#learning:has(figure):not(:has(.reading))"),
    "Timeline and verdict": ("view=waiting", ".lane"),
    "The newest groups": ("view=episodes", ".episode"),
    "The first steps' groups": ("view=episodes&max_step=10", ".episode"),
    "A reward of one episode in 100,000": ("view=episodes&min_reward=2", SEARCHED),
    "A range that no header rules out": ("view=episodes&min_reward=0.4&max_reward=0.6", SEARCHED),
}


def train(headrace: Path, home: Path, episodes: int, support: Any) -> None:
    support.write_model(home / "model")
    config = {
        "model": "./model",
        "run": "run",
        "chat_template": "template.jinja",
        "env": {"command": [sys.executable, str(ROOT / "bench" / "talkative_env.py")]},
        "rollout": {"group_size": GROUP_SIZE, "max_tokens": 1, "max_length": 16},
        "learn": {"steps": episodes // (GROUP_SIZE * BATCH), "batch": BATCH, "lora_rank": 1},
    }
    (home / "template.jinja").write_text("{% for m in messages %}{{ m.content }}{% endfor %}")
    (home / "million.yaml").write_text(json.dumps(config))
    run([headrace, "train", home / "million.yaml", "learn.checkpoint_every=5000"])


def await_element(browser: Any, selector: str) -> None:
    """Looks from within the page, in turns that are shorter than the driver's patience."""
    script = """const [selector, done] = arguments, end = Date.now() + 10000;
        (function look() {
            const found = document.querySelector(selector) !== null;
            found || Date.now() > end ? done(found) : setTimeout(look, 5);
        })();"""
    if not any(browser.execute_async_script(script, selector) for _ in range(60)):
        sys.exit(f"the page has not shown {selector} in ten minutes")


def time_views(browser: Any, url: str) -> dict[str, float]:
    seconds, start = {}, 0.0
    for name, (place, selector) in VIEWS.items():
        if "once" not in name:
            browser.get("about:blank")
            start = time.monotonic()
            browser.get(f"{url}/#{place}")
        await_element(browser, selector)
        seconds[name] = time.monotonic() - start
    return seconds


def peak_mebibytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where the run is kept")
    parser.add_argument("--episodes", type=positive, default=1_000_000)
    parser.add_argument("--rounds", type=positive, default=5)
    args = parser.parse_args()
    sys.path.append(str(ROOT / "tests"))
    dashboards = importlib.import_module("support.dashboard")
    progress("training")
    train(args.headrace, args.folder, args.episodes, importlib.import_module("support.tiny_models"))
    folder = args.folder / "run"
    [status] = json_lines([args.headrace, "status", folder, "--json"])
    rounds = defaultdict(list)
    with dashboards.chromium() as browser:
        for number in range(args.rounds):
            progress(f"round {number + 1}")
            with dashboards.showing(args.headrace, folder) as dashboard:
                for name, seconds in time_views(browser, dashboard.url).items():
                    rounds[f"{name}, s"].append(seconds)
                rounds["The server's peak, MiB"].append(peak_mebibytes(dashboard.process.pid))
    result = {
        "Episodes stored": status["episodes"]["produced"] - status["trimmed"],
        "Steps": status["step"],
        "Store, MB": (folder / "store.db").stat().st_size // 10**6,
    } | {name: round(statistics.median(values), 2) for name, values in rounds.items()}
    if args.json:
        print(json.dumps(result))
    else:
        print_table([["", "Median"], *([name, f"{value:,}"] for name, value in result.items())])


if __name__ == "__main__":
    main()
