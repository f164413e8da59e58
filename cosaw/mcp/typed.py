"""Tools whose answers have a schema."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, get_type_hints

import mcp_types as types
from mcp.server.context import ServerRequestContext
from pydantic import BaseModel

from cosaw.agents.tools.audit import Audit
from cosaw.agents.tools.server import ToolServer
from cosaw.context.query import Tool

# Each answer's own bounds keep it well under this, which is left to shorten an error.
_TOKENS = 12_000


class Input(BaseModel, extra="forbid", allow_inf_nan=False):
    """A tool's arguments. An unknown one is refused."""


@dataclass(frozen=True)
class TypedTool:
    """A function as a tool: its annotations give the schemas, and its docstring the description."""

    name: str
    function: Callable[[Any], BaseModel]
    read_only: bool = False

    def tool(self) -> Tool[Any]:
        return Tool(
            self.name,
            " ".join((self.function.__doc__ or "").split()),
            get_type_hints(self.function)["given"],
            lambda given: self.function(given).model_dump_json(exclude_defaults=True),
        )


class TypedServer(ToolServer):
    """An MCP server whose tools answer with structured content."""

    def __init__(self, tools: Sequence[TypedTool], audit: Audit, instructions: str) -> None:
        super().__init__([typed.tool() for typed in tools], audit, _TOKENS)
        self._typed = {typed.name: typed for typed in tools}
        self._server.instructions = instructions

    async def _list(
        self, context: ServerRequestContext[Any], params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        listed = await super()._list(context, params)
        for tool in listed.tools:
            typed = self._typed[tool.name]
            tool.output_schema = get_type_hints(typed.function)["return"].model_json_schema()
            tool.annotations = types.ToolAnnotations(read_only_hint=typed.read_only)
        return listed

    async def _call(
        self, context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        result = await super()._call(context, params)
        [content] = result.content
        if not result.is_error and isinstance(content, types.TextContent):
            result.structured_content = json.loads(content.text)
        return result
