"""How Claude Code is set up: a private configuration, no dialogs, hooks and tools over HTTP."""

import json

from cosaw.agents.claude.hooks import EVENTS, HOOK_PATH
from cosaw.agents.claude.terminal import NAME
from cosaw.agents.safe_dir import SafeDir
from cosaw.agents.tool_endpoint import TOOLS_PATH
from cosaw.agents.tools.server import NAME as SERVER

_PROJECT = "work"
_DAY = 24 * 3600 * 1000

_ENV = {
    "CLAUDE_CODE_PROJECT_DIR_NAME": _PROJECT,
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS": "1",
    "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS": "1",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_AGENT_VIEW": "1",
    "CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false",
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    "DISABLE_AUTOUPDATER": "1",
    # Otherwise "@name" in a brief attaches a file.
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    # The header is the first block of the prompt, and differs from brief to brief.
    "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",
    # cosaw keeps the ceiling itself, and counts each result before it lets the next call run.
    "DISABLE_COMPACT": "1",
    "CLAUDE_CODE_MAX_TOOL_USE_CONCURRENCY": "1",
    "ENABLE_TOOL_SEARCH": "false",
    "MCP_CONNECT_TIMEOUT_MS": "60000",
    "MCP_TIMEOUT": "60000",
    "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": str(_DAY),
}


def transcript_name(session: str) -> str:
    return f"config/projects/{_PROJECT}/{session}.jsonl"


def launch_environment(safe_dir: SafeDir) -> dict[str, str]:
    return {**_ENV, "CLAUDE_CONFIG_DIR": f"{safe_dir.inside}/config"}


def launch_options(
    safe_dir: SafeDir, workdir: str, url: str, token: str, model: str, system: str, *tools: str
) -> list[str]:
    """Write the configuration of one process, and return the arguments that use it.

    Hooks and cosaw's tools are served at `url`. `tools` are those of Claude Code's own.
    """
    write = safe_dir.write
    trusted = {workdir: {"hasTrustDialogAccepted": True}}
    write("config/.claude.json", json.dumps({"hasCompletedOnboarding": True, "projects": trusted}))
    served = {"type": "http", "headers": {"Authorization": f"Bearer {token}"}}
    hook = {**served, "url": url + HOOK_PATH}
    server = {**served, "url": url + TOOLS_PATH, "alwaysLoad": True, "timeout": _DAY}
    settings = {"disableAllHooks": False, "hooks": {event: [{"hooks": [hook]}] for event in EVENTS}}
    return [
        *("--name", NAME),
        f"--model={model}",
        *("--system-prompt-file", write("system.md", system)),
        *("--tools", ",".join(tools)),
        *("--allowedTools", ",".join((*tools, f"mcp__{SERVER}"))),
        *("--permission-mode", "default" if tools else "dontAsk"),
        # The project's own hooks, settings and servers are a stranger's code.
        *("--setting-sources", "user"),
        *("--settings", write("settings.json", json.dumps(settings))),
        *("--mcp-config", write("mcp.json", json.dumps({"mcpServers": {SERVER: server}}))),
        "--strict-mcp-config",
        "--disable-slash-commands",
    ]
