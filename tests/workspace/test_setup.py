from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cosaw.errors import Stopped
from cosaw.stop import Stop
from cosaw.workspace.checkouts import SPARES_AT_MOST
from cosaw.workspace.seeds import KEPT_AT_MOST
from tests.repos import commit, make_repo
from tests.workspace.acts import check, eventually, head, on_disk, opened, says, setups, sh

INSTALL = "mkdir deps && for d in $(cat requirements.txt); do touch deps/$d ~/$d; done"
DOWNLOADS = "$XDG_CACHE_HOME/pip"


@pytest.fixture
def project(tmp_path):
    return make_repo(tmp_path / "project", {"requirements.txt": "one\n", "src/app.py": "1\n"})


def test_set_up_runs_once_for_all_phases_and_checks_of_a_commit(workspaces, project, tmp_path):
    spaces = workspaces(project, f"sleep 0.2; {INSTALL}")
    commits = [head(project)] * 4

    with ThreadPoolExecutor(8) as pool:
        phases = pool.map(lambda n: sh(opened(spaces, project, n), "ls deps ~"), "abcd")
        checks = pool.map(lambda c: says(spaces, c, "ls deps ~"), commits)

    assert [seen.split().count("one") for seen in (*phases, *checks)] == [2] * 8
    assert setups(tmp_path) == 1


def test_a_set_up_takes_only_downloads_from_an_earlier_one(workspaces, project, tmp_path):
    old = head(project)
    spaces = workspaces(project, f"{INSTALL}; mkdir -p {DOWNLOADS}; cp deps/* {DOWNLOADS}")
    workspace = opened(spaces, project)
    sh(workspace, "touch ~/session")
    new = commit(project, {"requirements.txt": "two\n"})

    workspace.checkout(new)

    assert sh(workspace, "ls deps; ls ~").split() == ["two", "one", "session", "two"]
    look = f"ls deps; ls ~; ls {DOWNLOADS}"
    assert says(spaces, new, look).split() == ["two", "two", "one", "two"]
    assert says(spaces, old, look).split() == ["one", "one", "one"]
    assert setups(tmp_path) == 2


def test_a_changed_set_up_command_is_followed(workspaces, project):
    spaces = workspaces(project, "echo 1 >made")
    assert says(spaces, head(project), "cat made") == "1"

    spaces.follow(lambda: "echo 2 >made")

    assert says(spaces, head(project), "cat made") == "2"


def test_a_throwaway_sandbox_runs_several_commands_and_keeps_nothing(workspaces, project):
    spaces = workspaces(project, INSTALL)

    with spaces.throwaway(head(project), Stop()) as copy:
        sh(copy, "touch deps/mine")
        assert sh(copy, "ls deps").split() == ["mine", "one"]

    assert says(spaces, head(project), "ls deps") == "one"
    assert eventually(lambda: not Path(copy.sandbox.workdir).exists())


def test_one_workspace_cannot_alter_another_or_the_seed(workspaces, project):
    spaces = workspaces(project, INSTALL)
    first, second = opened(spaces, project, "first"), opened(spaces, project, "second")

    sh(first, "for f in deps/one ~/one src/app.py; do echo spoilt >>$f; done")

    look = "cat deps/one ~/one src/app.py"
    assert sh(second, look) == says(spaces, head(project), look) == "1"


def test_paths_that_set_up_recorded_lead_to_each_worktrees_own_code(workspaces, project):
    setup = 'mkdir env; echo "$PWD/src" >env/app.pth; ln -s "$PWD/src" ~/app'
    spaces = workspaces(project, setup)
    look = 'cat "$(cat env/app.pth)/app.py" ~/app/app.py'

    workspace = opened(spaces, project)
    sh(workspace, "echo 2 >src/app.py")
    assert sh(workspace, look) == "2\n2"
    workspace.checkout(commit(project, {"README.md": ""}))
    assert sh(workspace, f"echo 3 >src/app.py; {look}") == "3\n3"


def test_a_set_up_that_compiles_the_code_runs_again_when_that_code_changes(workspaces, project):
    spaces = workspaces(project, "mkdir out && cat src/*.py >out/program")
    run = "cat out/program"
    assert says(spaces, head(project), run) == "1"

    assert says(spaces, commit(project, {"README.md": "", "tests/t.py": ""}), run) == "1"
    assert says(spaces, commit(project, {"src/app.py": "2\n"}), run) == "2"
    assert says(spaces, commit(project, {"src/more.py": "3\n"}), run) == "2\n3"
    assert says(spaces, commit(project, {"src/app.py": None}), run) == "3"


@pytest.mark.parametrize(
    ("setup", "added"),
    [
        ("! ls src/*/*.c", "src/net/http.c"),  # by its name alone, in a new folder
        ("! grep -qs bad README.md", "README.md"),
        (
            "test -e build/CMakeCache.txt || { mkdir build; touch build/CMakeCache.txt; ! ls x; }",
            "x",
        ),
        ("test -e ~/.stamp || { touch ~/.stamp; ! ls x; }", "x"),
        ("test -e $XDG_CACHE_HOME/stamp || { touch $XDG_CACHE_HOME/stamp; ! ls x; }", "x"),
    ],
)
def test_a_change_that_breaks_set_up_fails_its_check(workspaces, project, setup, added):
    spaces = workspaces(project, setup)
    assert check(spaces, head(project), "true").ok

    assert not check(spaces, commit(project, {added: "bad"}), "true").ok


def test_a_check_sees_what_set_up_rewrote_and_an_agent_sees_the_commit(workspaces, project):
    spaces = workspaces(project, "echo generated >src/app.py")

    assert says(spaces, head(project), "cat src/app.py") == "generated"
    assert sh(opened(spaces, project), "cat src/app.py") == "1"


def test_a_new_project_is_worked_on_although_its_set_up_fails(workspaces, repo):
    spaces = workspaces(repo, "cp package.json installed")
    workspace = opened(spaces, repo)

    assert "package.json" in workspace.setup_failure.output
    assert sh(workspace, "echo works") == "works"
    failed = check(spaces, head(repo), "true")
    assert not failed.ok
    assert failed.output.startswith("The set-up command failed: cp package.json installed\n")

    workspace.checkout(commit(repo, {"package.json": "{}"}))
    assert workspace.setup_failure is None
    assert says(spaces, head(repo), "cat installed") == "{}"


def test_a_failed_set_up_is_tried_again(workspaces, repo, tmp_path):
    spaces = workspaces(repo, f"test -e {tmp_path}/online")
    assert not check(spaces, head(repo), "true").ok

    (tmp_path / "online").touch()

    assert check(spaces, head(repo), "true").ok


def test_stopping_the_phase_that_runs_set_up_leaves_it_to_the_next(workspaces, repo, tmp_path):
    begun = tmp_path / "begun"
    spaces = workspaces(repo, f"test -e {begun} || {{ touch {begun}; sleep 100; }}")
    runner, waiter = Stop(), Stop()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(spaces.open, "runner", head(repo), runner)
        assert eventually(begun.exists)
        waiting = pool.submit(spaces.open, "waiter", head(repo), waiter)
        patient = pool.submit(opened, spaces, repo)

        for stop, job in ((waiter, waiting), (runner, running)):
            stop.set(Stopped("Cancelled."))
            with pytest.raises(Stopped):
                job.result(60)

        assert patient.result(60).setup_failure is None


def test_old_set_ups_leave_the_disk(workspaces, project, run):
    spaces = workspaces(project, INSTALL, agents=1, checks=1)
    for n in range(KEPT_AT_MOST + SPARES_AT_MOST + 6):
        assert says(spaces, commit(project, {"requirements.txt": f"d{n}"}), "ls deps") == f"d{n}"

    # Beside the seeds and the spare checkouts: the scratch git directory.
    assert eventually(lambda: on_disk(run) <= KEPT_AT_MOST + SPARES_AT_MOST + 1)


def test_no_check_leaves_a_build_folder_for_the_next(workspaces, project):
    spaces = workspaces(project, INSTALL)

    says(spaces, head(project), "mkdir build; touch build/CMakeCache.txt")

    assert not check(spaces, head(project), "test -e build").ok


def test_new_attributes_apply_to_files_that_did_not_change(workspaces, project):
    spaces = workspaces(project)
    assert says(spaces, head(project), "wc -c <src/app.py") == "2"

    crlf = commit(project, {".gitattributes": "*.py text eol=crlf\n"})

    assert says(spaces, crlf, "wc -c <src/app.py") == "3"
