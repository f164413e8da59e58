"""One `cosaw serve` on the locked server, and the ways of giving it work."""

import asyncio
import os
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace
from unittest import mock
from uuid import uuid4

import pytest
from filelock import FileLock

import cosaw
from cosaw.deployments.server import connected
from cosaw.store import runs
from cosaw.testing.team import Team, Work
from tests.builds import build, cli, files_for, on, phase, scripted, write_plan
from tests.manual import example
from tests.repos import git, make_repo
from tests.server import eventually, flow_run_of

# What the buttons in the UI ask for.
RETRY = {"type": "SCHEDULED", "name": "AwaitingRetry"}
PAUSE = {"type": "PAUSED", "name": "Suspended", "state_details": {"pause_reschedule": True}}

# GitHub is out of reach, so `gh` is a script that remembers whether it has opened a request.
GH = """#!/bin/sh
echo "$2" >> "$0.log"
case "$2" in
  list) cat "$0.open" 2>/dev/null || echo '[]' ;;
  create) url=https://example.com/a/b/pull/1; echo '[{"url": "'$url'"}]' > "$0.open"; echo $url ;;
esac
"""


@pytest.fixture(scope="module")
def serving(server, tmp_path_factory):
    """Its schedule is for a leap day. One test makes it faster."""
    folder = tmp_path_factory.mktemp("serve")
    source = make_repo(folder / "source", {"README.md": "# A project\n"})
    git(folder, "clone", "-q", "--bare", source, "remote.git")
    (folder / "gh").write_text(GH)
    (folder / "gh").chmod(0o755)
    work = {**files_for("a", "night"), "slow": Work({"slow.txt": ""}, ["sleep 600"])}
    gate = threading.Event()

    def script(request):
        if request.phase == "night":
            gate.wait(240)
        planned = "night" if "Update the dependencies" in request.first else "a"
        return Team(work, {"phases": [phase(planned)]})(request)

    remote = (folder / "remote.git").as_uri()
    nightly = example("prefect.md", "--cron").filled(
        {"git@github.com:you/project.git": remote, "0 2 * * *": "0 0 29 2 *"}
    )
    with (
        FileLock(Path.home() / "serve.lock"),  # parallel test workers take turns
        mock.patch.dict(os.environ, PATH=f"{folder}:{os.environ['PATH']}", COSAW_TMUX="false"),
        scripted(script),
    ):
        with nightly.running(source, "Serving"):
            try:
                yield SimpleNamespace(folder=folder, gate=gate)
            finally:
                gate.set()
        with (
            mock.patch("cosaw.deployments.submit.GRACE", 0),
            pytest.raises(cosaw.InputError, match="Nothing is serving"),
        ):
            cosaw.submit("Add a", repo=source)


def test_the_plain_prefect_command_lands_a_build_through_the_profile(serving, repo):
    said = example("prefect.md", "deployment run").run(repo)

    assert "a.txt" in on(repo)
    assert "a: working" in said


def test_a_program_submits_a_goal_and_waits_for_it(serving, repo):
    example("python.md", "cosaw.submit").run(repo)

    assert "a.txt" in on(repo)


def test_a_pull_request_is_followed_until_it_is_merged(serving, server, repo, github):
    build(repo, Team(files_for("a")), phase("a"), pr=True)
    github.comment("Why a text file?")
    program = serving.folder / "gh"
    program.write_text((github.remote.parent / "gh").read_text())
    try:
        deployment = server.get("/deployments/name/cosaw-follow/default")["id"]
        parameters = {"repo": str(repo), "interval": 1}
        made = server.post(f"/deployments/{deployment}/create_flow_run", parameters=parameters)
        eventually(github.replies)
        github.merge()
        eventually(lambda: server.state(made["id"]) == "Completed")
    finally:
        program.write_text(GH)


def test_a_handle_is_inspected_cancelled_and_awaited(serving, server, repo):
    async def story():
        plan = write_plan(repo, phase("a"), phase("slow", "a"))
        handle = await cosaw.asubmit(repo=repo, plan=plan, attach=[repo / "README.md"])
        while not (status := await handle.astatus()).done:
            if status.result and [p.state for p in status.result.phases] == ["landed", "working"]:
                break
            await asyncio.sleep(0.5)
        assert status.state == "Running"
        with pytest.raises(TimeoutError):
            handle.wait(timeout=0)
        await handle.acancel()
        return handle, await handle

    handle, result = asyncio.run(story())

    assert (result.state, result.exit_code) == ("stopped", 3)
    assert handle.wait() == result
    assert handle.status().state == "Cancelled"
    assert (runs.find(repo).attachments / "README.md").exists()
    assert "a.txt" in on(repo)
    logged = "\n".join(server.logs(handle.id))
    assert "Traceback" not in logged and "Finished in state Completed" not in logged


def test_retry_in_the_ui_carries_on_with_a_run_that_was_started_here(serving, server, repo):
    failed, _ = build(
        repo, Team({"a": Work(commands=["true"])}), phase("a", verify="test -f a.txt"), attempts=1
    )
    flow_run = flow_run_of(failed)
    assert server.state(flow_run) == "Failed"
    before = server.artifact_keys(flow_run)

    assert server.post(f"/flow_runs/{flow_run}/set_state", state=RETRY)["status"] == "ACCEPT"

    eventually(lambda: server.state(flow_run) in ("Completed", "Failed", "Crashed"))
    assert server.state(flow_run) == "Completed", server.logs(flow_run)
    assert cosaw.status(repo=repo).run == failed.run
    assert before.count("phase-graph") == server.artifact_keys(flow_run).count("phase-graph") == 1
    assert "a.txt" in on(repo)


def test_pause_in_the_ui_stops_a_run_and_resume_starts_no_second_one(serving, server, repo):
    go = repo.parent / "go"
    plan = write_plan(repo, phase("a", verify=f"until test -e {go}; do sleep 0.1; done"))
    handle = cosaw.submit(repo=repo, plan=plan)
    eventually(lambda: "a: agent" in server.task_states(handle.id))

    server.post(f"/flow_runs/{handle.id}/set_state", state=PAUSE)
    eventually(lambda: cosaw.status(repo=repo).state == "stopped")
    assert "suspended" in cosaw.status(repo=repo).reason
    go.touch()
    with closing(runs.find(repo, None)) as store:
        eventually(lambda: not runs.is_driven(store))
    server.post(f"/flow_runs/{handle.id}/resume")

    assert handle.wait().ok
    assert len(runs.run_ids(repo)) == 1


def test_a_deployment_run_refuses_a_relative_path(monkeypatch):
    from cosaw.flows.frame import complete
    from cosaw.request import BuildRequest

    monkeypatch.setenv("PREFECT__FLOW_RUN_ID", str(uuid4()))
    with pytest.raises(cosaw.InputError, match="absolute path"):
        complete(BuildRequest(".", "Add a"), None)


def test_a_schedule_fires_twice_without_piling_up_and_leaves_one_branch(serving, server):
    nightly = server.get("/deployments/name/cosaw-build/nightly")
    (schedule,) = nightly["schedules"]
    assert (schedule["active"], schedule["schedule"]["cron"]) == (True, "0 0 29 2 *")

    began = datetime.now(UTC).isoformat()  # a server that is kept has the runs of earlier sessions

    def fired(*names):
        only = {"deployment_id": {"any_": [nightly["id"]]}, "state": {"name": {"any_": names}}}
        only["expected_start_time"] = {"after_": began}
        return server.post("/flow_runs/filter", flow_runs=only)

    def fire():
        """Have the scheduler make one run that is due in a moment."""
        soon = datetime.now(UTC) + timedelta(seconds=2)
        rule = f"DTSTART:{soon:%Y%m%dT%H%M%SZ}\nRRULE:FREQ=DAILY;COUNT=1"
        server.post(f"/deployments/{nightly['id']}/schedules", [{"schedule": {"rrule": rule}}])
        start = (soon - timedelta(seconds=1)).isoformat()
        server.post(f"/deployments/{nightly['id']}/schedule", start_time=start, min_runs=1)

    fire()
    eventually(lambda: fired("Running"))
    fire()
    eventually(lambda: fired("Skipped"))
    serving.gate.set()
    eventually(lambda: fired("Completed", "Failed"))
    fire()
    eventually(lambda: len(fired("Completed", "Failed")) == 2)

    assert not fired("Failed")
    remote = serving.folder / "remote.git"
    (branch,) = set(git(remote, "branch", "--format=%(refname:short)").split()) - {"main"}
    assert "night.txt" in on(remote, branch)
    calls = (serving.folder / "gh.log").read_text().split()
    assert (calls.count("create"), calls.count("repos/a/b/pulls/1")) == (1, 1)


def test_of_the_runs_that_were_missed_only_the_last_builds(server, tmp_path):
    from prefect import flow, get_client
    from prefect.flow_engine import run_flow

    from cosaw.deployments.schedule import taking_turns

    @flow(name=f"missed-{uuid4()}")
    def nightly():
        with taking_turns(str(tmp_path)) as skipped:
            return skipped or "built"

    with connected(), get_client(sync_client=True) as client:
        deployment = client.create_deployment(client.create_flow(nightly), "unserved")
        start = datetime.now(UTC) - timedelta(hours=3)
        rule = f"DTSTART:{start:%Y%m%dT%H%M%SZ}\nRRULE:FREQ=HOURLY;COUNT=2"
        server.post(f"/deployments/{deployment}/schedules", [{"schedule": {"rrule": rule}}])
        since = (start - timedelta(minutes=1)).isoformat()
        server.post(f"/deployments/{deployment}/schedule", start_time=since)
        only = {"deployment_id": {"any_": [str(deployment)]}}
        missed = server.post("/flow_runs/filter", flow_runs=only, sort="EXPECTED_START_TIME_ASC")
        for each in missed:
            run_flow(nightly, client.read_flow_run(each["id"]), return_type="state")

    assert [server.state(each["id"]) for each in missed] == ["Skipped", "Completed"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"goal": " "}, "goal or a plan"),
        ({"goal": "x", "api_key": "sk-secret"}, "provider block"),
        ({"goal": "x", "models": {"agent": {"api_key": "sk-secret"}}}, "provider block"),
        ({"goal": "x", "repo": "https://me:sk-secret@example.com/x.git"}, "credential"),
        ({"goal": "x", "agnets": 2}, "agents"),
    ],
)
def test_bad_input_is_refused_before_prefect_stores_it(options, cause):
    with pytest.raises(cosaw.InputError, match=cause) as raised:
        cosaw.submit(**options)

    assert "sk-secret" not in str(raised.value)


def test_a_schedule_is_checked_before_anything_starts(repo):
    assert "--cron" in cli(repo, "serve", "Tidy up").stderr
    done = cli(repo, "serve", "Tidy up", "--cron", "nightly")
    assert (done.returncode, "not a schedule" in done.stderr) == (2, True)
