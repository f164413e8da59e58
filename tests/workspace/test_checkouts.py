"""A checkout that is made of an earlier one's files cannot be told from a fresh one."""

import shutil
import sys
import tempfile
from pathlib import Path

import pytest

from tests.repos import commit, make_repo
from tests.workspace.acts import head, opened, says, sh

FILES = {"top": "0\n", "a/f": "1\n", "b/f": "2\n", "c/f": "3\n", "d/e/f": "4\n", "same/f": "5\n"}
LOOK = (
    "find . -name .git -prune -o -printf '%p %y %m %l\\n' -type f -printf '%p %n\\n' | sort;"
    "grep -r --exclude-dir=.git . | sort; git status --porcelain"
)
MAPPED = "import mmap; f = open('c/f', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0] += 6"
MESSES = [
    "mv a t; mv b a; mv t b",
    "cp -p c/f old; echo 9 >c/f; touch -r old c/f; rm old",
    "chmod +x top; chmod 700 a; chmod 0 d/e d",
    "rm -r d/e top; mkdir top; touch top/x; rm a/f; ln -s ../b/f a/f",
    "mv d/e t; ln -s ../t d/e; rm -r b; touch b; mkfifo c/pipe",
    "ln a/f ~/link; mkdir -p c/x/y d/e/__pycache__; touch d/e/__pycache__/f.pyc",
    "echo '* text eol=crlf' >.gitattributes; rm a/f",
    f'{sys.executable} -c "{MAPPED}"',
]

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs GNU find and stat")


@pytest.fixture
def project(tmp_path):
    return make_repo(tmp_path / "project", FILES)


@pytest.mark.parametrize("setup", [None, "echo 7 >b/f; rm c/f; cp top c/f; rm top; touch a/made"])
def test_nothing_that_a_check_or_an_agent_did_reaches_a_later_check(workspaces, project, setup):
    first = head(project)
    second = commit(project, {"d/e/f": None, "b/g": "6\n"})
    clean = {each: says(workspaces(project, setup), each, LOOK) for each in (first, second)}
    spaces = workspaces(project, setup)

    for mess in MESSES:
        for each in (first, second):
            says(spaces, first, f"{mess}; true")
            assert says(spaces, each, LOOK) == clean[each], mess
        workspace = opened(spaces, project)
        workspace.checkout(first)
        sh(workspace, mess)
        workspace.checkout(first)
        assert sh(workspace, "cat a/f b/f c/f d/e/f; git status --porcelain") == "1\n2\n3\n4"
        sh(workspace, mess)
        workspace.close()
        assert says(spaces, first, LOOK) == clean[first], mess


def test_a_folder_that_was_put_aside_brings_back_no_file_of_an_earlier_commit(workspaces, project):
    spaces = workspaces(project)
    workspace = opened(spaces, project)
    later = commit(project, {"d/e/f": None})

    sh(workspace, "mv d ~/d")
    workspace.checkout(later)
    sh(workspace, "mv ~/d d")
    workspace.close()

    says(spaces, later, "! test -e d")


def test_untouched_files_are_not_written_again(workspaces, project):
    spaces, look = workspaces(project), "stat -c '%i %y' same/f a/f; touch a/new"
    before = says(spaces, head(project), look)

    assert says(spaces, commit(project, {"b/f": "new\n"}), look) == before


def test_each_copy_has_the_file_times_that_set_up_saw(workspaces, project):
    times = "stat -c '%n %y' top a a/f b b/made d/e"
    spaces = workspaces(project, f"touch b/made; {times} >~/times")
    commits = head(project), commit(project, {"c/f": "new\n"})

    for each in commits * 2:
        says(spaces, each, f"{times} | diff - ~/times && touch a/f")


def test_set_up_sees_only_new_files(workspaces, project):
    spaces = workspaces(project, "stat -c %z same/f >seen")
    before = says(spaces, head(project), "cat seen")

    assert says(spaces, commit(project, {"b/f": "new\n"}), "cat seen") != before


@pytest.mark.parametrize("setup", [None, "touch made"])
def test_no_file_is_reused_where_a_write_can_go_unnoticed(
    workspaces, project, setup, monkeypatch, request
):
    memory = Path(tempfile.mkdtemp(dir="/dev/shm"))
    request.addfinalizer(lambda: shutil.rmtree(memory, ignore_errors=True))
    monkeypatch.setenv("XDG_STATE_HOME", str(memory))
    spaces = workspaces(project, setup)

    assert says(spaces, head(project), f"{MESSES[-1]}; cat c/f") == "9"
    assert says(spaces, head(project), "cat c/f") == "3"
    spaces.close()
