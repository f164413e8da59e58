"""The gateway: a Unix socket through which an agent in a sandbox reaches the model client."""

import re
import secrets
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from cosaw.errors import CosawError, Stopped
from cosaw.model.client import ModelClient
from cosaw.model.errors import Refused, Transient
from cosaw.model.gateway.chat import ChatDialect
from cosaw.model.gateway.http_server import Dialect, Exchange, HttpError, HttpServer
from cosaw.model.gateway.responses import ResponsesDialect
from cosaw.model.gateway.screening import screen
from cosaw.model.keep_alive import CACHE_SECONDS, SENT_BACK, CacheKeepAlive, worthwhile
from cosaw.model.ledger import Caller
from cosaw.model.messages import Json
from cosaw.model.reply import Reply
from cosaw.model.request import ModelRequest
from cosaw.model.token_estimator import TokenEstimator
from cosaw.stop import Stop

Route = Callable[[Exchange], None]

_LONGEST_FOLDER = 70  # bytes; a socket's whole path may have 107 on Linux, and 103 on macOS
_FINAL = {"x-should-retry": "false"}
_DIALECTS: dict[str, type[Dialect]] = {
    "/v1/messages": Dialect,
    "/v1/responses": ResponsesDialect,
    "/v1/chat/completions": ChatDialect,
}


@dataclass
class Ticket:
    """One agent's right to use the gateway."""

    caller: Caller
    limit: int  # the context limit
    route: Route | None  # answers its requests under /cosaw/
    keep_alive: CacheKeepAlive
    edit: Callable[[Json], Json] = lambda body: body  # applied to each request
    context: int = 0  # the size of its last prompt, by the provider's count
    refusal: Exception | None = None  # why the client last turned it away
    token: str = field(default_factory=lambda: f"cosaw-{secrets.token_urlsafe(32)}", repr=False)
    stop: Stop = field(default_factory=Stop)
    cleanup: ExitStack = field(default_factory=ExitStack)

    def revoke(self) -> None:
        """End its calls in flight, and refuse its token from now on."""
        self.stop.set(Stopped("This agent's access to the model has ended."))
        self.cleanup.close()


class Gateway:
    """Serves the Messages, Responses and Chat Completions APIs to agents that hold a ticket."""

    def __init__(self, model_client: ModelClient) -> None:
        self.model_client = model_client
        self.cache_seconds = CACHE_SECONDS
        self._tickets: dict[str, Ticket] = {}
        fits = len(tempfile.gettempdirb()) <= _LONGEST_FOLDER
        folder = tempfile.mkdtemp(prefix="cosaw-gateway-", dir=None if fits else "/tmp")
        self.socket = Path(folder) / "socket"
        self._server = HttpServer(str(self.socket), self._serve)
        self.socket.chmod(0o666)  # a container may have a user of its own; the token is the lock

    def admit(self, caller: Caller, stop: Stop, limit: int, route: Route | None = None) -> Ticket:
        ticket = Ticket(caller, limit, route, CacheKeepAlive(self.cache_seconds))
        self._tickets[ticket.token] = ticket
        ticket.cleanup.callback(self._tickets.pop, ticket.token, None)
        ticket.cleanup.enter_context(stop.leading(ticket.stop))
        return ticket

    def close(self) -> None:
        for ticket in list(self._tickets.values()):
            ticket.revoke()
        self._server.close()
        shutil.rmtree(self.socket.parent, ignore_errors=True)

    def _serve(self, exchange: Exchange) -> None:
        ticket = self._tickets.get(exchange.key)
        exchange.dialect = dialect = _DIALECTS.get(exchange.route, Dialect)()
        if ticket is None:
            exchange.read_body()  # or a client that is still sending would never see the answer
            raise HttpError(401, "This token is unknown to the gateway, or revoked.", _FINAL)
        match exchange.command, exchange.route:
            case "POST", path if path in _DIALECTS:
                self._relay(exchange, ticket, screen(dialect.request(exchange.read_json())))
            case "POST", "/v1/messages/count_tokens":
                body = screen({**exchange.read_json(), "max_tokens": 1})
                exchange.send_json({"input_tokens": TokenEstimator().measure(None, body).estimate})
            case _, path if ticket.route and path.startswith("/cosaw/"):
                ticket.route(exchange)
            case _:
                exchange.read_body()
                raise HttpError(404, f"The gateway takes only POST {', '.join(_DIALECTS)}.", _FINAL)

    def _relay(self, exchange: Exchange, ticket: Ticket, body: Json) -> None:
        def forward(events: list[Json]) -> None:
            exchange.stream(b"".join(map(exchange.dialect.frames, events)))

        betas = re.findall(r"[A-Za-z0-9._-]+", exchange.headers.get("anthropic-beta", ""))
        headers = {"anthropic-beta": ",".join(betas)} if betas else {}
        relay = self.model_client.relay
        ticket.keep_alive.release()
        try:
            body = ticket.edit(body)
            request = ModelRequest(ticket.caller, body, ticket.stop, ticket.limit, headers=headers)
            reply = relay(replace(request, forward=forward if body.get("stream") else None))
        except Transient as fault:
            # The agent holds half a reply, so it alone can start again. It does on this error.
            raise HttpError(529, str(fault)) from None
        except Refused as error:
            # Often about an optional feature, which the agent then does without.
            raise HttpError(400, error.reason, _FINAL) from None
        except ConnectionError:
            raise  # the agent hung up
        except (CosawError, OSError) as error:
            ticket.refusal = error
            raise HttpError(400, str(error), _FINAL) from None
        ticket.context = reply.call.prompt
        # One token leaves no room for a thinking budget, and another budget has another cache.
        if not body.get("thinking", {}).get("budget_tokens"):
            refresh = replace(request, body=body | {"max_tokens": 1})
            self._keep_warm(ticket, reply, lambda stop: relay(replace(refresh, stop=stop)))
        if body.get("stream"):
            exchange.stream(b"", last=True)
        else:
            exchange.send_json(exchange.dialect.whole(reply.message))

    def _keep_warm(self, ticket: Ticket, reply: Reply, refresh: Callable[[Stop], object]) -> None:
        if reply.call.cache_read + reply.call.cache_write:
            chance = 1 if reply.stop_reason == "tool_use" else SENT_BACK
            times = worthwhile(self.model_client.price(ticket.caller.model_role), chance)
            ticket.keep_alive.keep(reply.call.started, refresh, times, ticket.stop)
