"""`go gtp`, with tiny random networks."""

import contextlib
import random
import re
import subprocess
import threading

import pytest
from support.go_referee import GNUGO

COLUMNS = "ABCDEFGHJKLMNOPQRST"
VERTEX = r"(?:[A-T]\d+|pass)"
INFO = (
    rf"info move ({VERTEX}) visits (\d+) winrate \d+ prior \d+ lcb \d+ order (\d+) "
    rf"pv \1(?: {VERTEX})*"
)
ENDLESS = ("--visits", 10**9, "--memory", 4096)
# Black has 28 points to 21, but only 14 until it captures.
FINISHED = "..XXOO. .OXXO.. ..XXOO. ..XXO.. ..XXOO. .OXXO.. ..XXOO."


@pytest.fixture(scope="module")
def nets(tool, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nets")
    for kind in ("fast", "zero"):
        tool("go_random_network", folder / kind, kind, 7, 9)
    return folder


@pytest.fixture
def command(build, nets):
    def words(*options, net="fast"):
        usual = ("--threads", 1, "--seed", 1, "--memory", 8, "--resign", 0)
        return [str(w) for w in (build / "headrace", "go", "gtp", nets / net, *usual, *options)]

    return words


@pytest.fixture
def ask(headrace, command, tmp_path):
    """Returns the answers to a list of commands, or to bytes."""

    def run(script, *options, net="fast", visits=("--visits", 8)):
        text = script if isinstance(script, bytes) else "".join(f"{line}\n" for line in script)
        done = headrace(*command(*visits, *options, net=net)[1:], stdin=text, cwd=tmp_path)
        assert done.stdout.endswith("\n\n") and not done.stderr
        return [answer.rstrip(" ") for answer in done.stdout.split("\n\n")[:-1]]

    return run


@contextlib.contextmanager
def live(words):
    """Gives functions that write a line and read one."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(words, text=True, bufsize=1, **pipes) as engine:
        watchdog = threading.Timer(100, engine.kill)
        watchdog.start()

        def read():
            line = engine.stdout.readline()
            assert line.endswith("\n")
            return line[:-1]

        try:
            yield lambda line: print(line, file=engine.stdin), read
            engine.communicate()
            assert engine.returncode == 0
        finally:
            watchdog.cancel()
            engine.kill()


def set_up(drawing):
    rows = drawing.split()
    return [
        f"play {'b' if stone == 'X' else 'w'} {COLUMNS[x]}{len(rows) - y}"
        for y, row in enumerate(rows)
        for x, stone in enumerate(row)
        if stone != "."
    ]


def stones(shown, mark):
    rows = re.findall(r"^ ?(\d+) ([.XO ]+) \d+$", shown, re.M)
    return {f"{COLUMNS[x]}{y}" for y, row in rows for x, s in enumerate(row.split()) if s == mark}


def moves_in(line):
    """Checks a line of analysis, and returns the visits of its moves, in order."""
    found = [re.fullmatch(INFO, entry) for entry in re.split(" (?=info)", line)]
    assert all(found), line
    assert [int(entry[3]) for entry in found] == list(range(len(found)))
    return {entry[1]: int(entry[2]) for entry in found}


def test_framing(ask):
    script = (
        b"\xef\xbb\xbf1 protocol_version\r\n\r\n \t \n# a comment\n\t007\tna\x00m\x1be # too\n"
        + (b"2 name #" + b"x" * 100_000 + b"\n3 komi " + b"1" * 100_000 + b"\n")
        + (b"4 lz-analyze" + b" b" * 600 + b"\n")
        + b"5\n6 nonsense\n7name\nknown_command undo\nknown_command redo\n8 name"
    )
    too_long = "syntax error: a command may have 16384 bytes and 512 arguments"
    assert ask(script) == [
        *("=1 2", "=007 Headrace", "=2 Headrace", f"?3 {too_long}", f"?4 {too_long}"),
        *("?5 unknown command", "?6 unknown command", "? unknown command"),
        *("= true", "= false", "=8 Headrace"),
    ]
    assert ask(["quit", "name"]) == ["="]


def test_what_interfaces_ask_first(ask):
    version, listed, offered = ask(["1 version", "list_commands", "gogui-analyze_commands"])
    assert int(version.split(" ")[1].split(".")[1]) >= 15  # as Lizzie reads it
    assert {"lz-analyze", "lz-genmove_analyze", "time_left"} < set(listed[2:].split("\n"))
    extras = [line.split("/")[2] for line in offered[2:].split("\n")]
    ownership, policy, dead, score = ask([*set_up(FINISHED), *extras])[-4:]
    assert float(ownership.split("\n")[2].split()[1]) > 0.7
    assert [len(row.split()) for row in policy.split("\n")[1:]] == [7] * 7
    assert (dead, score) == ("= B2\nB6", "= W+2")


def test_sizes_and_komi_start_as_the_networks(ask):
    assert "SZ[7]KM[9]" in ask(["printsgf"])[0]
    script = ["boardsize 9", "boardsize 7 7", "boardsize 7 9", "boardsize 1", "boardsize 20"]
    assert ask(script) == ["=", "=", *["? unacceptable size"] * 3]
    assert ask(script, net="zero") == ["? unacceptable size", "=", *["? unacceptable size"] * 3]
    for size in (2, 19):
        assert re.fullmatch(f"= {VERTEX}", ask([f"boardsize {size}", "genmove b"])[1])


def test_a_refused_command_changes_nothing(ask, tmp_path):
    (tmp_path / "cut.sgf").write_text("(;SZ[7];B[aa];W[")
    (tmp_path / "large.sgf").write_text("(;SZ[9];B[aa])")
    ko = set_up(". . . . .XO XO.O .XO")
    wrong = """play w C2|play b B1|play b H1|play b A8|play b I1|play red A1|play b|play b resign
        play b A1 A2|genmove|genmove x|komi|komi nan|komi 1e9|komi 6,5|boardsize 9|boardsize -7
        boardsize 7.0|boardsize 99999999999999999999|clear_board now|undo 2|fixed_handicap 2
        place_free_handicap 2|set_free_handicap G7 G6|loadsgf|loadsgf none.sgf|loadsgf cut.sgf
        loadsgf large.sgf|loadsgf .|printsgf no/folder.sgf|time_settings 1 2|time_settings -1 0 0
        time_settings 1 1 x|time_left b x 0|time_left x 1 0|kgs-time_settings hourglass 1
        kgs-time_settings absolute|final_status_list all|lz-analyze x|lz-analyze interval
        lz-analyze w avoid b A1|lz-analyze allow b Z9 1|lz-analyze avoid b A1:pass 1
        lz-genmove_analyze w -1|kgs-genmove_cleanup x|reg_genmove 1|PLAY b G7"""
    wrong = ["play w B2", *(line.strip() for line in re.split("[|\n]", wrong))]
    state = ["showboard", "printsgf"]
    before, after = [*ko, "play b C2", *state], [*state, "genmove w"]
    answers = ask([*before, *wrong, *after], net="zero")
    assert all(answer.startswith("? ") for answer in answers[len(before) : -3])
    assert answers[len(before)] == "? illegal move"
    assert answers[-3:] == ask([*before, *after], net="zero")[-3:]


def random_commands(draw, size):
    def vertex(columns=size + 1):
        return draw.choice(COLUMNS[:columns]) + str(draw.randint(1, size))

    color = draw.choice(["b", "W", "Black", "white"])
    rare = [
        "clear_board",
        f"fixed_handicap {draw.randint(0, 10)}",
        # GNU Go keeps the stones before a fault in the list, so this one has none.
        f"set_free_handicap {vertex(size - 1)} {COLUMNS[size - 1]}{draw.randint(1, size)}",
        f"komi {draw.randint(-9, 9) / 2}",
    ]
    if draw.random() < 0.015:
        return ["clear_board", draw.choice(rare)]
    usual = [f"play {color} {vertex()}"] * 16 + ["undo", f"play {color} pass", f"genmove {color}"]
    return [draw.choice(rare[1:] if draw.random() < 0.03 else usual)]


@pytest.mark.parametrize("size", [3, 4, 7, 9])
def test_random_commands_against_gnugo(ask, size):
    draw = random.Random(size)
    script = [f"boardsize {size}"]
    script += [line for _ in range(700) for line in random_commands(draw, size)]
    ours = ask([line for one in script for line in (one, "showboard")], "--visits", 2)
    replay = [
        line.replace("genmove", "play") + answer[1:] if "genmove" in line else line
        for line, answer in zip(script, ours[::2], strict=True)
    ]
    theirs = subprocess.run(
        [GNUGO, "--mode", "gtp", "--chinese-rules", "--positional-superko"],
        input="".join(f"{line}\nlist_stones b\nlist_stones w\n" for line in replay),
        capture_output=True,
        text=True,
        timeout=100,
    ).stdout.split("\n\n")
    for number, line in enumerate(replay):
        answer, shown = ours[2 * number : 2 * number + 2]
        expected, black, white = theirs[3 * number : 3 * number + 3]
        assert answer[0] == expected[0], (number, line)
        assert stones(shown, "X") == set(black[1:].split()), (number, line)
        assert stones(shown, "O") == set(white[1:].split()), (number, line)


def test_handicaps(ask):
    script = ["fixed_handicap 5", "set_free_handicap A1 a1", "set_free_handicap A1 pass"]
    script += ["place_free_handicap 49", "place_free_handicap 12", "showboard", "undo", "printsgf"]
    *refusals, placed, shown, undone, record = ask(script)
    assert [refusal[2:9] for refusal in refusals] == ["invalid", "bad ver", "bad ver", "invalid"]
    assert stones(shown, "X") == set(placed[2:].split()) and len(placed.split()) == 13
    assert "White (O) to move" in shown and undone == "? cannot undo" and "HA[12]" in record


def test_files(ask, tmp_path):
    game = ["boardsize 9", "komi 0.5", "fixed_handicap 2", "play w A1", "play w B1", "genmove b"]
    shown = ask([*game, "printsgf my  game 2", "showboard"])[-1]
    script = ["loadsgf my  game 2", "showboard", "loadsgf my  game 2 2", "showboard", "undo"]
    _, whole, _, part, _, start = ask([*script, "showboard"])
    assert whole == shown
    assert stones(part, "O") == {"A1"} and "White (O) to move" in part
    assert stones(start, "O") == set() and stones(start, "X") == {"C3", "G7"}
    (tmp_path / "bad.sgf").write_text("(;SZ[7]\n;B[aa];W[aa])")
    assert ask(["loadsgf bad.sgf"])[0].startswith("? cannot load file: bad.sgf: line 2")


def test_a_seed_repeats_and_reg_genmove_plays_nothing(ask):
    script = ["reg_genmove b", "undo", *["genmove b"] * 5, "showboard"]
    answers = ask(script, "--visits", 30)
    assert answers == ask(script, "--visits", 30) and answers[1] == "? cannot undo"
    assert stones(answers[-1], "X") == {answer[2:] for answer in answers[2:-1]} - {"pass"}


@pytest.mark.parametrize("net", ["fast", "zero"])
def test_dead_stones_stay_dead_after_passes(ask, net):
    final = ["final_score", "final_status_list dead", "final_status_list alive"]
    start, passes = ["komi 0.5", *set_up(FINISHED)], ["play b pass", "play w pass"]
    before = ask([*start, *final], net=net)[-3:]
    assert before[:2] == ["= B+6.5", "= B2\nB6"]
    assert [len(chain.split()) for chain in before[2][2:].split("\n")] == [14, 11]
    assert ask([*start, *passes, *final], net=net)[-3:] == before
    assert ask([*start, "final_score", "komi 7", "final_score"], net=net)[-1] == "= 0"


def test_it_passes_on_dead_stones_only_when_told_to_or_winning(ask):
    start = ["komi 0.5", *set_up(FINISHED), "play w pass"]
    assert ask([*start, "genmove b"])[-1] != "= pass"
    assert ask([*start, "genmove b"], "--pass-early")[-1] == "= pass"
    assert ask([*start, "kgs-genmove_cleanup b"], "--pass-early")[-1] != "= pass"
    assert ask([*start, "komi -20", "genmove b"])[-1] == "= pass"


def test_a_network_that_wants_to_pass_still_captures(ask, nets):
    """Leela Zero's format: every weight is 0 but the bias of the pass."""
    sizes = [18 * 9, 1, 1, 1, *[9, 1, 1, 1] * 2, 2, 2, 2, 2, 98 * 50, 50, 1, 1, 1, 1]
    lines = ["1", *(" ".join("0" * size) for size in [*sizes, 49 * 256, 256, 256, 1])]
    lines[18] = "0 " * 49 + "20"
    (nets / "passer").write_text("\n".join(lines) + "\n")

    def reply(komi, move):
        return ask([f"komi {komi}", *set_up(FINISHED), move], "--visits", 1, net="passer")[-1]

    assert reply(-20, "genmove b") == reply(20, "genmove b") == "= pass"
    assert "= pass" not in (reply(0.5, "genmove b"), reply(-20, "kgs-genmove_cleanup b"))


def test_resigning(ask):
    lost = ["boardsize 5", *set_up("OOOOO O.O.O OOOOO OOOOO XX..X"), "reg_genmove b"]
    assert ask(lost, "--visits", 2000, "--resign", 0.3)[-1] == "= resign"
    assert ask(lost, "--visits", 2000)[-1] != "= resign"


def test_a_clock_replaces_the_default_visits(ask):
    def visits(*script):
        answer = ask([*script, "lz-genmove_analyze b"], "--lag", 5, visits=())[-1]
        return sum(moves_in(answer.split("\n")[-2]).values())

    assert visits("time_settings 0 5 1") == visits("kgs-time_settings byoyomi 0 5 3") == 0
    assert visits("time_settings 9999 0 0", "time_left b 4 0", "time_left w 9999 0") == 0
    assert visits("time_settings 0 5 1", "time_settings 0 5 0", "time_left b 0 0") == 1599


def test_analysis_streams_until_input_arrives(command):
    with live(command("--visits", 1, "--threads", 2, "--memory", 1)) as (write, read):
        write("3 lz-analyze w 1")
        assert read() == "=3"
        totals = [sum(moves_in(read()).values()) for _ in range(10)]  # on, when the tree is full
        assert totals == sorted(totals) and totals[-1] > 1
        write("")
        while line := read():
            moves_in(line)
        write("lz-analyze 1")  # which the end of the input stops
        assert read() == "="


def test_input_makes_it_move_now(command):
    with live(command(*ENDLESS)) as (write, read):
        write("4 lz-genmove_analyze b 1")
        assert read() == "=4"
        best = moves_in(read())
        write("5 name")
        while (line := read()).startswith("info"):
            best = moves_in(line)
        assert [line, read(), read()] == [f"play {next(iter(best))}", "", "=5 Headrace"]


def test_arguments_of_analysis(ask):
    def analyze(arguments):
        answer, shown = ask([f"lz-genmove_analyze {arguments}", "showboard"], "--visits", 40)
        *_, info, played = answer.split("\n")
        return moves_in(info), played[5:], shown

    moves, played, shown = analyze("white interval 50 minmoves 50")
    assert len(moves) == 50 and sum(moves.values()) == 39 and stones(shown, "O") == {played}
    moves, played, _ = analyze("b 50 allow b b2:a1,G7 1 avoid w C3 9 minmoves 50")
    assert set(moves) == {"A1", "A2", "B1", "B2", "G7"} and played in moves
    assert sum(moves.values()) == 39
    barred = "lz-genmove_analyze b allow b A1 1 allow w G7 2"
    narrow, _, free = ask([barred, "undo", "lz-genmove_analyze b"])
    assert " pv A1 G7 " in narrow and len(moves_in(free.split("\n")[-2])) > 1
    assert analyze("avoid b A1:G7,resign 2")[1] == "pass"
    assert ask(["lz-analyze 0"]) == ["="]


def test_bad_options_leave_standard_output_empty(headrace, nets):
    for words in ([nets / "none"], [nets / "fast", "--visits", 0], [nets / "fast", "--lag", -1]):
        assert headrace("go", "gtp", *words, status=2).stdout == ""
