"""Every setting and its default. `cosaw.config.load` says where the values come from."""

import re
from typing import Annotated, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ByteSize,
    ConfigDict,
    Field,
    SecretStr,
    model_validator,
)

Role = Literal["planner", "agent", "advisor", "explorer", "tester"]
ROLES: tuple[Role, ...] = get_args(Role)
Checkpoint = Literal["architect", "code", "final"]
AgentName = Literal["builtin", "claude", "codex", "command"]
SandboxName = Literal["auto", "docker", "bwrap", "host"]
Api = Literal["anthropic", "openai", "openai-chat", "bedrock", "vertex", "foundry"]
APIS: tuple[Api, ...] = get_args(Api)
Effort = Literal["low", "medium", "high", "xhigh", "max"]
EFFORTS: tuple[Effort, ...] = get_args(Effort)
TUNING = ("effort", "max_tokens", "fallback")  # a role's keys that choose no endpoint

DEFAULT_URL = "https://api.anthropic.com"
DEFAULT_MODELS: dict[Role, str] = {
    "planner": "claude-sonnet-5-6",
    "agent": "claude-sonnet-5-6",
    "advisor": "claude-opus-5-6",
    "explorer": "claude-haiku-5-5",
}


def _host(entry: str) -> str:
    found = re.fullmatch(r"(?:\*|(?:\*\.)?\w[\w.-]*|\[[\da-f:]+\])(?::(\d{1,5}))?", entry.lower())
    if not found or int(found[1] or 1) not in range(1, 2**16):
        raise ValueError("expected a host such as example.com, *.example.com or localhost:8080")
    return found[0]


class SettingsModel(BaseModel):
    """The base of all settings, which are frozen and allow no unknown key."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Endpoint(SettingsModel):
    """Where one role's calls go."""

    model: str
    api: Api = "anthropic"
    base_url: str = DEFAULT_URL
    api_key: SecretStr | None = None
    headers: dict[str, SecretStr] = {}
    effort: Effort | None = None
    max_tokens: int | None = Field(None, ge=1)
    fallback: str | None = None

    def __hash__(self) -> int:
        return hash((self.model, self.base_url))

    @property
    def secrets(self) -> list[str]:
        """The key and the headers' values, where they are long enough to be credentials."""
        given = filter(None, (self.api_key, *self.headers.values()))
        values = (each.get_secret_value().removeprefix("Bearer ") for each in given)
        return [value for value in values if len(value) >= 8]

    def for_fallback(self) -> "Endpoint | None":
        """Where a call goes when the model declines it."""
        if self.fallback in (None, self.model):
            return None
        return self.model_copy(update={"model": self.fallback, "fallback": None})


class Price(SettingsModel):
    """Dollars for a million tokens of one model at one endpoint."""

    model: str
    base_url: str = DEFAULT_URL
    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(None, ge=0)
    cache_write: float | None = Field(None, ge=0)


class Service(SettingsModel):
    """A container, such as a database, that each phase and check gets on its own loopback."""

    image: str
    env: dict[str, str] = {}
    command: str | None = None
    ready: str | None = None


class McpServer(SettingsModel):
    """One of the user's MCP servers: a program that cosaw starts, or a URL."""

    command: str | None = None
    args: list[str] = []
    env: dict[str, SecretStr] = {}
    cwd: str = "~"
    url: str | None = Field(None, pattern=r"^https?://")
    headers: dict[str, SecretStr] = {}
    timeout: float = Field(300, gt=0)
    type: Literal["stdio", "http"] | None = None  # other clients' settings have it

    @model_validator(mode="after")
    def _one_way_to_reach_it(self) -> "McpServer":
        if bool(self.command) == bool(self.url):
            raise ValueError("give either `command` or `url`")
        return self


class Settings(SettingsModel):
    """Every setting of a run. The manual's tables are made from these comments and docstrings."""

    # The project
    into: str | None = None
    """The branch that work lands on. Unset, it is `dev`."""
    verify: str | None = None
    """The project's check. Unset, the plan gives it."""
    setup: str | None = None
    """The command that prepares a worktree. Unset, the plan gives it."""
    approve: bool = False
    """Wait for your approval after planning."""
    pr: bool = False
    """Push the work and open a pull request."""
    follow_rounds: int = Field(10, ge=1, le=1000)
    """Rounds of comments or failed CI that `cosaw follow` deals with."""

    # Agents
    agents: int = Field(16, ge=1, le=256)
    """The most agents that work at once."""
    agent: AgentName = "builtin"
    """Which agent writes the code."""
    command: str | None = None
    """The shell command that is the agent `command`."""
    claude: str | None = None
    """The path of the Claude Code binary."""
    own_login: bool = False
    """Let Claude Code use your login in place of a key."""
    pool: str | None = None
    """The Prefect work pool whose workers run the agents."""
    pool_wait: float = Field(600, gt=0)
    """Seconds with no worker, or no server, after which the run stops."""
    pool_timeout: float = Field(60, gt=0)
    """Seconds of silence after which a worker counts as lost."""
    attempts: int = Field(3, ge=1, le=20)
    """Fresh agents that may try one phase."""
    turns: int = Field(300, ge=1)
    """Model replies in one attempt."""
    early_start: int = Field(3, ge=0)
    """How many unlanded phases deep work may start. 0 turns early starts off."""
    stall_timeout: float = Field(900, gt=0)
    """Seconds of silence after which a reply or an outside agent has stalled."""
    mcp_servers: dict[Annotated[str, Field(pattern=r"^[\w-]{1,40}$")], McpServer] = {}
    """Your MCP servers, by name."""

    # Reviews and checks
    rounds: int = Field(3, ge=0, le=20)
    """Times that work may go back to the same agent."""
    acceptance: bool = True
    """Have the tester try the requirements."""
    replans: int = Field(5, ge=0, le=100)
    """Times that the planner may be called back."""
    personas: dict[Checkpoint, list[str]] = {}
    """More reviewers for the checkpoints `architect`, `code` and `final`."""
    checks: int | None = Field(None, ge=1, le=256)
    """Checks that run at once. Unset, one a core: at least 4, at most twice `agents`."""
    check_timeout: float | None = Field(None, gt=0)
    """Seconds that a check may take. Unset, it follows the time on the base."""
    change_size: ByteSize = Field(ByteSize(10_000_000), gt=0)
    """What one phase may add."""
    change_text: ByteSize = Field(ByteSize(1_000_000), gt=0)
    """How much of that may be text other than lock files."""

    # The sandbox
    sandbox: SandboxName = "auto"
    """Where code that a model wrote runs."""
    image: str | None = None
    """The Docker image. Unset, the repository's files decide."""
    registry: str | None = None
    """A mirror for the standard images, as in `<registry>/library/python:3.13`."""
    network: bool = False
    """Give every command a direct network."""
    allow_hosts: list[Annotated[str, AfterValidator(_host)]] = []
    """More hosts that set-up, `install`, `fetch` and an app's image build may reach."""
    include_ignored: bool = False
    """Copy in the ignored files that `.worktreeinclude` names."""
    mounts: list[str] = []
    """Absolute paths on the host that the sandbox may read."""
    env: dict[str, str] = {}
    """Variables for the sandbox, which agents can read."""
    services: dict[str, Service] = {}
    """Containers, such as a database, for each phase and check."""
    memory: ByteSize = Field(ByteSize(4 * 2**30), ge=2**24)
    """Memory for each sandbox and service."""
    disk: ByteSize = Field(ByteSize(20 * 2**30), ge=2**20)
    """What each sandbox may write."""
    processes: int = Field(2048, ge=16)
    """Processes in each sandbox and service. Docker counts threads too."""
    tmux: bool = True
    """Give each phase a session for `cosaw attach`. It needs tmux 3.2."""
    hooks: bool = True
    """Run your `pre-commit` and `commit-msg` hooks."""

    # Apps
    proxy_image: str | None = None
    """An image with nginx 1.20 or later and a shell. Unset, `nginx:stable-alpine`."""
    app_memory: ByteSize = Field(ByteSize(512 * 2**20), ge=2**24)
    """Memory for an app's container."""
    app_repairs: int = Field(2, ge=0, le=20)
    """Repairs of a version that does not build or is not healthy."""
    app_health_timeout: float = Field(60, gt=0)
    """Seconds that a version has to answer `GET /`."""

    # Models and money
    models: dict[Role, Endpoint] = {
        role: Endpoint.model_construct(model=model) for role, model in DEFAULT_MODELS.items()
    }
    """Each role's model and endpoint."""
    prices: list[Price] = []
    """Your own prices for models."""
    budget: float = Field(25, gt=0)
    """Dollars for a run. If you set it, every model needs a price."""
    token_budget: int = Field(20_000_000, gt=0)
    """Tokens for a run's calls that have no price."""
    quota_wait: float = Field(600, ge=0)
    """Seconds to wait for a provider before the run stops."""

    # Context, in tokens
    context: int = Field(100_000, ge=8_000)
    """The largest request of an agent."""
    planning_context: int = Field(200_000, ge=8_000)
    """The largest request of the planner and the explorer."""
    brief_tokens: int = Field(30_000, ge=1_000)
    """The largest brief."""
    review_tokens: int = Field(80_000, ge=2_000)
    """The most that a reviewer is given at once. A larger diff is read in parts."""

    def endpoint(self, role: Role) -> Endpoint:
        """The role's endpoint. A tester with no settings of its own has the planner's."""
        return self.models[role if role in self.models else "planner"]
