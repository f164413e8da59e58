"""Claude Code's hooks, which it posts over HTTP and waits for. They need nothing in the image."""

import json
from typing import Any

from pydantic import BaseModel, ValidationError

from cosaw.context.progress import Step
from cosaw.errors import CosawError, InputError, ModelError, ProviderDown
from cosaw.model.gateway.http_server import Exchange, HttpError
from cosaw.model.messages import Json
from cosaw.text import one_line

HOOK_PATH = "/cosaw/hook"
EVENTS = (
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "PostToolBatch",
    "Stop",
    "StopFailure",
)
PAUSE = {"continue": False, "stopReason": "cosaw has a message for you."}


class ToolCall(BaseModel):
    """One of Claude Code's tool calls, as a hook reports it."""

    tool_name: str = ""
    tool_use_id: str = ""
    tool_input: Json = {}
    tool_response: Any = ""

    @property
    def name(self) -> str:
        return self.tool_name.rpartition("__")[2]

    @property
    def block(self) -> Json:
        return {"name": self.name, "input": self.tool_input}

    @property
    def step(self) -> Step:
        return Step(self.block, self.output, self.output.startswith("<tool_use_error>"))

    @property
    def output(self) -> str:
        match self.tool_response:
            case str(text) | {"file": {"content": str(text)}} | [{"text": str(text)}]:
                return text
            case {"stdout": str(out), "stderr": str(err)}:
                return out + err
            case {"structuredPatch": _} | {"file": _} | [{"type": "image"}]:
                return ""  # the model is sent a receipt or a picture, not these bytes
        return json.dumps(self.tool_response)


class HookEvent(ToolCall):
    """What Claude Code posts to a hook."""

    hook_event_name: str
    prompt: str = ""
    tool_calls: list[ToolCall] = []
    last_assistant_message: str = ""
    error: str = ""

    def failure(self) -> CosawError:
        """What a StopFailure means for the run."""
        said = one_line(self.last_assistant_message or self.error, 400)
        if self.error in ("rate_limit", "billing_error", "overloaded", "server_error"):
            return ProviderDown(f"Claude Code stopped: {said} Run `cosaw resume` once it is over.")
        if self.error in ("authentication_failed", "oauth_org_not_allowed"):
            return InputError(
                f"Claude Code's login was refused: {said} Get a new token with "
                "`claude setup-token`, then run `cosaw resume`."
            )
        if self.error == "model_not_found":
            return InputError(f"Claude Code cannot use the model: {said} Choose one with --model.")
        return ModelError(f"Claude Code got no answer from the model: {said}")


def read_event(exchange: Exchange) -> HookEvent:
    try:
        return HookEvent.model_validate_json(exchange.read_body())
    except ValidationError:
        raise HttpError(400, "This is not a hook's event.") from None


def instead(response: Json) -> Json:
    return _reply("PostToolUse", updatedToolOutput=response)


def deny(reason: str) -> Json:
    return _reply("PreToolUse", permissionDecision="deny", permissionDecisionReason=reason)


def allow() -> Json:
    """The sandbox and the reviews guard the work, as they do for the other agents."""
    return _reply("PermissionRequest", decision={"behavior": "allow"})


def add_context(text: str) -> Json:
    return _reply("PostToolBatch", additionalContext=text)


def _reply(event: str, **fields: object) -> Json:
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}
