"""`--agent codex`: OpenAI's Codex, run inside the sandbox, with the gateway as its provider."""

import importlib.util
import json
import shlex
from pathlib import Path

from cosaw.agents.base import AgentRequest
from cosaw.agents.command import CommandDriver
from cosaw.agents.safe_dir import SafeDir
from cosaw.agents.tool_endpoint import TOOLS_PATH
from cosaw.config.settings import Settings
from cosaw.context.completion import finished
from cosaw.errors import InputError
from cosaw.prompts import render

# These would start other agents, retry for ever, or call OpenAI's own services.
_FEATURES_OFF = (
    *("multi_agent", "goals", "apps", "plugins", "remote_plugin", "image_generation"),
    *("unbounded_connection_retries", "shell_snapshot", "tool_suggest"),
)
_LONGEST_SUMMARY = 48_000  # bytes


class CodexDriver(CommandDriver):
    """Runs `codex exec` for each step. While its session is there, it goes on with it."""

    @staticmethod
    def find_program(settings: Settings) -> tuple[Path, ...]:
        wheel = importlib.util.find_spec("codex_cli_bin")
        if not (wheel and wheel.origin):
            raise InputError("Codex was not found. Install it with `pip install 'cosaw[codex]'`.")
        return (Path(wheel.origin).resolve().parent,)

    def _command(self, request: AgentRequest, files: SafeDir, values: dict[str, str]) -> str:
        self._log.remark("Running Codex")
        home = self._tool_endpoint.safe_dir(f"codex-{request.session}")
        home.write("config.toml", self._config(values["url"]))
        news = render("outside/codex_resume", feedback=request.feedback, mail=self._mail())
        binary = self._agents.mounts[0] / "bin" / "codex"
        paths = (binary, home.inside, values["brief"], files.write("news.md", news))
        codex, folder, brief, more = (shlex.quote(str(path)) for path in paths)
        options = "--skip-git-repo-check --dangerously-bypass-approvals-and-sandbox -o "
        options += shlex.quote(files.write("summary", ""))
        return (
            f"export CODEX_HOME={folder}\n"
            f'if [ -d "$CODEX_HOME/sessions" ] && [ -e "$CODEX_HOME/briefed" ]; then\n'
            f"  exec {codex} exec resume --last {options} - <{more}\n"
            f"fi\n"
            f'{codex} exec {options} - <{brief} && : >"$CODEX_HOME/briefed"'
        )

    def _last_words(self, files: SafeDir) -> str:
        words = files.read("summary", 0, _LONGEST_SUMMARY).decode(errors="replace")
        return finished(words) or words.strip()

    def _config(self, url: str) -> str:
        settings = self._settings
        values = {
            # The gateway picks the model. For a name that it does not know, Codex offers plain
            # function tools, which every model can use.
            "model": "cosaw",
            "model_provider": "cosaw",
            "model_context_window": settings.context,
            "model_auto_compact_token_limit": settings.context * 3 // 4,
            "compact_prompt": render("outside/codex_handover"),
            "web_search": "disabled",
            "check_for_update_on_startup": False,
            "analytics.enabled": False,
            **{f"features.{name}": False for name in _FEATURES_OFF},
            "model_providers.cosaw.name": "cosaw",
            "model_providers.cosaw.base_url": f"{url}/v1",
            "model_providers.cosaw.env_key": "OPENAI_API_KEY",
            "model_providers.cosaw.stream_idle_timeout_ms": int(settings.stall_timeout * 1000),
            "mcp_servers.cosaw.url": url + TOOLS_PATH,
            "mcp_servers.cosaw.bearer_token_env_var": "OPENAI_API_KEY",
            "mcp_servers.cosaw.required": True,
            "mcp_servers.cosaw.disabled_tools": ["complete"],
            "mcp_servers.cosaw.tool_timeout_sec": 3600,
        }
        return "".join(f"{name} = {json.dumps(value)}\n" for name, value in values.items())
