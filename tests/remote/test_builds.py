"""Whole builds whose agents work elsewhere."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import cosaw
from cosaw.agents.claude.login import LOGIN
from cosaw.errors import Cancelled
from cosaw.remote.records import RemoteRecord
from cosaw.store import runs
from cosaw.testing.endpoint import ScriptedModel
from cosaw.testing.script import bash, call, done, finding, revise, say
from cosaw.testing.team import Objection, Team, Work
from tests.builds import (
    Moments,
    asked,
    build,
    files_for,
    holding,
    on,
    phase,
    scripted,
    started,
    write_plan,
)
from tests.remote.workers import ThreadWorkers, attempts, left_on_server, process_worker
from tests.repos import commit, git
from tests.server import eventually


def stored(repo):
    return closing(runs.find(repo, None))


def story(repo):
    with stored(repo) as store:
        return "\n".join(event.text for event in store.events())


class Held:
    """An agent for phase `a` that writes its file, and is then kept waiting for its next reply."""

    def __init__(self):
        self.waiting, self.release = threading.Event(), threading.Event()
        self._team = Team(files_for("a"))

    def __call__(self, request):
        answer = self._team(request)
        if request.role == "agent" and request.results and not self.waiting.is_set():
            self.waiting.set()
            return answer.after(self.release)
        return answer


def test_a_worker_with_its_own_key_consults_and_exchanges_messages(server, pool, repo, tmp_path):
    def agent(request):
        if request.turn == 0:
            cosaw.send("a", "Call it a.txt", repo=repo)
            return (
                call("write", path="a.txt", content="half\n")
                + call("send", to="user", text="Half way", kind="progress")
                + call("consult", persona="debugger", question="What now?")
            )
        return done() if "Call it a.txt" in request.told else bash(request, "sleep 0.2")

    def advisor(request):
        if not request.checkpoint and not request.results:
            return call("read", path="a.txt")
        return Team()(request)

    with (
        ScriptedModel(agent, key="the-workers-key") as theirs,
        process_worker(server, pool, tmp_path / "far", theirs.env()) as log,
    ):
        result, ours = build(repo, advisor, phase("a"), pool=pool)
        eventually(lambda: attempts(server, pool)[0]["state_name"] == "Completed")

    assert result.ok and "a.txt" in on(repo), log.read_text()
    assert {request.role for request in ours} == {"advisor"}
    assert any("half" in each.text for request in ours for each in request.results)
    assert "Take the simplest way" in theirs.requests[1].text
    assert "on far" in story(repo) and "Half way" in story(repo)
    with stored(repo) as store:
        assert "consult" in store.log("a").read_text()
        assert len([each for each in store.calls() if each.role == "agent"]) == len(theirs.requests)
    (run,) = attempts(server, pool)
    assert "the-workers-key" not in json.dumps([run, server.logs(run["id"]), log.read_text()])
    assert set(left_on_server(server, run)) <= {"<>[]"}


def test_findings_reach_the_same_conversation_and_hooks_run_at_home(server, pool, repo):
    hook = repo / ".git/hooks/pre-commit"
    hook.write_text("#!/bin/sh\necho formatted > hooked.txt\n")
    hook.chmod(0o755)
    work = Work({"a.txt": "draft\n"}, fixes={"Still a draft": Work({"a.txt": "final\n"})})
    objection = Objection("a", revise(finding("Still a draft", file="a.txt")), until="+final")

    with ThreadWorkers(server, pool) as workers:
        result, requests = build(
            repo, Team({"a": work}, objections=[objection]), phase("a"), pool=pool
        )

    assert result.ok and git(repo, "show", "dev:a.txt") == "final"
    assert "hooked.txt" in on(repo)
    assert list(workers.results) == ["worker-1", "worker-2"]
    told = next(r for r in asked(requests, role="agent") if "Still a draft" in r.told)
    assert told.turn == 2


def test_left_out_files_come_home_and_go_out_again_with_the_next_round(server, pool, repo):
    commit(repo, {".gitignore": "lib/\n"})
    files = {"a.txt": "a\n", "lib/api.js": "api\n", "lib/notes": "notes\n", "run.log": "x" * 2000}
    mend = Work(commands=["rm -f run.log; git add -f lib/api.js"], summary="Add the API.")
    team = Team({"a": Work(files, fixes={"is too large": mend})})

    def script(request):  # Unlike the team's agent, it writes nothing a second time.
        again = request.role == "agent" and "is too large" in request.told
        return Team({"a": mend})(request) if again else team(request)

    with ThreadWorkers(server, pool):
        result, requests = build(repo, script, phase("a"), pool=pool, change_text=1000)

    assert result.ok and on(repo) == {"README.md", ".gitignore", "a.txt", "lib/api.js"}
    assert git(repo, "log", "-1", "--format=%b", "dev").startswith("Add the API.\n\nCosaw")
    assert "- lib/notes" in asked(requests, role="agent")[-1].told
    [ref] = git(repo, "for-each-ref", "--format=%(refname)", "refs/cosaw-left-out").split()
    assert on(repo, ref) == {"lib/notes"} and any(ref in note for note in result.notes)


def test_a_worker_with_a_login_and_no_key_can_explore(server, pool, repo, monkeypatch):
    def script(request):
        if request.role == "explorer":
            return say("It is in README.md.")
        if request.role != "agent":
            return Team()(request)
        return (
            done(request.results[0].text) if request.results else call("explore", question="Where?")
        )

    with scripted(script) as model, ThreadWorkers(server, pool):
        monkeypatch.setenv(LOGIN, model.key)
        del os.environ["ANTHROPIC_API_KEY"]  # `scripted` restores the environment
        plan = write_plan(repo, phase("a"))
        result = cosaw.build(repo=repo, plan=plan, pool=pool, agent="claude", own_login=True)

    assert result.ok, result.reason
    assert "It is in README.md." in asked(model.requests, role="agent")[-1].results[0].text


def test_a_lost_worker_costs_no_attempt_and_its_late_result_is_ignored(server, pool, repo):
    held = Held()

    def script(request):
        if request.role == "agent" and len(workers.cables) == 1 and not request.results:
            return call("write", path="late.txt", content="late\n")
        if request.role == "agent" and len(workers.cables) == 2:
            workers.cables[0].plugged = True
        return held(request)

    with ThreadWorkers(server, pool) as workers, ThreadPoolExecutor() as threads:
        building = threads.submit(build, repo, script, phase("a"), pool=pool, pool_timeout=8)
        assert held.waiting.wait(120)
        workers.cables[0].plugged = False
        held.release.set()
        result, _ = building.result()

    assert result.ok and on(repo) == {"README.md", "a.txt"}
    assert workers.results["worker-1"].outcome.status == "complete"
    assert attempts(server, pool)[0]["state_name"] == "Crashed"
    assert "after losing worker-1" in story(repo)
    with stored(repo) as store:
        assert store.phase("a").attempts == 1
        (lost,) = (each for each in store.calls() if each.outcome == "lost")
        assert lost.phase == "a" and lost.cost > 0


def test_a_worker_that_is_shut_down_hands_its_files_and_unread_mail_on(server, pool, repo):
    held = Held()

    with ThreadWorkers(server, pool) as workers, ThreadPoolExecutor() as threads:
        building = threads.submit(build, repo, held, phase("a"), pool=pool)
        assert held.waiting.wait(120)
        cosaw.send("a", "Mind the gap", repo=repo)
        workers.stops[0].set(Cancelled("It was interrupted."))
        result, requests = building.result()

    assert result.ok and "a.txt" in on(repo) and result.phases[0].attempts == 1
    agent = asked(requests, role="agent")
    assert [request.turn for request in agent] == [0, 1, 1]
    assert agent[-1].told.count("Mind the gap") == 1


def test_a_cancel_reaches_the_worker_and_keeps_its_files(server, pool, repo):
    held = Held()

    with ThreadWorkers(server, pool) as workers, ThreadPoolExecutor() as threads:
        building = threads.submit(build, repo, held, phase("a"), pool=pool)
        assert held.waiting.wait(120)
        cosaw.cancel(repo=repo)
        result, _ = building.result()

    assert result.state == "stopped"
    assert workers.results["worker-1"].reason == "It was cancelled."
    assert "a.txt" in on(repo, result.phases[0].branch)


def test_a_resumed_build_recalls_its_workers_and_can_finish_their_work_here(server, pool, repo):
    held, plan = Held(), write_plan(repo, phase("a"))

    with scripted(held) as model, ThreadWorkers(server, pool) as workers:
        with started(repo, "build", "--plan", plan, "--pool", pool):
            assert held.waiting.wait(120)
            cosaw.send("a", "Mind the gap", repo=repo)
            with stored(repo) as store:
                eventually(lambda: RemoteRecord(store, "a").stored.mail)
        result = cosaw.resume(repo=repo, pool="", tmux=False)

    assert result.ok and "a.txt" in on(repo)
    assert [each.text for each in result.decisions] == ["Mind the gap"]
    assert workers.results["worker-1"].reason == "The build has been resumed."
    assert [request.turn for request in asked(model.requests, role="agent")] == [0, 1, 1]
    with stored(repo) as store:
        assert [c.outcome for c in store.calls() if c.role == "agent"] == ["ok", "stopped", "ok"]


def test_agents_on_two_workers_stop_within_one_budget(server, pool, repo):
    def script(request):
        return bash(request, "true") if request.role == "agent" else Team()(request)

    with scripted(script) as model, ThreadWorkers(server, pool):
        agent = model.settings().models["agent"].model
        price = {
            "model": agent,
            "base_url": model.url,
            "input": 100,
            "output": 1,
            "cache_read": 100,
        }
        plan = write_plan(repo, phase("a"), phase("b"))
        options = {"prices": [price], "budget": 2, "tmux": False}
        result = cosaw.build(repo=repo, plan=plan, pool=pool, **options)

    assert result.state == "stopped" and "budget" in result.reason
    with stored(repo) as store:
        paid = [each for each in store.calls() if each.role == "agent"]
    assert len(paid) >= len(asked(model.requests, role="agent")) > 2
    assert 1 < sum(each.cost for each in paid) <= 2


def test_without_workers_the_build_says_so_and_can_be_resumed_here(server, pool, repo):
    team = Team(files_for("a"))

    result, _ = build(repo, team, phase("a"), pool=pool, pool_wait=1)

    assert result.state == "stopped"
    assert f"prefect worker start --pool {pool}" in result.reason
    eventually(lambda: [run["state_name"] for run in attempts(server, pool)] == ["Cancelled"])
    with scripted(team):
        assert cosaw.resume(repo=repo, pool="", tmux=False).ok


def test_what_cannot_work_on_a_pool_is_refused_before_any_call(server, pool, repo):
    with pytest.raises(cosaw.InputError, match="no work pool named 'misspelt'"):
        build(repo, Team(), phase("a"), pool="misspelt")

    commit(repo, {".gitattributes": "*.bin filter=lfs\n"})
    git(repo, "config", "filter.lfs.clean", "cat")
    with pytest.raises(cosaw.InputError, match=r"LFS.*without `pool`"):
        build(repo, Team(), phase("a"), pool=pool)


def test_a_draft_goes_on_with_the_work_that_it_uses(server, pool, repo):
    moments = Moments()
    mend = {"Now test and mend": Work(commands=["cat a.txt >> b.txt"])}
    team = Team({**files_for("a"), "b": Work(commands=["echo b > b.txt"], fixes=mend)})
    script = holding(team, moments["b", "drafted"], role="agent", phase="a")
    phases = phase("a"), phase("b", uses=["a"])
    with ThreadWorkers(server, pool):
        result, requests = build(repo, script, *phases, pool=pool, on_event=moments)

    assert result.ok and git(repo, "show", "dev:b.txt") == "b\na"
    told = next(
        r for r in asked(requests, role="agent", phase="b") if "Now test and mend" in r.told
    )
    assert told.turn == 2
