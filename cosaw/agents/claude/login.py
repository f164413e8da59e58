"""The user's own login, with which Claude Code goes past the gateway, and how it is metered."""

import os
import time

from cosaw.agents.claude.transcript import TranscriptReply
from cosaw.errors import InputError, Stopped
from cosaw.model.client import ModelClient
from cosaw.model.ledger import Call, Caller
from cosaw.stop import Stop

LOGIN = "CLAUDE_CODE_OAUTH_TOKEN"
_NO_LOGIN = f"""\
`own_login` is set, but {LOGIN} is not. Run `claude setup-token` once, and export
the token that it prints as {LOGIN}. cosaw does not read your Claude Code settings or keychain."""
UNMETERED = (
    "Claude Code used your own login and not the gateway: its tokens were read from its "
    "transcripts and count against token_budget, but they have no price, and calls that a "
    "transcript leaves out were not metered."
)


def login_token() -> str:
    if not (token := os.environ.get(LOGIN, "").strip()):
        raise InputError(_NO_LOGIN)
    return token


def charge(model_client: ModelClient, caller: Caller, reply: TranscriptReply, stop: Stop) -> None:
    """Put a reply in the ledger. If it used up the budget, `stop` is set."""
    endpoint, usage = model_client.endpoint(caller), reply.usage
    call = Call(
        id=f"{caller.context}/{reply.id[:100]}",
        role=caller.role,
        purpose=caller.purpose,
        context=caller.context,
        phase=caller.phase,
        model=endpoint.model,
        base_url=endpoint.base_url,
        started=time.time(),
        input=usage.input_tokens,
        output=usage.output_tokens,
        cache_read=usage.cache_read_input_tokens or 0,
        cache_write=usage.cache_creation_input_tokens or 0,
        outcome="ok",
    )
    try:
        model_client.charge(call)
    except Stopped as error:
        stop.set(error)
