"""Whole builds in a real sandbox."""

import os
import secrets

import pytest

import cosaw
from cosaw.errors import InputError
from cosaw.testing.team import Team, Work
from tests.builds import asked, build, on, phase, scripted, write_plan
from tests.images import (
    NO_REGISTRY,
    busybox_image,
    debian_image,
    docker,
    needs_bwrap,
    needs_docker,
)
from tests.repos import commit, git
from tests.sandbox.test_services import POSTGRES


@needs_docker
def test_a_project_with_a_dependency_builds_with_no_sandbox_flags(repo, request, server):
    base = commit(repo, {"requirements.txt": "six==1.17.0\n", "app.py": "import six\n"})
    check = ".venv/bin/python app.py"
    plan = write_plan(
        repo,
        *(phase(name) for name in "ab"),
        setup="python3 -m venv .venv && .venv/bin/pip install -q -r requirements.txt",
        verify=check,
    )
    work = {
        name: Work(commands=[f"{check} && test -f /.dockerenv && touch {name}"]) for name in "ab"
    }
    # The standard image is there already. tests/sandbox/test_choose.py pulls a small one.
    registry = f"{NO_REGISTRY}/{secrets.token_hex(4)}"
    docker("tag", debian_image(), f"{registry}/library/python:3.13")
    request.addfinalizer(lambda: docker("rmi", f"{registry}/library/python:3.13"))
    with scripted(Team(work)):
        del os.environ["COSAW_SANDBOX"]
        result = cosaw.build(repo=repo, plan=plan, registry=registry)

    assert result.ok and result.sandbox == f"docker ({registry}/library/python:3.13)"
    assert on(repo) == {"README.md", "requirements.txt", "app.py", "a", "b"}
    assert (result.plan.parent / "logs/setup.log").read_text().count(f"of {base[:10]}\n") == 1


@needs_docker
def test_two_parallel_phases_and_their_checks_each_have_their_own_postgresql(repo, server):
    database = {"image": debian_image(), "command": POSTGRES, "ready": "pg_isready -h 127.0.0.1"}
    claim = "psql -h 127.0.0.1 -U postgres -v ON_ERROR_STOP=1 -c 'create table mine ()'"
    result, _ = build(
        repo,
        Team({name: Work(commands=[f"{claim} > {name}"]) for name in "ab"}),
        *(phase(name, verify=claim) for name in "ab"),
        sandbox="docker",
        image=debian_image(),
        services={"db": database | {"env": {"AUTH": "trust"}}},
        attempts=1,
    )

    assert result.ok and [note for note in result.notes if "goal was not tried" not in note] == []
    assert [git(repo, "show", f"dev:{name}") for name in "ab"] == ["CREATE TABLE"] * 2


@needs_bwrap
def test_without_an_image_auto_takes_bubblewrap_and_no_code_sees_a_key(repo, server):
    (repo / "private.txt").write_text("PRIVATE-1")
    look = f"env; cat {repo}/private.txt; true"
    team = Team(
        {"a": Work(commands=[f"({look}) > seen 2>/dev/null", "cat seen; rm seen; touch a"])}
    )
    check = f"! ({look}) 2>/dev/null | grep -e scripted-key -e PRIVATE-1"
    story = []
    options = {"sandbox": "auto", "registry": NO_REGISTRY, "on_event": story.append}
    result, requests = build(repo, team, phase("a", verify=check), **options)

    assert sum(each.text.startswith("Docker is not used") for each in story) == 1
    assert result.ok and result.sandbox == "bubblewrap"
    seen = asked(requests, role="agent")[-1].last
    assert "HOME=" in seen and "scripted-key" not in seen and "PRIVATE-1" not in seen


@needs_docker
@needs_bwrap
def test_auto_takes_bubblewrap_where_only_it_can_run_the_bases_check(repo, server):
    commit(repo, {".devcontainer.json": f'{{"image": "{busybox_image()}"}}'})
    team, plan = Team({"a": {"a": "a"}}), {"verify": "git --version"}
    result, _ = build(repo, team, phase("a"), plan=plan, sandbox="auto", registry=NO_REGISTRY)

    assert result.ok and result.sandbox == "bubblewrap"
    assert any(f"fail in docker ({busybox_image()}), so bubblewrap" in n for n in result.notes)

    with pytest.raises(InputError, match=r"(?s)git: not found.*sandbox: docker.*it has none"):
        build(repo, team, phase("b"), plan=plan, sandbox="docker", registry=NO_REGISTRY)
