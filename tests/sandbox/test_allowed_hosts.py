"""Which hosts a build's set-up and `install` reach. Every host is one server on loopback."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import pytest

import cosaw
from cosaw.config.load import load_settings
from cosaw.config.settings import Settings
from cosaw.errors import InputError
from cosaw.git.repository import Git
from cosaw.sandbox import mirrors, package_managers, proxy
from cosaw.sandbox.allow_list import Zone
from cosaw.sandbox.base import Completed
from cosaw.sandbox.network import NetworkPolicy
from cosaw.stop import Stop
from cosaw.testing.script import call, done, in_turn
from cosaw.testing.team import Team
from cosaw.workspace.workspaces import Workspaces
from tests.builds import asked, phase, scripted, write_plan
from tests.images import needs_bwrap
from tests.repos import commit, git, make_repo
from tests.sandbox.conftest import Echo, serving

FETCH = """
import sys, urllib.request as u
for name in sys.argv[1:]:
    try: u.urlopen(f"http://{name}.invalid/")
    except OSError as error: print(name, error)
"""


def fetch(*names):
    return f"python3 -ISc '{FETCH}' {' '.join(names)}"


@pytest.fixture
def reached(monkeypatch):
    """The names that were reached. Each is public but `lan`; the package manager uses `index`."""
    names = []

    class Host(Echo):
        def do_GET(self):
            names.append(self.headers["Host"].removesuffix(".invalid"))
            self.answer(b"")

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    connect = proxy._connect
    with serving(Host) as address:
        monkeypatch.setattr(proxy, "_look_up", lambda place: [place[0]])
        monkeypatch.setattr(proxy, "_connect", lambda places: connect([address]))
        zones = {"lan.invalid": Zone.LOCAL_NETWORK}
        monkeypatch.setattr(proxy, "zone_of", lambda name: zones.get(name, Zone.PUBLIC))
        probe = package_managers.Probe("python3", fetch("index", "$EXTRA"))
        monkeypatch.setattr(package_managers, "PROBES", (probe,))
        yield names


@needs_bwrap
def test_an_agents_install_reaches_only_the_hosts_that_no_model_chose(tmp_path, reached):
    files = {
        "requirements.txt": "git+https://named.invalid/x.git\nhttp://lan.invalid/y.whl\n",
        "README.md": "https://prose.invalid\n",
    }
    repo = make_repo(tmp_path / "project", files)
    everywhere = fetch("index", "given", "named", "allowed", "lan", "prose", "added", "other")
    agent = in_turn(
        call("bash", command="echo https://added.invalid/z.whl >>requirements.txt"),
        call("install", command=everywhere),
        done(),
    )
    setup = f"{fetch('given')}; if grep -q added requirements.txt; then {fetch('added')}; fi"
    with scripted(lambda r: agent(r) if r.role == "agent" else Team()(r)) as model:
        plan = write_plan(repo, phase("a"), setup=setup, verify="true")
        options = {"sandbox": "bwrap", "tmux": False, "allow_hosts": "allowed.invalid"}
        result = cosaw.build(repo=repo, plan=plan, **options)

    assert [each.state for each in result.phases] == ["landed"]
    assert set(reached) == {"index", "given", "named", "allowed"}
    told = str(asked(model.requests, role="agent")[-1].body)
    assert "other.invalid is not an allowed host" in told and "`allow_hosts`" in told
    assert "lan.invalid:80 is the user" in told


@pytest.fixture
def set_up(rig):
    """Sets up a commit of the repository in a process's new workspaces, and gives what it said."""
    base = git(rig.repo, "rev-parse", "HEAD")

    def set_up(command, commit=base, **values):
        settings = Settings(sandbox="bwrap", **values)
        sandboxes = rig.choose("bwrap", **values)
        spaces = Workspaces(Git(rig.repo), rig.run, sandboxes, settings, base=base, setup=command)
        try:
            return spaces.check(commit, "true", timeout=60, stop=Stop()).output
        finally:
            spaces.close()

    return set_up


@needs_bwrap
def test_a_set_up_that_the_planner_wrote_is_held_to_the_list_on_the_base_too(set_up, reached):
    said = set_up(f"{fetch('index', 'other')}; false", env={"EXTRA": "other"})
    assert set(reached) == {"index"}, "a repository's variable must not steer a package manager"
    assert "other.invalid is not an allowed host" in said


@needs_bwrap
def test_a_worker_that_starts_past_the_base_learns_the_given_set_ups_hosts(rig, set_up, reached):
    git(rig.repo, "commit", "--allow-empty", "-m", "Work")
    later, setup = git(rig.repo, "rev-parse", "HEAD"), fetch("given")
    set_up(setup, later, setup=setup)
    assert reached == ["given"] * 2
    set_up(setup, later, setup=setup)
    assert reached == ["given"] * 3, "the base is set up only once"


@needs_bwrap
def test_npms_shorthand_names_its_host(rig, reached):
    base = commit(rig.repo, {"package.json": '{"dependencies": {"a": "github:user/a"}}'})
    policy = NetworkPolicy(rig.choose("bwrap"), Settings(), Git(rig.repo), base)

    def ask(hosts):
        for host in ("github.com", "codeload.github.com", "gitlab.com"):
            with suppress(PermissionError):
                hosts.admit((host, 443), lambda: Zone.PUBLIC)
        return Completed(0, "", 0)

    said = policy.run("npm install", ask).output
    assert "gitlab.com is not an allowed host" in said and "github" not in said


@pytest.mark.parametrize(
    ("path", "kept"),
    [
        ("/artifactory/api/pypi/pypi-remote/simple", True),
        ("/repository/PythonPackages2024/simple/", True),
        ("/Xk3vQ9rTzLm2WpAa/team/repo/python/simple/", False),
        ("/hKqTzmRvLwpXbNca/team/", False),
        ("/t/ab-cd/channel", False),
        ("/F/feed/1b9d6bcd-bbfd-4b2d-9b5d-ab8dfbbd4bed/python", False),
    ],
)
def test_a_mirror_with_a_token_in_its_path_stays_outside(tmp_path, monkeypatch, path, kept):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GOPROXY", f"https://mirror.test{path},direct")
    (tmp_path / ".npmrc").write_text(f"registry=https://mirror.test{path}\n")
    assert (path in str(mirrors.home_files())) is kept
    assert bool(mirrors.inherited("GOPROXY")) is kept


def test_only_the_user_can_allow_a_host(repo, monkeypatch):
    (repo / "cosaw.toml").write_text('allow_hosts = ["example.test"]\n')
    with pytest.raises(InputError, match=r"allow_hosts.*a repository's file cannot"):
        load_settings(repo)
    monkeypatch.setenv("COSAW_ALLOW_HOSTS", "A.test, *.b.test [::1]:80")
    assert load_settings(repo).allow_hosts == ["a.test", "*.b.test", "[::1]:80"]
    for bad in ("https://a.test/x", "a.test:0", "a*"):
        with pytest.raises(InputError, match=r"such as example\.com"):
            load_settings(None, {"allow_hosts": bad})


@pytest.mark.skipif(sys.platform != "linux", reason="the paths are those of Linux")
def test_the_mirrors_in_the_users_files_are_used_and_their_credentials_are_not(
    tmp_path, monkeypatch
):
    files = {
        ".config/pip/pip.conf": "[global]\nindex-url = http://pip.test/simple\n"
        "extra-index-url = https://me:secret@private.test/\n",
        ".config/uv/uv.toml": '[[index]]\nurl = "https://uv.test/"\ndefault = true\n',
        ".npmrc": "registry=https://npm.test/\n@us:registry=https://private.test/\n"
        "//private.test/:_authToken=secret\n",
        ".config/go/env": "GOPROXY=https://go.test,direct\nGOAUTH=secret\n",
        ".cargo/config.toml": '[source.crates-io]\nreplace-with = "m"\n'
        '[registries.m]\nindex = "sparse+https://cargo.test/"\ntoken = "secret"\n',
        ".m2/settings.xml": '<settings xmlns="urn:x"><servers><server><id>s</id><password>secret'
        "</password></server></servers><mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf>"
        "<url>http://localhost:8081/m2</url></mirror></mirrors></settings>",
        ".bundle/config": '---\nBUNDLE_MIRROR__ALL: "https://gems.test"\nBUNDLE_X: "secret"\n',
    }
    for name in (*mirrors.VARIABLES, "XDG_CONFIG_HOME", "CARGO_HOME", "PIP_CONFIG_FILE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name, text in files.items():
        Path(tmp_path, name).parent.mkdir(parents=True, exist_ok=True)
        Path(tmp_path, name).write_text(text)

    assert mirrors.home_files().keys() == files.keys()
    assert "secret" not in str(mirrors.home_files())
    secure = {f"{name}.test:443" for name in ("uv", "npm", "go", "cargo", "gems")}
    assert set(mirrors.own_hosts(Settings())) == {"pip.test:80", "localhost:8081", *secure}
