"""The command line, as a user types it."""

import json
import os
import re
import subprocess
import sys
from importlib.metadata import version
from unittest import mock

import pytest

from cosaw.cli import main
from cosaw.testing.script import call, done, say
from cosaw.testing.team import Team, Work
from tests.builds import cli, files_for, phase, scripted, write_plan
from tests.repos import commit, git
from tests.server import eventually


@pytest.fixture
def cosaw(repo, monkeypatch, capsys):
    """Run a command in this process. Returns its exit code, output and errors."""
    monkeypatch.chdir(repo)
    return lambda *arguments: (main.run(list(map(str, arguments))), *capsys.readouterr())


BAD_PLANS = {
    "cycle": ([phase("a", "b"), phase("b", "a")], {}),
    "'nowhere'": ([phase("a", "nowhere")], {}),
    "'twice'": ([phase("twice"), phase("twice")], {}),
    "../up": ([phase("../up")], {}),
    "depends_on": ([phase("a", depend_on=[])], {}),
    "2,000": ([phase(f"p{number}") for number in range(2001)], {}),
}


@pytest.mark.parametrize("words", BAD_PLANS)
def test_a_bad_plan_gives_exit_2_and_one_message_and_leaves_no_trace(repo, cosaw, words):
    phases, more = BAD_PLANS[words]
    with scripted(Team()) as model:
        code, _, errors = cosaw("build", "--plan", write_plan(repo, *phases, **more))

    assert code == 2 and words in errors and errors.count("cosaw: ") == 1
    assert model.requests == [] and git(repo, "branch", "--list", "dev") == ""


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["build"], "Say what to build"),
        (["build", "g\0o\0"], "NUL"),
        (["build", "goal", "--agents", "0"], "agents"),
        (["build", "goal", "--budget", "nan"], "budget"),
        (["build", "goal", "--sandbx", "host"], "--sandbx"),
        (["build", "goal", "--into", "a..b"], "not a branch name"),
        (["build", "goal", "--repo", ".."], "not a git repository"),
        (["build", "--plan", "missing.yaml"], "missing.yaml"),
        (["status"], "no run"),
    ],
)
def test_bad_input_names_its_cause(cosaw, arguments, words):
    with scripted(Team()):
        code, output, errors = cosaw(*arguments, "--json")
    assert code == 2 and words in errors
    assert json.loads(output)["exit_code"] == 2


def test_a_deleted_working_directory_is_named_as_the_cause(cosaw, tmp_path, monkeypatch):
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()
    code, _, errors = cosaw("demo")
    assert code == 2 and "no longer exists" in errors


def test_without_a_key_it_says_which_to_set(cosaw):
    code, _, errors = cosaw("build", "goal", "--sandbox", "host")
    assert code == 2 and "ANTHROPIC_API_KEY" in errors


def test_a_stranger_s_settings_cannot_lift_the_sandbox(repo, cosaw, monkeypatch):
    commit(repo, {"cosaw.toml": 'sandbox = "host"\n'})
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:1")
    code, _, errors = cosaw("build", "goal")
    assert code == 2 and "sandbox" in errors


def test_the_app_demo_takes_the_sandbox_that_it_is_given(cosaw):
    with (
        mock.patch.dict(os.environ, COSAW_SANDBOX="host"),
        mock.patch("cosaw.cli.demo_app._nginx", return_value="nginx"),
        mock.patch("cosaw.app.new", side_effect=KeyboardInterrupt) as new,
    ):
        cosaw("demo", "--app", "--sandbox", "docker")
    assert new.call_args.kwargs["sandbox"] == "docker"


def test_ctrl_c_outside_a_build_gives_exit_3_too(cosaw):
    with mock.patch("cosaw.api.status", side_effect=KeyboardInterrupt):
        assert cosaw("status")[0] == 3


def test_the_version_is_the_installed_one(cosaw):
    assert cosaw("--version")[1].strip() == version("cosaw")


def test_help_imports_nothing_heavy():
    probe = "import sys, cosaw.cli.main as m; m.run(['--help']); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    assert {"build", "resume", "doctor"} <= set(output)
    assert not {"prefect", "pydantic", "anthropic", "networkx", "docker"} & set(output)


def test_a_goal_from_standard_input_and_what_the_other_commands_then_show(repo, cosaw):
    work = Work({"a.txt": "a\n"}, ["echo HEARD-1"], summary="Made \x1b[31mit.")
    plan = {"phases": [phase("a", title="Add [bold]a\x1b]0;x\x07")]}
    with scripted(Team({"a": work}, plan)) as model:
        done = cli(repo, "build", "-", "--json", input="Add $(one) file\n")

    assert done.returncode == 0 and "[a] landed" in done.stderr and "\x1b" not in done.stderr
    assert json.loads(done.stdout)["goal"] == "Add $(one) file"
    assert "Add $(one) file" in model.requests[0].text
    code, shown, _ = cosaw("status")
    assert code == 0 and "reviewed, not tested" in shown and "[bold]a" in shown
    assert "Landed 1 phase on dev" in shown and "Next: git log" in shown
    assert "[a] code review approves" in cosaw("logs")[1]
    assert "HEARD-1" in cosaw("logs", "--phase", "a")[1]
    assert "advisor" in cosaw("cost")[1]
    assert "nothing was left" in cosaw("clean")[1]
    assert list(json.loads(cosaw("clean", "--json")[1]).values()) == [[]]
    assert json.loads(cosaw("cancel", "--json")[1])["state"] == "landed"
    assert cosaw("resume")[0] == 0
    assert "no phase 'b'" in cosaw("resume", "--retry", "b")[2]  # though there is no key either
    assert "has landed" in cosaw("send", "a", "hello")[2]
    assert "has landed" in cosaw("send", "all", "hello")[2]
    with mock.patch.dict(os.environ, COLUMNS="30"), mock.patch("sys.stdout.isatty", lambda: True):
        narrow = cosaw("status")[1]
    assert "landed" in narrow and "…" not in narrow and "title" not in narrow


def test_the_doctor_tries_each_role_with_one_tool_call(cosaw):
    with scripted(Team()) as model:
        code, shown, _ = cosaw("doctor")
        assert code == 0 and len(model.requests) == 6 and "FAIL" not in shown

        model.script = lambda r: say("Hi.") if "opus" in r.model else Team()(r)
        code, shown, _ = cosaw("doctor")
        found = json.loads(cosaw("doctor", "--json")[1])
    assert [each["subject"] for each in found if not each["ok"]] == ["advisor"]
    assert code == 2 and "FAIL advisor" in shown and "ok   agent" in shown


@pytest.fixture
def terminal(tmp_path):
    """Runs commands in a private tmux, as a person at a terminal would."""

    def tmux(*arguments):
        command = ["tmux", "-f", os.devnull, "-S", tmp_path / "socket", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout

    yield tmux
    tmux("kill-server")


def test_a_terminal_shows_a_live_table_and_an_agent_can_be_watched_and_told(repo, terminal):
    def script(request):
        if request.role != "agent":
            return Team()(request)
        if "TYPED-1" in request.told and "SENT-2" in request.told:
            return (
                done()
                if "wrote" in request.last.lower()
                else call("bash", command="touch a; echo wrote")
            )
        return call("bash", command="echo WAITING-3; sleep 0.5")

    def screen(name):
        return terminal("capture-pane", "-p", "-t", name)

    command = f"{sys.executable} -m cosaw"
    with scripted(script):
        build = f"{command} build --plan {write_plan(repo, phase('a'))}; echo EXIT=$?; sleep 600"
        terminal("new-session", "-d", "-s", "build", "-x", "120", "-c", repo, build)
        eventually(lambda: re.search(r"a +working +[\d.]+K .*Add a", screen("build")))
        terminal("new-session", "-d", "-s", "watch", "-c", repo, f"{command} attach a")
        eventually(lambda: "WAITING-3" in screen("watch"))
        terminal("send-keys", "-t", "watch", "TYPED-1", "Enter")
        assert cli(repo, "send", "a", "SENT-2").returncode == 0
        eventually(lambda: "EXIT=" in screen("build"))

    assert "EXIT=0" in screen("build") and "Landed 1 phase on dev" in screen("build")


def test_a_reader_that_goes_away_does_not_end_the_build(repo):
    with scripted(Team(files_for("a"))):
        plan = write_plan(repo, phase("a"))
        command = f"{sys.executable} -m cosaw build --plan {plan} | head -1"
        shell = ["env", "-u", "PYTHONUNBUFFERED", "bash", "-o", "pipefail", "-c"]
        subprocess.run([*shell, command], cwd=repo, check=True)
    assert git(repo, "show", "dev:a.txt") == "a"
