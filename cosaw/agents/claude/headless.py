"""Planning and reviews through headless Claude Code, for a user with a login and no key."""

import hmac
import os
import secrets
import shlex
import shutil
import subprocess
import tempfile
import uuid
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from cosaw.agents.claude import login
from cosaw.agents.claude.binary import find_binary
from cosaw.agents.claude.context_tracker import ContextTracker
from cosaw.agents.claude.hooks import HOOK_PATH, PAUSE, HookEvent, add_context, deny, read_event
from cosaw.agents.claude.launch import launch_environment, launch_options, transcript_name
from cosaw.agents.claude.transcript import ClaudeTranscript
from cosaw.agents.safe_dir import SafeDir
from cosaw.agents.tools.server import NAME, ToolServer
from cosaw.config.settings import Settings
from cosaw.context.progress import LoopDetector
from cosaw.context.query import FollowUp, Input, Query, Tool
from cosaw.context.toolbox import schema
from cosaw.errors import ModelError
from cosaw.files import write_atomically
from cosaw.model.client import ModelClient
from cosaw.model.errors import ContextOverflow
from cosaw.model.gateway.http_server import Exchange, HttpError, HttpServer
from cosaw.model.messages import Json
from cosaw.paths import work_dir
from cosaw.prompts import render
from cosaw.sandbox import processes
from cosaw.sandbox.environment import network_environment
from cosaw.sandbox.label import Label
from cosaw.stop import Stop
from cosaw.text import BYTES_PER_TOKEN, digest, one_line, tokens

_MISSES = 3
_OVERHEAD = 700  # Claude Code's own reminders
_ROOM = 4_000  # tokens that a continued conversation must have left
_COMMAND = 1_000_000  # the number that sandboxes give their first command


class HeadlessQueryRunner:
    """Answers queries through Claude Code.

    Claude Code runs in an empty folder on the host, with the query's tools and no others.
    """

    def __init__(
        self,
        model_client: ModelClient,
        settings: Settings,
        run: str,
        transcripts: Path | None = None,
    ) -> None:
        self._transcripts = transcripts
        self.model_client, self.settings, self.run = model_client, settings, run
        self.login = login.login_token()
        self.binary = find_binary(settings, sandboxed=False)

    def write(self, query: Query) -> str:
        return self._ask(query, None).text

    def decide(self, query: Query, answer: Tool[Input]) -> Input:
        accepted: Input = self._ask(query, answer).accepted[0]
        return accepted

    def kept(self, name: str) -> Path | None:
        """Where the conversation of that name is kept, in Claude Code's own format."""
        folder = self._transcripts if name else None
        return folder and folder / "kept" / f"{digest(name)[:32]}.claude"

    def _ask(self, query: Query, answer: Tool[Any] | None) -> "_HeadlessQuery":
        query.stop.check()
        self.model_client.require_tokens()
        with (
            tempfile.TemporaryDirectory(prefix="ask-", dir=work_dir(self.run)) as folder,
            query.stop.child() as stop,
        ):
            running = _HeadlessQuery(self, query, answer, Path(folder), stop)
            running.run()
            if kept := self.kept(query.keep_as):
                kept.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(kept, running.copy.read_text("utf-8"))
        return running


class _HeadlessQuery:
    """One query. Its hooks end the conversation as soon as there is an answer."""

    def __init__(
        self,
        query_runner: HeadlessQueryRunner,
        query: Query,
        answer: Tool[Any] | None,
        folder: Path,
        stop: Stop,
    ) -> None:
        self.text = ""
        self.accepted: list[Any] = []
        self._query_runner, self._query, self._answer = query_runner, query, answer
        self._folder, self._stop = folder, stop
        self._id, self._token = str(uuid.uuid4()), secrets.token_urlsafe()
        self._loop = LoopDetector()
        self._turns = self._misses = self._refused = self._replies = self._signs = 0
        self._safe_dir = SafeDir(folder, str(folder), "claude")
        self.copy = folder / "transcript"
        follow_up = query.follow_up
        if follow_up and self._resume(follow_up):
            system = follow_up.system or query.system
            query = replace(query, system=system, shared="", prompt=follow_up.prompt)
        else:
            self._transcript = self._open_transcript()
        tools = [*query.tools, *([replace(answer, run=self._accept)] if answer else [])]
        names = [tool.name for tool in tools]
        self._system = render("outside/headless", system=query.system, names=names, server=NAME)
        self._prompt = "\n\n".join(filter(None, (query.shared, query.prompt)))
        size = _OVERHEAD + tokens(f"{self._system}{self._prompt}{[schema(t) for t in tools]}")
        if size > query.limit:
            raise ContextOverflow(
                f"The request for the {query.caller.purpose} needs about {size:,} tokens, and "
                f"its limit is {query.limit:,}. Raise the context limit, or shorten the input."
            )
        self._tracker = ContextTracker(self._transcript, query.limit, size, stop)
        self._tools = ToolServer(tools, None, self._tracker.largest // BYTES_PER_TOKEN, stop.set)
        if self._replies:
            self._tracker.told(self._prompt)
        self._calling, self._late = False, query.turns == 0

    def _open_transcript(self) -> ClaudeTranscript:
        client, caller = self._query_runner.model_client, self._query.caller
        return ClaudeTranscript(
            self._safe_dir,
            transcript_name(self._id),
            self.copy,
            lambda reply: login.charge(client, caller, reply, self._stop),
        )

    def _resume(self, follow_up: FollowUp) -> bool:
        """Take up the kept conversation, unless it is gone or has no room for the question."""
        kept = self._query_runner.kept(follow_up.name)
        if not kept or not kept.is_file():
            return False
        shutil.copyfile(kept, self.copy)
        self._transcript = self._open_transcript()
        last, needed = self._transcript.last, tokens(follow_up.prompt) + _ROOM
        if not last or last.usage.total + needed > self._query.limit:
            self.copy.unlink()
            return False
        self._transcript.restore()
        self._replies = len(self._transcript.replies)
        return True

    def run(self) -> None:
        label = Label.of(self._query_runner.run, f"ask-{self._id}")
        with closing(HttpServer(("127.0.0.1", 0), self._serve)) as server:
            process = self._start(f"http://127.0.0.1:{server.server_address[1]}", label)
            try:
                self._wait(process)
            finally:
                process.kill()
                process.wait()
                self._transcript.finish()
        if not (self.text or self.accepted):
            self._stop.check()
            said = one_line((self._folder / "output").read_text(errors="replace")[-2000:], 500)
            raise ModelError(f"Claude Code exited with code {process.returncode}: {said}")

    def _start(self, url: str, label: Label) -> subprocess.Popen[bytes]:
        query_runner, folder = self._query_runner, self._folder
        endpoint = query_runner.model_client.endpoint(self._query.caller)
        # The folder's name is part of the prompt, so one that differed would miss the cache.
        empty = folder.parent / "empty"
        empty.mkdir(exist_ok=True)
        options = launch_options(
            self._safe_dir, str(empty), url, self._token, endpoint.model, self._system
        )
        session = "--resume" if self._replies else "--session-id", self._id
        command = [str(query_runner.binary), *options, *session, "--print"]
        env = {
            **network_environment(folder, str(folder)),
            **processes.first_environment(label, _COMMAND),
            **launch_environment(self._safe_dir),
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(folder),
            "TMPDIR": str(folder),
            "ANTHROPIC_BASE_URL": endpoint.base_url,
            login.LOGIN: query_runner.login,
        }
        (folder / "prompt").write_text(self._prompt, encoding="utf-8", errors="replace")
        # With the run's label, a sweep ends it if this process dies first.
        script = f"{processes.marking(label, _COMMAND)}; exec {shlex.join(command)}"
        return subprocess.Popen(
            ["/bin/sh", "-c", f'{script} <"$HOME/prompt" >"$HOME/output" 2>&1'],
            cwd=empty,
            env=env,
            start_new_session=True,
        )

    def _wait(self, process: subprocess.Popen[bytes]) -> None:
        quiet, signs, pause = 0.0, 0, 0.03
        while process.poll() is None and not (self.text or (self.accepted and not self._calling)):
            self._stop.sleep(pause)
            quiet = 0 if self._calling or signs != self._signs else quiet + pause
            signs = self._signs
            if quiet > self._query_runner.settings.stall_timeout:
                raise ModelError(f"Claude Code did nothing for {quiet:.0f} s.")

    def _accept(self, given: Any) -> str:
        assert self._answer
        receipt = self._answer.run(given)
        self.accepted.append(given)
        return receipt

    def _serve(self, exchange: Exchange) -> None:
        if not hmac.compare_digest(exchange.key.encode(), self._token.encode()):
            raise HttpError(401, "This port belongs to one query of cosaw's.")
        self._signs += 1
        if exchange.route == HOOK_PATH:
            exchange.send_json(self._hook(read_event(exchange)))
        else:
            self._tools.answer(exchange)

    def _hook(self, event: HookEvent) -> Json:
        name = self._answer.name if self._answer else None
        match event.hook_event_name:
            case "PreToolUse":
                self._calling = True
                if event.name != name:
                    return self._permit(event, name)
            case "PostToolUse" | "PostToolUseFailure":
                self._tracker.ran(event.error or event.output)
            case "PostToolBatch":
                try:
                    return self._batch_ended(event, name)
                finally:
                    self._calling = False
            case "Stop":
                return self._stopped(event.last_assistant_message.strip(), name)
            case "StopFailure":
                self._stop.set(event.failure())
        return {}

    def _permit(self, call: HookEvent, name: str | None) -> Json:
        fits = self._tracker.admits(call)
        if self._late or self._tracker.full:
            return deny(render("context/time_up", answer=name))
        return {} if fits else deny(render("outside/full"))

    def _batch_ended(self, event: HookEvent, name: str | None) -> Json:
        late = self._late
        self._tracker.batch_ended(event.tool_calls)
        self._replies = len(self._transcript.replies)
        answers = [call for call in event.tool_calls if call.name == name]
        cut = self._transcript.last and self._transcript.last.stop_reason == "max_tokens"
        if answers and (cut or len(answers) > 1):
            self.accepted.clear()
            why = f"Call {name} once, with your whole answer, and keep it shorter."
            return self._missed(why) or add_context(why)
        if self.accepted:
            return PAUSE
        if answers or late:
            self._refused += 1
            why = self._loop.reason or "it kept calling tools"
            return self._missed(answers[0].output if answers else why)
        self._turns += 1
        self._misses = self._refused
        told = self._loop.see([call.step for call in event.tool_calls])
        if self._tracker.full or self._turns >= self._query.turns or self._loop.reason:
            self._late, told = True, render("context/time_up", answer=name)
        return self._going_on() or (add_context(told) if told else {})

    def _stopped(self, text: str, name: str | None) -> Json:
        replies = self._transcript.replies
        self._transcript.wait_for(
            lambda last: len(replies) > self._replies and last.stop_reason != "max_tokens",
            self._stop,
        )
        self._tracker.measure()
        # After a reply that is cut short Claude Code asks for the rest, and reports only that.
        whole = all(reply.final for reply in replies[self._replies :])
        self._replies = len(replies)
        if text and whole and not name:
            self.text = text
            return {}
        if name or whole:
            miss = f"it did not call {name}" if name else "its reply held no text"
            again = render("context/ask_again", answer=name)
        else:
            miss, again = "its reply was cut off", render("context/cut", call=False, paused=False)
        return self._missed(miss) or {"decision": "block", "reason": again}

    def _missed(self, why: str) -> Json:
        self._misses += 1
        if self._misses == _MISSES:
            self._stop.set(
                ModelError(
                    f"The model gave no usable answer as {self._query.caller.purpose} in "
                    f"{_MISSES} tries. The last time: {one_line(why, 500)}"
                )
            )
        return self._going_on()

    def _going_on(self) -> Json:
        if not self._tracker.can_ask:
            purpose, limit = self._query.caller.purpose, self._query.limit
            self._stop.set(ContextOverflow(f"The {purpose} filled its {limit:,} tokens."))
        return PAUSE if self._stop.reason else {}
