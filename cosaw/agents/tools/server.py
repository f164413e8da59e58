"""Tools as an MCP server, on standard input or behind a blocking HTTP route."""

import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import anyio
import anyio.to_thread
import httpx2
import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from cosaw.agents.tools.audit import Audit
from cosaw.context.images import images_of
from cosaw.context.query import Tool, ToolError
from cosaw.context.toolbox import schema, use
from cosaw.model.gateway.http_server import Exchange
from cosaw.text import clip, plain

NAME = "cosaw"


class ToolServer:
    """An MCP server for a set of tools.

    Validates and audits every call. An error that is not the caller's goes to `on_error`.
    """

    def __init__(
        self,
        tools: Sequence[Tool[Any]],
        audit: Audit | None,
        limit: int,
        on_error: Callable[[Exception], None] = lambda error: None,
    ) -> None:
        self.listed = threading.Event()
        self._tools = {tool.name: tool for tool in tools}
        self._audit = audit
        self._limit = limit
        self._on_error = on_error
        self._server = Server(NAME, on_list_tools=self._list, on_call_tool=self._call)

    def serve_stdio(self) -> None:
        async def serve() -> None:
            async with stdio_server() as (read, write):
                await self._server.run(read, write, self._server.create_initialization_options())

        anyio.run(serve)

    def answer(self, exchange: Exchange) -> None:
        """One exchange of MCP's HTTP transport, without state."""
        headers, body = dict(exchange.headers), exchange.read_body()
        if exchange.command != "POST":
            exchange.send_data(b"", 405)
            return

        async def respond() -> httpx2.Response:
            manager = StreamableHTTPSessionManager(self._server, json_response=True, stateless=True)
            request = httpx2.Request("POST", "http://cosaw/", headers=headers, content=body)
            async with manager.run():
                transport = httpx2.ASGITransport(manager.handle_request)
                response = await transport.handle_async_request(request)
                await response.aread()
            return response

        response = anyio.run(respond)
        exchange.send_data(response.content, response.status_code)

    async def _list(
        self, context: ServerRequestContext[Any], params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        self.listed.set()
        return types.ListToolsResult(tools=[types.Tool(**schema(t)) for t in self._tools.values()])

    async def _call(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        failed = True
        try:
            text = await anyio.to_thread.run_sync(self._run, params.name, params.arguments or {})
            failed = False
        except ToolError as error:
            text = str(error)
        except Exception as error:
            self._on_error(error)
            text = str(error)
        content: list[types.ContentBlock] = [types.TextContent(text=clip(plain(text), self._limit))]
        for source in (image["source"] for image in images_of(text)):
            content.append(types.ImageContent(data=source["data"], mime_type=source["media_type"]))
        return types.CallToolResult(content=content, is_error=failed)

    def _run(self, name: str, arguments: dict[str, Any]) -> str:
        with self._audit.call(name, arguments) if self._audit else nullcontext():
            if name not in self._tools:
                raise ToolError(f"There is no such tool. Use one of: {', '.join(self._tools)}.")
            text, failed = use(self._tools[name], arguments)
            if failed:
                raise ToolError(text)
            return text
