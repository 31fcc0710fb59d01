import json
import runpy
import shlex

import pytest
from conftest import ROOT, run
from support.runs import json_lines
from support.starter import do_the_main_job, write_model

STARTER = ROOT / "src/cli/starter"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def test_the_starter_trains_evaluates_and_exports(headrace, tmp_path):
    do_the_main_job(headrace, tmp_path / "new/task")


def test_the_printed_commands_can_be_pasted(headrace, tmp_path):
    folder = tmp_path / "it's $mine"
    said = headrace("init", folder.name, cwd=tmp_path).stdout
    assert contents(folder) == contents(STARTER)
    go_there, first, *_, last = said.split("Next:\n")[1].splitlines()
    assert run("sh", "-c", f"{go_there} && pwd", cwd=tmp_path).stdout == f"{folder}\n"
    keys = f"model={write_model(tmp_path / 'model')}", "rollout.max_length=128", "eval.episodes=1"
    assert "success" in headrace(*shlex.split(first, comments=True)[1:], *keys, cwd=folder).stdout
    config = json.loads(headrace("config", "starter.yaml", "--json", cwd=folder).stdout)
    assert folder / shlex.split(last)[2] == folder / config["run"]


def test_the_default_is_this_folder(headrace, tmp_path):
    said = headrace("init", "--json", cwd=tmp_path).stdout
    assert (tmp_path / json.loads(said)["config"]).samefile(tmp_path / "starter.yaml")


@pytest.mark.parametrize("is_link", [False, True])
def test_nothing_is_replaced(headrace, tmp_path, is_link):
    mine = tmp_path / "reward.py"
    mine.symlink_to("elsewhere") if is_link else mine.write_text("mine")
    assert f"{mine} exists" in headrace("init", tmp_path, status=2).stderr
    assert list(tmp_path.iterdir()) == [mine] and (is_link or mine.read_text() == "mine")


def test_a_failed_write_leaves_nothing(build, tmp_path):
    limit = (STARTER / "train.jsonl").stat().st_size - 1
    done = run("prlimit", f"--fsize={limit}", build / "headrace", "init", tmp_path, status=1)
    assert "train.jsonl" in done.stderr and not list(tmp_path.iterdir())


def test_a_bad_folder_is_refused(headrace):
    assert f"{__file__} is not a folder" in headrace("init", __file__, status=2).stderr
    assert "DIR is empty" in headrace("init", "", status=2).stderr


def test_the_held_out_rows_are_new_and_the_reward_knows_their_answers():
    train, test = (
        json_lines((STARTER / f"{name}.jsonl").read_text()) for name in ["train", "test"]
    )
    assert not {row["prompt"] for row in train} & {row["prompt"] for row in test}
    reward = runpy.run_path(STARTER / "reward.py")["reward"]
    for row in train + test:
        replies = [f"It is {row['answer']}.", row["prompt"], "0"]
        assert reward(replies, answer=[row["answer"]] * 3) == [1, 0.2, 0]
