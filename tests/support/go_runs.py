"""Whole runs of the task `go` on a tiny board, and a referee for their games."""

import json
import re

from support import runs

DEFAULTS = {
    "task": "go",
    "run": "run",
    "go.size": 4,
    "go.komi": 1.5,
    "network.blocks": 1,
    "network.channels": 16,
    "rollout.visits": 4,
    "rollout.quick_visits": 2,
    "rollout.concurrency": 8,
    "learn.steps": 6,
    "learn.batch": 16,
    "learn.updates": 2,
    "learn.reuse": 2,
    "learn.window_fill": 40,
    "learn.publish_seconds": 0,
    "eval.every": 0,
    "eval.episodes": 6,
    "eval.visits": 2,
}


class GoRun(runs.Run):
    def __init__(self, headrace, home, settings=None):
        self.headrace, self.home = headrace, home
        self.config, self.folder = home / "go.yaml", home / "run"
        keys = DEFAULTS | (settings or {})
        home.mkdir(exist_ok=True)
        self.config.write_text(json.dumps({k: v for k, v in keys.items() if v is not None}))

    def scores(self):
        return runs.json_lines((self.folder / "evals.jsonl").read_text())

    def check_records(self, steps):
        """The ledger, the games and the metrics agree, and every step was paid for."""
        status, games, lines = self.status(), self.episodes(), self.metrics()
        assert status["step"] == steps
        assert [line["step"] for line in lines] == list(range(1, steps + 1))
        assert len({game["id"] for game in games}) == status["episodes"]["produced"]
        for fate in runs.FATES:
            assert sum(game["fate"] == fate for game in games) == status["episodes"][fate]
        longest = max(game["positions"] for game in games)
        for line in lines:
            admitted = sum(g["positions"] for g in games if g["step"] and g["step"] <= line["step"])
            assert line["admitted"] == admitted and line["drawn"] == 32 * line["step"]
            needed = max(40, line["drawn"] / 2)
            assert needed <= admitted < needed + longest
        return games


def parts(points):
    """The connected parts of a set of points, each with the points around it."""
    left = set(points)
    while left:
        part, around, todo = set(), set(), [left.pop()]
        while todo:
            x, y = todo.pop()
            part.add((x, y))
            around |= (near := {(x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)})
            todo += near & left
            left -= near
        yield part, around - part


def safe_stones(board, color):
    """Benson's algorithm."""
    chains = list(parts(p for p in board if board[p] == color))
    regions = list(parts(p for p in board if board[p] != color))
    while True:
        stones = {p for chain, _ in chains for p in chain}
        eyes = [
            (around, {p for p in region if not board[p]})
            for region, around in regions
            if around & board.keys() <= stones
        ]
        safe = [
            (chain, near)
            for chain, near in chains
            if sum(bool(around & chain) and empty <= near for around, empty in eyes) >= 2
        ]
        if len(safe) == len(chains):
            return stones
        chains = safe


def replay(sgf):
    """Checks every move, and returns the moves and the result by area."""
    size, komi = (float(re.search(rf"{key}\[(.*?)\]", sgf)[1]) for key in ("SZ", "KM"))
    board = {(x, y): "" for x in range(int(size)) for y in range(int(size))}
    moves, seen = re.findall(r";([BW])\[(\w*)\]", sgf), set()
    for number, (color, move) in enumerate(moves):
        assert color == "BW"[number % 2]
        if not move:
            continue
        point = tuple(ord(letter) - ord("a") for letter in move)
        assert board[point] == ""
        board[point] = color
        for side in ("BW"[1 - number % 2], color):
            for chain, near in list(parts(p for p in board if board[p] == side)):
                if not any(board.get(p) == "" for p in near):
                    assert side != color, "suicide"
                    board |= dict.fromkeys(chain, "")
        assert tuple(board.values()) not in seen
        seen.add(tuple(board.values()))
    passed = [move for _, move in moves[-2:]] == ["", ""]
    if not passed:
        safe = safe_stones(board, "B") | safe_stones(board, "W")
        board = {p: board[p] if p in safe else "" for p in board}
    for region, around in list(parts(p for p in board if not board[p])):
        colors = {board[p] for p in around if p in board}
        if len(colors) == 1:
            board |= dict.fromkeys(region, colors.pop())
    owners = list(board.values())
    lead = owners.count("B") - owners.count("W") - komi
    result = f"{'BW'[lead < 0]}+{abs(lead):g}" if lead else "0"
    return moves, result if passed or all(owners) else None
