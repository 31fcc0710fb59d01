"""The dashboard in headless Chromium."""
# ruff: noqa: F811

import shutil
import time

import pytest
from support.dashboard import chromium
from support.runs import Run, wait_until
from ui_cases import MARKUP, OFTEN, agent_run, go_run, ui  # noqa: F401

pytestmark = pytest.mark.slow


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, url):
        self.browser.get("about:blank")
        self.browser.get(url)

    def read(self, selector, what="textContent"):
        """In one call, as the page may redraw between two."""
        script = f"return [...document.querySelectorAll(arguments[0])].map(e => e.{what})"
        return self.browser.execute_script(script, selector)

    def wait(self, selector, condition=bool, what="textContent"):
        deadline = time.monotonic() + 60
        while not condition(found := self.read(selector, what)):
            assert time.monotonic() < deadline, (selector, found, self.read("body", "innerText"))
            time.sleep(0.02)
        return found

    def find(self, selector):
        self.wait(selector)
        return self.browser.find_element("css selector", selector)

    def go(self, tab):
        self.find(f"nav button:nth-child({tab})").click()

    def errors(self):
        return [entry for entry in self.browser.get_log("browser") if entry["level"] == "SEVERE"]

    def check_clean(self, url):
        """No text became markup, nothing came from elsewhere, and no script failed."""
        assert self.read("body img, body script") == [] and self.errors() == []
        assert not self.browser.execute_script("return window.broken")
        script = "return performance.getEntriesByType('resource').map(entry => entry.name)"
        assert all(name.startswith(url) for name in self.browser.execute_script(script))


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    browser.get("about:blank")
    browser.get_log("browser")
    return Page(browser)


def test_it_answers_the_three_questions_and_shows_text_as_text(page, agent_run, ui, tmp_path):
    name = MARKUP[:40]
    with ui(agent_run.folder, shutil.copytree(agent_run.folder, tmp_path / name)) as dashboard:
        page.open(dashboard.url)
        titles = page.wait("figure", what="dataset.title")
        wanted = "Reward", "Held-out success", "Loss", "Entropy", "Sampled length"
        assert {*wanted, "Importance weight"} <= set(titles)
        lines = page.read("[data-title=Loss] .line", "points.length")
        assert lines == [16, 16] and page.read("td b") == ["run", name]
        page.find("summary").click()
        page.wait("details figure", lambda found: f"reward/{name}" in found, "dataset.title")
        page.find(".chip:nth-child(2)").click()
        page.wait("[data-title=Loss] .line", lambda found: len(found) == 1)

        page.go(2)
        assert {"Learner", "Actor", "Tools"} <= set(page.wait(".lane", what="dataset.title"))
        assert {"Utilisation", "Queue depth", "Staleness"} <= set(page.read("figure b"))
        assert dashboard.get("advice")["measured"]["explanation"] in page.read("#verdict")[0]
        assert {"learner", "actor"} <= set(page.read(".workers td"))

        page.go(3)
        episodes = agent_run.episodes()
        newest = max(e["group"] for e in episodes if e["step"])
        assert page.wait("#detail h2") == [f"Group {newest}"]
        assert len(page.read(".episode")) == 4 and len(page.read(".row")) == 25
        page.find("#foot button").click()
        page.wait(".row", lambda rows: len(rows) > 25)
        marked = next(e for e in episodes if MARKUP in str(e["messages"][0]["content"]))
        page.find(f".row[data-group='{marked['group']}']").click()
        page.wait(".shared pre", lambda found: MARKUP + "0" in found)
        assert MARKUP + "a" in page.read(".message.tool pre")
        page.check_clean(dashboard.url)

        page.find("[name=fate] [value=failed]").click()
        page.find("form.controls button").click()
        assert set(page.wait(".error")) == {f"the environment reported an error: {MARKUP}"}
        page.find("[name=fate] [value='']").click()
        for field, value in {"min_reward": "0.6", "min_step": "3", "max_step": "9"}.items():
            page.find(f"[name={field}]").send_keys(value)
        page.find("form.controls button").click()
        ids = [str(g["id"]) for g in dashboard.groups(min_reward=0.6, min_step=3, max_step=9)]
        assert ids and page.wait(".row", lambda found: found == ids, "dataset.group")
        page.browser.refresh()
        page.wait(".row", lambda found: found == ids, "dataset.group")
        page.check_clean(dashboard.url)


def test_audits_advice_comes_with_its_warnings(page, agent_run, toy, ui, tmp_path):
    folder = shutil.copytree(agent_run.folder, tmp_path / "audited")
    aimless = toy({"learn.batch": 1, "rollout.concurrency": 8}, env={"reward": 1})
    aimless.headrace("audit", aimless.config, "--threads=1", "--seconds=0", "--save")
    shutil.copy(aimless.folder / "audit.json", folder)
    with ui(folder) as dashboard:
        page.open(dashboard.url)
        page.go(2)
        assert page.wait("#audit p code")[0].startswith("learn.max_staleness=")
        assert any("would learn nothing" in text for text in page.read("#audit .error"))
        page.check_clean(dashboard.url)


def test_go_has_elo_and_a_board(page, go_run, ui):
    with ui(go_run.folder) as dashboard:
        page.open(dashboard.url)
        assert len(page.wait("[data-title=Elo] circle")) == len(go_run.scores())
        assert not page.read("[data-title='Held-out success']")
        page.go(3)
        shown = page.wait("#detail h2")[0].removeprefix("Game ")
        positions = dashboard.get("group", id=shown)[0]["game"]["positions"]
        assert f"Move {len(positions) - 1} of" in page.wait("#move")[0]
        assert len(page.read(".board .white")) == positions[-1]["stones"].count("W")
        page.find("[aria-label=First]").click()
        assert page.read(".board circle") == []
        move = next(i for i, p in enumerate(positions) if p["stones"].strip("."))
        for _ in range(move):
            page.find("[aria-label=Forward]").click()
        column, row = positions[move]["move"]
        [centre] = page.read(".board .black, .board .white", "outerHTML")
        assert f'cx="{"ABCD".index(column) + 1}" cy="{5 - int(row)}"' in centre
        page.find(".game button:nth-child(3)").click()
        page.wait("#move", lambda found: not found[0].startswith(f"Move {move} "))
        page.check_clean(dashboard.url)


def test_rows_of_a_supervised_run_are_shown(page, headrace, ui, tmp_path):
    chat = [{"role": "user", "content": "q"}, {"role": "assistant", "content": MARKUP[:30]}]
    rows = [{"messages": chat}] * 8
    unused = dict.fromkeys(["env.command", "rollout.group_size", "rollout.max_tokens"])
    run = Run(headrace, tmp_path, {"task": "sft", **unused}, rows=rows)
    run.train()
    with ui(run.folder) as dashboard:
        page.open(dashboard.url)
        assert "Loss" in page.wait("figure", what="dataset.title")
        page.go(2)
        page.wait(".workers td")
        page.go(3)
        assert any(MARKUP[:30] in text for text in page.wait(".episode pre"))
        page.check_clean(dashboard.url)


def test_a_live_run_grows_on_the_page_behind_its_token(page, toy, ui):
    run = toy({"learn.steps": 10**6, "learn.max_staleness": 0} | OFTEN, env={"delay": 0.05})
    with run.training() as process:
        wait_until(run.steps_done, process)
        with ui(run.folder, "--token=s3cret") as dashboard:
            page.open(dashboard.url)
            page.wait("#door:not([hidden])")
            page.find("#door input").send_keys("wrong\n")
            page.wait("#trouble:not([hidden])", lambda found: found == ["That is not the token."])
            assert not page.read(".chip")
            page.open(dashboard.url + "/#token=s3cret")
            first = page.wait("[data-title=Loss] .line", what="points.length")
            assert "s3cret" not in page.browser.current_url
            page.wait("[data-title=Loss] .line", lambda found: found > first, "points.length")
            process.kill()
            page.wait(".chip small", lambda found: found == ["stopped"])
        assert "trying again" in page.wait("#trouble:not([hidden])")[0]
