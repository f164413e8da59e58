"""`--agent command`: any program, given the brief as a file. Its exit code decides."""

import codecs
import json
import re
import shlex
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from cosaw.agents.base import AgentContext, AgentRequest, AttemptFailed
from cosaw.agents.log import Log
from cosaw.agents.loop_guard import LoopGuard
from cosaw.agents.safe_dir import SafeDir
from cosaw.agents.supervisor import Supervisor
from cosaw.agents.tmux import Tmux
from cosaw.agents.tool_endpoint import TOOLS_PATH, ToolEndpoint
from cosaw.agents.tools.reporting import command_tools
from cosaw.clock import awake
from cosaw.config.settings import Settings
from cosaw.context.completion import COMPLETE, finished
from cosaw.errors import InputError
from cosaw.files import write_atomically
from cosaw.git.commit_message import SUMMARY_CHARACTERS
from cosaw.model.client import ModelClient
from cosaw.model.gateway.endpoint import Gateway, Ticket
from cosaw.model.ledger import Caller
from cosaw.prompts import render
from cosaw.sandbox.base import Completed
from cosaw.stop import Stop
from cosaw.text import plain

# "${brief}" is the shell's own, and other braces belong to the command.
_PLACEHOLDER = re.compile(r"(?<!\$)\{(brief|model|phase|url)\}")
_NOT_FOUND = (126, 127)
_CHUNK = 2**20
_FLOOD = 32 * 2**20
_KEPT = 3_000  # characters of the output's end
_UNMETERED = (
    "The agent's command could reach the network: any model call that it made "
    "past the gateway, with a credential of its own, was not metered."
)


class CommandDriver:
    """Runs the program once for each step. One that a crash cut short starts again."""

    interactive = replied = False
    usage = (0, 0)  # `turns` does not apply

    def __init__(self, agents: "CommandAgents", supervisor: Supervisor) -> None:
        self._agents, self._settings, self._log = agents, supervisor.settings, supervisor.log
        self._context = context = supervisor.context
        self._summary = ""
        extra = command_tools(context.mailbox, self._complete)
        self._tool_endpoint = ToolEndpoint(agents.gateway, supervisor, extra)
        self._file = context.folder / "marks.json"
        self.marks: dict[str, Any] = {  # older stores have a file for each outcome
            file.stem.replace("-", " "): json.loads(file.read_bytes())
            for file in context.folder.glob("outcome-*.json")
        }
        if self._file.exists():
            self.marks = json.loads(self._file.read_bytes())

    @staticmethod
    def find_program(settings: Settings) -> tuple[Path, ...]:
        """The folders to mount for it. Raises `InputError` if it could not start."""
        if not (settings.command or "").strip():
            raise InputError(
                "--agent command needs a command to run. Set COSAW_COMMAND, for example to "
                "'my-agent --prompt-file {brief}'."
            )
        return ()

    def serving(self, request: AgentRequest) -> nullcontext[None]:
        return nullcontext()

    def begin(self, request: AgentRequest, **marks: Any) -> None:
        self.tell("", **marks)

    def tell(self, text: str, pin: str | None = None, **marks: Any) -> None:
        """Each run of the program starts from nothing, so all that it is told is kept."""
        if text:
            with (self._context.folder / "mail.md").open("a") as file:
                file.write(text + "\n\n")
        self.marks |= marks
        write_atomically(self._file, json.dumps(self.marks))

    def close(self) -> None:
        self._tool_endpoint.close()

    def _complete(self, summary: str) -> None:
        self._summary = summary

    def step(self, request: AgentRequest) -> str | None:
        self._summary = ""
        done, output = self._execute(request)
        if done.ok or self.marks["blocked"] or self.marks.get("question"):
            return f"{self._summary or _closing(finished(output) or output)}\n{COMPLETE}"
        if done.code in _NOT_FOUND:
            raise InputError(
                f"The agent's command cannot be run in the sandbox: {output}\nPut the program in "
                "the image or on PATH, or name its folder in the setting `mounts`."
            )
        ended = "ran out of memory" if done.killed == "memory" else f"exited with code {done.code}"
        raise AttemptFailed(f"The command {ended}. Its last output:\n{output}")

    def _execute(self, request: AgentRequest) -> tuple[Completed, str]:
        phase, tool_endpoint = self._context.phase, self._tool_endpoint
        caller = Caller("agent", "agent", f"{phase}#{request.session}", phase, request.strong)
        brief = render("outside/command", request=request, mail=self._mail())
        safe_dir = tool_endpoint.safe_dir("command")
        safe_dir.clear()
        values = {
            "brief": safe_dir.write("brief.md", brief + "\n"),
            "model": self._agents.gateway.model_client.endpoint(caller).model,
            "phase": phase,
            "url": tool_endpoint.url,
        }
        command = self._command(request, safe_dir, values)
        script = f"exec >>{shlex.quote(safe_dir.write('output', ''))} 2>&1\n{command}"
        with self._context.stop.child() as stop, ThreadPoolExecutor(1) as pool:
            ticket = tool_endpoint.admit(caller, stop, tool_endpoint.route)
            ticket.edit = LoopGuard().edit
            env = {
                **{f"PHASE_{name.upper()}": values[name] for name in ("brief", "model")},
                "PHASE_ID": phase,
                "PHASE_RUN": self._agents.run,
                "PHASE_TOOLS": tool_endpoint.url + TOOLS_PATH,
                "ANTHROPIC_BASE_URL": tool_endpoint.url,
                "ANTHROPIC_API_KEY": ticket.token,
                "OPENAI_BASE_URL": f"{tool_endpoint.url}/v1",
                "OPENAI_API_KEY": ticket.token,
            }
            sandbox, output = self._context.workspace.sandbox, _Output(safe_dir, self._log)
            running = pool.submit(sandbox.run, script, timeout=float("inf"), stop=stop, env=env)
            try:
                while not wait([running], 0.2).done:
                    self._check(ticket, stop, output)
                done = running.result()
                # A program may well exit 0 after the gateway has turned it away.
                self._check(ticket, stop, output)
            finally:
                stop.set(AttemptFailed("The command has ended."))
                ticket.revoke()
        self._summary = self._summary or plain(self._last_words(safe_dir))
        return done, plain(output.tail + done.output).strip()

    def _command(self, request: AgentRequest, files: SafeDir, values: dict[str, str]) -> str:
        template = self._settings.command or ""
        self._log.remark(f"Running {template}")
        return _PLACEHOLDER.sub(lambda found: shlex.quote(values[found[1]]), template)

    def _last_words(self, files: SafeDir) -> str:
        """A summary that the program gives apart from its output."""
        return ""

    def _mail(self) -> str:
        mail = self._context.folder / "mail.md"
        return mail.read_text() if mail.exists() else ""

    def _check(self, ticket: Ticket, stop: Stop, output: "_Output") -> None:
        stop.check()
        self._tool_endpoint.check(ticket)
        output.follow()
        quiet = output.quiet(self._tool_endpoint.busy, ticket.context)
        if quiet > self._settings.stall_timeout:
            raise AttemptFailed(
                f"The command printed nothing and called no model for {quiet:.0f} s. "
                f"Its last output:\n{plain(output.tail)}"
            )


class CommandAgents:
    """Makes the agents of one run that are a program: the user's own, or the driver's."""

    def __init__(
        self,
        model_client: ModelClient,
        settings: Settings,
        tmux: Tmux | None,
        run: str,
        driver: type[CommandDriver] = CommandDriver,
    ) -> None:
        self.run, self._settings, self._tmux, self._driver = run, settings, tmux, driver
        self.mounts = driver.find_program(settings)
        self.gateway = Gateway(model_client)
        self.socket = self.gateway.socket
        reaches_out = settings.network or settings.sandbox == "host"
        self.unmetered = _UNMETERED if reaches_out else None

    def create(self, agent_context: AgentContext) -> Supervisor:
        return Supervisor(agent_context, self._settings, partial(self._driver, self), self._tmux)

    def close(self) -> None:
        self.gateway.close()


def _closing(output: str) -> str:
    """As much of the output's end as a summary holds, from the start of a line."""
    end = output[-SUMMARY_CHARACTERS:]
    return end if end == output else end.split("\n", 1)[-1]


class _Output:
    """Copies what the program prints to the phase's log, and keeps its end."""

    def __init__(self, safe_dir: SafeDir, log: Log) -> None:
        self._length = 0
        self.tail = ""
        self._safe_dir, self._log = safe_dir, log
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._signs: object = None
        self._since = awake()

    def follow(self) -> None:
        while data := self._safe_dir.read("output", self._length, _CHUNK):
            self._length += len(data)
            if self._length > _FLOOD:
                raise AttemptFailed(f"The command printed more than {_FLOOD // 2**20} MiB.")
            text = self._decoder.decode(data)
            self._log.text(text)
            self.tail = (self.tail + text)[-_KEPT:]
            if len(data) < _CHUNK:
                break

    def quiet(self, busy: bool, context: int) -> float:
        """Seconds since the last sign of life."""
        if busy or self._signs != (self._length, context):
            self._signs, self._since = (self._length, context), awake()
        return awake() - self._since
