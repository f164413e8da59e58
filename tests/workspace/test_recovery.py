import signal
import subprocess
import sys

import pytest

from cosaw.git.repository import GitError
from cosaw.stop import Stop
from tests.repos import commit
from tests.workspace.acts import changes, eventually, head, on_disk, opened, sh, write

SETUP = "mkdir deps; touch deps/lib"
CRASH = """
import os, pathlib, sys
from cosaw.git.repository import Git
from cosaw.sandbox.choose import choose
from cosaw.config.settings import Settings
from cosaw.stop import Stop
from cosaw.workspace.workspaces import Workspaces

repo, run, base, setup = sys.argv[1:]
git, settings = Git(pathlib.Path(repo)), Settings(sandbox="host")
spaces = Workspaces(git, run, choose(settings, run, git, base), settings, base=base, setup=setup)
workspace = spaces.open("phase", base, Stop())
workspace.sandbox.run("echo work >work.txt; touch .git/index.lock", timeout=60, stop=Stop())
workspace.sandbox.close()
(workspace.path.parent / "index.lock").touch()
os.kill(os.getpid(), 9)
"""


def crash(repo, run, base):
    done = subprocess.run([sys.executable, "-c", CRASH, repo, run, base, SETUP], check=False)
    assert done.returncode == -signal.SIGKILL


def test_work_survives_kill_9_and_the_rest_is_cleared_away(workspaces, repo, run):
    crash(repo, run, head(repo))
    spaces = workspaces(repo, SETUP)

    assert changes(repo, spaces.leftover("phase")) == {"work.txt": "A"}
    assert spaces.leftover("another") is None
    workspace = opened(spaces, repo)
    assert spaces.leftover("phase") is None

    workspace.checkout(commit(repo, {"next.txt": ""}))
    assert sh(workspace, "ls").split() == ["README.md", "deps", "next.txt"]
    workspace.close()
    spaces.close()
    assert eventually(lambda: on_disk(run) == 0)


def test_a_checkout_that_was_cut_short_is_not_taken_for_work(workspaces, repo, run):
    spaces = workspaces(repo)
    workspace = opened(spaces, repo)
    base, broken = head(repo), commit(repo, {"a.txt": "written\n", "z.txt": "lost\n"})
    blob = subprocess.check_output(["git", "hash-object", "z.txt"], cwd=repo, text=True).strip()
    (repo / ".git/objects" / blob[:2] / blob[2:]).unlink()

    with pytest.raises(GitError):
        workspace.checkout(broken)

    assert (workspace.path / "a.txt").exists()
    later = workspaces(repo)
    assert later.leftover("phase") is None
    assert sh(later.open("phase", base, Stop()), "ls") == "README.md"


def test_kept_files_outlive_the_run_until_their_phase_starts_afresh(workspaces, repo):
    spaces = workspaces(repo)
    kept, unclosed = opened(spaces, repo, "kept"), opened(spaces, repo, "unclosed")
    write(kept, {"one": ""})
    write(unclosed, {"two": ""})
    kept.close(keep=True)
    assert changes(repo, spaces.leftover("kept")) == {"one": "A"}
    spaces.close()

    later = workspaces(repo)
    assert changes(repo, later.leftover("unclosed")) == {"two": "A"}
    assert sh(opened(later, repo, "kept"), "ls") == "README.md"
    assert later.leftover("kept") is None
    later.forget("unclosed")
    later.forget("unknown")
    assert later.leftover("unclosed") is None
    assert workspaces(repo).leftover("unclosed") is None


def test_two_processes_of_a_run_leave_each_others_folders_alone(workspaces, repo):
    first = workspaces(repo, SETUP)
    working = opened(first, repo, "one")
    write(working, {"work.txt": ""})

    workspaces(repo, SETUP).close()

    assert changes(repo, working.snapshot().tree) == {"work.txt": "A"}
    assert sh(opened(first, repo, "two"), "ls deps") == "lib"
