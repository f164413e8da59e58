"""One job of the tester's: a fresh context, and a sandbox that is opened when it is first used."""

import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from cosaw.acceptance.scenarios import TIMEOUT, writing
from cosaw.acceptance.screenshots import SCREENSHOTS, file_reader
from cosaw.agents.tools.worktree_files import WorktreeFiles
from cosaw.context.attachments import attachment_tools, attachments_text
from cosaw.context.density import fit, weight
from cosaw.context.files import binary, is_utf8
from cosaw.context.query import Query, Tool, ToolError
from cosaw.context.shell import install_tool, shell_tool
from cosaw.model.ledger import Caller
from cosaw.prompts import render
from cosaw.run.environment import environment_of
from cosaw.run.run import Run
from cosaw.sandbox.base import Sandbox
from cosaw.store.decisions import decisions_text
from cosaw.workspace.workspace import Workspace

TURNS = 40


@dataclass(frozen=True)
class Job:
    """The question for the tester, and what it has done in its sandbox."""

    query: Query
    files: Callable[[], WorktreeFiles]
    has_tried: Callable[[], bool]  # whether it has run a command

    def read(self, path: str) -> str:
        """A file that the tester hands in by its path."""
        data = self.files().read(path)
        if binary(data) or not is_utf8(data):
            raise ToolError(f"{path} is not UTF-8 text. Have the scenario's command make it.")
        return data.decode()


@contextmanager
def open_job(
    run: Run,
    purpose: str,
    commit: str,
    prompt: str,
    *tools: Tool[Any],
    files: Mapping[str, str] | None = None,
) -> Iterator[Job]:
    """The sandbox has the tree of `commit`, with `files` written into it."""
    stop, settings = run.stop, run.settings
    # A goal that planning took whole reaches the tester whole.
    limit = max(settings.context, min(settings.planning_context, 2 * weight(run.plan.goal)))
    with ExitStack() as resources:

        @cache
        def workspace() -> Workspace:
            opened = environment_of(run).workspaces.open("cosaw.tester", commit, stop)
            resources.enter_context(closing(opened))
            if files:
                opened.sandbox.run("\n".join(writing(files)), timeout=TIMEOUT, stop=stop)
            return opened

        @cache
        def sandbox() -> Sandbox:
            return workspace().sandbox

        def tree() -> WorktreeFiles:
            return WorktreeFiles(workspace().path, workspace().sandbox.workdir)

        shell = shell_tool(sandbox, stop)
        install = install_tool(lambda command: workspace().install(command, stop))
        read = file_reader(tree, run.store.folder / SCREENSHOTS, limit // 10)
        documents = run.documents()
        shared = render(
            "tester/shared",
            goal=fit(run.plan.goal, limit * 7 // 10),
            requirements=run.plan.requirements,
            documents={n: fit(t, limit // 6 // len(documents)) for n, t in documents.items()},
            decisions=decisions_text(run.store),
            attachments=attachments_text(run.store.attachments),
            setup=run.plan.setup,
            verify=run.plan.verify,
            sandbox=run.describe_sandbox(),
        )
        query = Query(
            Caller("tester", purpose, f"tester.{purpose}.{uuid.uuid4().hex[:6]}"),
            render("tester/system"),
            prompt,
            limit,
            stop,
            [shell, read, install, *attachment_tools(run.store.attachments), *tools],
            turns=TURNS,
            shared=shared,
        )
        yield Job(query, tree, lambda: bool(sandbox.cache_info().currsize))
