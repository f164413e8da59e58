"""`--approve`: each way of answering a paused plan."""

import os
import pty
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial

import pytest
from playwright.sync_api import expect

import cosaw
from cosaw.cli.prefect import approve
from cosaw.report.svg import WIDTH
from cosaw.store import runs
from cosaw.testing.team import Team
from tests.browser import browsing, needs_chromium
from tests.builds import asked, files_for, on, phase, scripted, write_plan
from tests.server import eventually, flow_run_of

ANALYSIS = "# Analysis\n\nIt returns a List<T>. ![leak](http://127.0.0.1:9/leak.png)"
TEAM = Team(
    files_for("a", "b"),
    plan={"verify": "true", "phases": [phase("a"), phase("b", "a")]},
    documents={"analysis": ANALYSIS},
)


@contextmanager
def paused(server, repo):
    """A build that waits for approval: its future, its flow run and its model."""
    with scripted(TEAM) as model, ThreadPoolExecutor() as pool:
        building = pool.submit(cosaw.build, "Add two files", repo, approve=True, tmux=False)
        try:
            eventually(
                lambda: building.done() or (runs.run_ids(repo) and cosaw.status(repo=repo).url)
            )
            flow_run = flow_run_of(cosaw.status(repo=repo))
            eventually(lambda: form_of(server, flow_run))
            yield building, flow_run, model
        finally:
            cosaw.cancel(repo=repo)


def form_of(server, flow_run):
    """The words above the form of the current pause."""
    state = server.get(f"/flow_runs/{flow_run}")["state"]
    if state["name"] != "Paused":
        return None
    assert state["state_details"]["pause_timeout"] is None
    key = state["state_details"]["run_input_keyset"]["description"]
    found = server.post(f"/flow_runs/{flow_run}/input/filter", prefix=key, limit=1)
    return found and (key, found[0]["value"])


def test_a_plan_is_sent_back_by_api_and_approved_from_another_terminal(server, repo):
    with paused(server, repo) as (building, flow_run, model):
        waiting = eventually(lambda: (s := cosaw.status(repo=repo)).awaits_approval and s)
        assert "waits for approval" in waiting.reason and waiting.next.startswith("cosaw approve")
        server.post(f"/flow_runs/{flow_run}/resume", run_input={"decision": "revise"})
        first = eventually(
            lambda: (f := form_of(server, flow_run)) and "say in a comment" in f[1] and f
        )

        sent_back = {"decision": "revise", "comment": "Mind the walrus"}
        server.post(f"/flow_runs/{flow_run}/resume", run_input=sent_back)
        eventually(lambda: (form_of(server, flow_run) or first) != first)
        assert "Mind the walrus" in asked(model.requests, role="planner")[-1].text
        assert not asked(model.requests, role="agent")

        approve(repo=str(repo))
        assert building.result(120).ok

    assert server.state(flow_run) == "Completed"
    with pytest.raises(cosaw.InputError, match="not waiting for approval"):
        approve(repo=str(repo))


def test_a_cancel_in_the_ui_ends_the_wait_and_an_answer_keeps_until_the_resume(server, repo):
    with paused(server, repo) as (building, flow_run, _):
        server.post(f"/flow_runs/{flow_run}/set_state", state={"type": "CANCELLING"})
        assert building.result(120).exit_code == 3
        assert server.state(flow_run) == "Cancelled"

        approve(repo=str(repo), reject=True, comment="Too small")
        assert "rejected. Too small" in cosaw.resume(repo=repo).reason


def test_a_plan_that_was_edited_after_its_approval_is_shown_as_waiting_again(server, repo):
    with paused(server, repo) as (building, _, _), ThreadPoolExecutor() as pool:
        cosaw.cancel(repo=repo)
        plan = building.result(120).plan
        approve(repo=str(repo))
        plan.write_text(plan.read_text().replace("Write b.", "Write b well."))

        resuming = pool.submit(cosaw.resume, repo=repo)
        try:
            eventually(lambda: cosaw.status(repo=repo).awaits_approval, 30)
        finally:
            cosaw.cancel(repo=repo)
        assert resuming.result(120).exit_code == 3


def test_a_terminal_is_asked_directly(server, repo):
    keyboard, terminal = pty.openpty()
    # The shell makes the terminal its own by opening it, as a login does.
    command = ["sh", "-c", 'exec "$@" <>"$0" >&0 2>&0', os.ttyname(terminal), sys.executable]
    command += ["-m", "cosaw", "build", "--approve", "--plan", write_plan(repo, phase("a"))]
    os.set_blocking(keyboard, False)
    screen = bytearray()

    def shows(words, times=1):
        with suppress(BlockingIOError):
            screen.extend(os.read(keyboard, 1 << 20))
        return screen.count(words) >= times

    with scripted(TEAM), subprocess.Popen(command, cwd=repo, start_new_session=True) as process:
        try:
            eventually(lambda: shows(b"Build this plan?"))
            os.write(keyboard, b"yse\n")
            eventually(lambda: shows(b"Build this plan?", 2))
            os.write(keyboard, b"y\n")
            eventually(lambda: shows(b"") and process.poll() is not None)
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)

    assert process.returncode == 0, screen.decode()
    assert "a.txt" in on(repo)
    # The command exits in a hurry, and still no task run is lost.
    tasks = partial(server.task_runs, flow_run_of(cosaw.status(repo=repo)))
    eventually(lambda: ("a", "Completed") in {(t["name"], t["state_name"]) for t in tasks()})
    eventually(lambda: {task["state_name"] for task in tasks()} == {"Completed"})


@needs_chromium
def test_a_browser_logs_in_reads_the_plan_and_approves_it(server, repo):
    fetched = []
    listed = {"architecture", "design", "implementation-plan", "progress", "cost"}
    with paused(server, repo) as (building, flow_run, _), browsing() as page:
        eventually(lambda: server.artifacts(flow_run).keys() >= {*listed, "phase-graph"})
        page.on("request", lambda request: fetched.append(request.url))

        page.goto(cosaw.status(repo=repo).url)
        page.locator("input[type=password]").fill(server.password)
        page.keyboard.press("Enter")
        expect(page.get_by_role("navigation", name="breadcrumb")).to_contain_text("Add two files")
        page.get_by_role("tab", name="Artifacts").click()
        for name in listed:
            expect(page.get_by_role("heading", name=name, exact=True)).to_be_visible()

        page.get_by_role("heading", name="phase-graph").click()
        expect(page.get_by_alt_text("The phase graph")).to_have_js_property("naturalWidth", WIDTH)
        page.go_back()
        page.get_by_role("heading", name="analysis", exact=True).click()
        expect(page.get_by_role("tabpanel", name="Artifact", exact=True)).to_contain_text("List<T>")
        page.go_back()

        page.get_by_role("button", name="Open menu").click()
        page.get_by_role("menuitem", name="Resume").click()
        expect(page.get_by_role("dialog")).to_contain_text("with 2 phases")
        page.get_by_role("dialog").get_by_role("button", name="Resume").click()
        expect(page.get_by_role("dialog")).to_be_hidden()
        assert building.result(120).ok

    assert {"a.txt", "b.txt"} <= on(repo)
    assert not [url for url in fetched if "leak" in url]
