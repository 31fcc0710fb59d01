"""Draws the training reward of utilization.py's arms against wall time."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

Metrics = Sequence[Mapping[str, Any]]

SMOOTHED_STEPS = 7
PANELS = {
    "Against synchronous training": ("async", "sync"),
    "Without each correction": ("async", "no-importance", "no-limit", "neither"),
}
COLOURS = {
    "async": "#0072b2",
    "sync": "#555555",
    "no-importance": "#e69f00",
    "no-limit": "#009e73",
    "neither": "#cc79a7",
}


def smoothed_reward(metrics: Metrics, step: int) -> float:
    """Over the episodes that were delivered around a step, of which a step may have none."""
    total = count = 0.0
    for at in range(max(0, step - SMOOTHED_STEPS // 2), step + SMOOTHED_STEPS // 2 + 1):
        if at < len(metrics) and metrics[at]["reward"] is not None:
            episodes = metrics[at]["episodes"] - (metrics[at - 1]["episodes"] if at else 0)
            total += metrics[at]["reward"] * episodes
            count += episodes
    return total / count if count else float("nan")


def draw_arm(axes: Any, arm: str, runs: Sequence[Metrics]) -> None:
    steps = range(min(map(len, runs)))
    minutes = [statistics.fmean(run[step]["elapsed_s"] for run in runs) / 60 for step in steps]
    rewards = [[smoothed_reward(run, step) for run in runs] for step in steps]
    axes.plot(minutes, list(map(statistics.fmean, rewards)), label=arm, color=COLOURS[arm])
    lowest, highest = list(map(min, rewards)), list(map(max, rewards))
    axes.fill_between(minutes, lowest, highest, color=COLOURS[arm], alpha=0.15, linewidth=0)


def draw(arms: Mapping[str, Sequence[Metrics]], path: Path) -> None:
    """A line is the mean of the seeds, and its band their range."""
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "0", "font.size": 9})
    panels = {
        title: shown
        for title, names in PANELS.items()
        if len(shown := [n for n in names if n in arms]) > 1
    }
    panels = panels or {"Learning": list(arms)}
    figure = Figure(figsize=(4 * len(panels), 3), layout="constrained")
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for axes, (title, shown) in zip(row, panels.items(), strict=True):
        for arm in shown:
            draw_arm(axes, arm, arms[arm])
        axes.set(title=title, xlabel="Minutes", xlim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="lower right")
    row[0].set_ylabel("Training reward")
    figure.savefig(path, metadata={"Date": None})
