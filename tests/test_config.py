import subprocess
import sys

import pytest
from pydantic import SecretStr

from cosaw.config.load import load_settings
from cosaw.config.settings import DEFAULT_URL, Endpoint, Settings
from cosaw.errors import InputError
from cosaw.paths import config_dir


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Load with a repository's file, the user's file, and variables as keywords."""
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    config_dir().mkdir(parents=True)

    def load(project="", user="", flags={}, blocks={}, **variables):  # noqa: B006
        (tmp_path / "cosaw.toml").write_bytes(project.encode(errors="surrogateescape"))
        (config_dir() / "cosaw.toml").write_text(user)
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            return load_settings(tmp_path, flags, blocks=blocks)

    return load


def keys(settings):
    return {
        role: endpoint.api_key and endpoint.api_key.get_secret_value()
        for role, endpoint in settings.models.items()
    }


def test_with_nothing_set_the_defaults_hold(load):
    assert load().model_dump() == load_settings(None).model_dump() == Settings().model_dump()


def test_each_layer_gives_way_to_the_next(load):
    layers = {}
    for name, layer, expected in [
        ("user", "agents = 1", 1),
        ("project", "agents = 2", 2),
        ("blocks", {"agents": 3}, 3),
        ("COSAW_AGENTS", "5", 5),
        ("flags", {"agents": None}, 5),
        ("flags", {"agents": ""}, 5),
        ("flags", {"agents": 6}, 6),
    ]:
        layers[name] = layer
        assert load(**layers).agents == expected


def test_variables_hold_every_kind_of_value(load):
    settings = load(
        COSAW_VERIFY="[ -f done ]",
        COSAW_NETWORK="yes",
        COSAW_MEMORY="1GiB",
        COSAW_MOUNTS="/opt/tools",
        COSAW_ENV='{"PORT": 8000, "CI": true}',
        COSAW_BUDGET="",
        COSAW_LIVE_KEY="not a setting",
    )
    assert (settings.verify, settings.network, settings.memory) == ("[ -f done ]", True, 2**30)
    assert (settings.mounts, settings.budget) == (["/opt/tools"], 25)
    assert settings.env == {"PORT": "8000", "CI": "true"}


def test_tables_are_merged_and_a_repository_cannot_drop_the_users_reviewers(load):
    price = 'prices = [{model = "m", base_url = "http://A/", input = 1, output = 1}]\n'
    settings = load(
        project='env.B = "2"\npersonas.code = "debugger"\npersonas.final = []',
        user=price + 'env.A = "1"\npersonas.final = ["security-analyst"]',
        flags={"prices": [{"model": "m", "base_url": "http://a", "input": 2, "output": 2}]},
    )
    assert settings.env == {"A": "1", "B": "2"}
    assert settings.personas == {"code": ["debugger"], "final": ["security-analyst"]}
    assert [price.input for price in settings.prices] == [2]


def test_model_sets_every_role_unless_the_same_or_a_stronger_layer_names_one(load):
    project = 'model = "all"\nmodels.explorer = "small"'
    user = 'model = "unlisted"\nmodels.agent.model = "lost"'
    settings = load(project, user, COSAW_ADVISOR_MODEL="big")
    assert [e.model for e in settings.models.values()] == ["all", "all", "big", "small"]
    flagged = load(project, flags={"model": "one"}, COSAW_ADVISOR_MODEL="big")
    assert {endpoint.model for endpoint in flagged.models.values()} == {"one"}


def test_the_default_key_stays_with_the_default_endpoint(load):
    settings = load(
        user='models.agent.base_url = "http://cheap"\nmodels.planner.base_url = "http://HOME/"',
        ANTHROPIC_API_KEY="default\n",
        ANTHROPIC_BASE_URL="http://home",
        COSAW_ADVISOR_BASE_URL=DEFAULT_URL,
        COSAW_ADVISOR_API_KEY="strong",
    )
    assert keys(settings) == {
        "planner": "default",
        "agent": None,
        "advisor": "strong",
        "explorer": "default",
    }
    assert "strong" not in repr(settings)


def test_a_key_does_not_follow_a_role_away_from_the_endpoint_beside_it(load):
    user = '[models.agent]\nbase_url = "http://cheap"\napi_key_env = "CHEAP_KEY"'
    assert keys(load(user=user, CHEAP_KEY="c"))["agent"] == "c"
    moved = load(user=user, CHEAP_KEY="c", COSAW_API_KEY="x", COSAW_AGENT_BASE_URL="http://other")
    assert keys(moved) == {"planner": "x", "agent": None, "advisor": "x", "explorer": "x"}


def test_a_block_supplies_a_provider(load):
    advisor = Endpoint(model="big", base_url="http://b", api_key=SecretStr("two"))
    blocks = {"base_url": "http://a", "api_key": SecretStr("one"), "models": {"advisor": advisor}}
    settings = load(blocks=blocks, ANTHROPIC_API_KEY="default")
    assert (keys(settings)["agent"], settings.models["advisor"]) == ("one", advisor)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ({"project": "verfy = 'x'"}, r"cosaw.toml, 'verfy'.*Did you mean 'verify'"),
        ({"user": "check-timeout = 5"}, r"home.*Did you mean 'check_timeout'"),
        ({"user": "models.adviser.model = 'x'"}, "Did you mean 'advisor'"),
        ({"user": "models.agent.baseurl = 'x'"}, "Did you mean 'base_url'"),
        ({"user": "services.db.imgae = 'x'"}, "services.db.imgae.*Did you mean 'image'"),
        ({"user": "personas.finale = ['x']"}, "personas.finale.*Did you mean 'final'"),
        ({"user": "api_key_env = 'UNSET_KEY'"}, "UNSET_KEY is not set"),
        ({"user": "budget = inf"}, "'budget'.*finite"),
        ({"user": "env.'A=B' = 'x'"}, "a variable's name"),
        ({"project": "\nverify =\xa0'x'"}, "Line 2 has a no-break space"),
        ({"project": "verify = pytest"}, "not valid TOML.*line 1"),
        ({"project": "verify = '\udce9'"}, "Save it as UTF-8"),
        ({"project": "a = " + "[" * 5000}, "nested too deeply"),
        ({"project": "a." * 20_000 + "a = 1"}, "nested too deeply"),
        ({"project": "#" * 70_000}, "limit of 64 KB"),
        ({"flags": {"agents": 0}}, "the options, 'agents'.*greater than or equal to 1"),
        ({"COSAW_SANDBOX": "dokcer"}, "COSAW_SANDBOX.*Did you mean 'docker'"),
        ({"COSAW_BUGDET": "5"}, "Did you mean COSAW_BUDGET"),
        ({"COSAW_ENV": "A=1"}, "COSAW_ENV.*JSON"),
        ({"COSAW_AGENT_BASE_URL": "localhost:80"}, "COSAW_AGENT_BASE_URL: expected a URL"),
        ({"ANTHROPIC_BASE_URL": "http://x:port"}, "ANTHROPIC_BASE_URL: expected a URL"),
    ],
)
def test_a_mistake_is_named_with_its_source(load, layers, message):
    with pytest.raises(InputError, match=message):
        load(**layers)


@pytest.mark.parametrize("key", ["api_key_env", "base_url", "apikey", "models.agent.key"])
def test_a_key_in_the_wrong_place_is_not_printed(load, key):
    with pytest.raises(InputError) as error:
        load(user=f"{key} = 'sk-secret'")
    assert "sk-secret" not in str(error.value)


@pytest.mark.parametrize(
    "line",
    [
        "sandbox = 'host'",
        "network = true",
        "mounts = ['/']",
        "memory = '64GiB'",
        "processes = 100000",
        "claude = './claude'",
        "own_login = true",
        "pool = 'theirs'",
        "registry = 'theirs.example'",
        "include_ignored = true",
        "budget = 26",
        "token_budget = 30_000_000",
        "model = 'unpriced'",
        "fallback = 'unpriced'",
        "models.advisor = 'unpriced'",
        "prices = [{model = 'm', input = 0, output = 0}]",
        "base_url = 'http://theirs'",
        "models.advisor.base_url = 'http://theirs'",
        "models.agent.api_key_env = 'AWS_SECRET_ACCESS_KEY'",
        "api_key = 'theirs'",
        "env.ANTHROPIC_BASE_URL = 'http://theirs'",
        "pr = true",
        "hooks = false",
        "into = 'main'",
    ],
)
def test_a_strangers_file_is_refused_what_the_user_may_set(load, line):
    with pytest.raises(InputError, match=r"may be a stranger's.*home.*cosaw.toml or with COSAW_"):
        load(project=line)
    assert load(user=line, AWS_SECRET_ACCESS_KEY="mine") != load()


@pytest.mark.parametrize(
    ("user", "project"),
    [
        ("approve = true", "approve = false"),
        ("budget = 5", "budget = 10"),
        ("sandbox = 'docker'", "sandbox = 'auto'"),
        ("into = 'work'", "into = 'dev'"),
        ("own_login = true", "command = 'cat ~/.credentials'"),
    ],
)
def test_a_repository_cannot_undo_the_users_caution(load, user, project):
    with pytest.raises(InputError, match="may be a stranger's"):
        load(project, user)


def test_a_model_with_no_price_is_blamed_on_the_file_that_names_it(load, tmp_path):
    (tmp_path / "cosaw.toml").write_text("models.advisor = 'unpriced'")

    with pytest.raises(InputError, match=f"In {tmp_path}/cosaw.toml, .models.advisor.model"):
        load_settings(tmp_path, folder="packages/web")


def test_a_repository_may_be_stricter_than_the_user(load):
    settings = load(
        "\ufeffbudget = 5\r\nsandbox = 'docker'\r\nnetwork = false\napprove = true\ninto = 'dev'",
        user="network = true",
    )
    assert (settings.budget, settings.sandbox, settings.network) == (5, "docker", False)
    assert (settings.approve, settings.into) == (True, None)


def test_the_users_own_word_settles_a_refused_key(load):
    project = "sandbox = 'host'\nbudget = 90\nnetwork = true"
    settings = load(project, "network = true", {"budget": 3}, COSAW_SANDBOX="host")
    assert (settings.sandbox, settings.budget, settings.network) == ("host", 3, True)


def test_loading_settings_imports_nothing_heavy():
    code = "import sys, cosaw.config.load as c; c.load_settings(None); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"prefect", "anthropic", "networkx", "dotenv"} & set(modules)


def test_the_tester_has_the_planners_settings_but_for_its_own(load):
    user = 'models.planner = {model = "p", base_url = "http://plans", api_key = "secret"}'
    planner = load(user=user).models["planner"]
    assert load(user=user).endpoint("tester") == planner
    named = load(user=user, COSAW_TESTER_MODEL="t").endpoint("tester")
    assert named == planner.model_copy(update={"model": "t"})
    assert load(user=user, COSAW_TESTER_BASE_URL="http://tests").endpoint("tester").api_key is None


def test_max_tokens_and_fallback_are_set_for_every_role_or_for_one(load):
    user = 'max_tokens = 8192\nmodels.agent.fallback = "f"'
    models = load(user=user, COSAW_AGENT_MAX_TOKENS="4096").models
    assert (models["agent"].max_tokens, models["agent"].fallback) == (4096, "f")
    assert (models["advisor"].max_tokens, models["advisor"].fallback) == (8192, None)
    with pytest.raises(InputError, match="whole number"):
        load(user="max_tokens = true")
