"""From a request to an open run. Whatever can be refused without a model is refused here."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from cosaw.config.load import FILE, load_settings
from cosaw.config.settings import Settings
from cosaw.context.attachments import read_attachments
from cosaw.errors import InputError, Stopped
from cosaw.executor.base import end_leftovers
from cosaw.git import features, location
from cosaw.git.branches import choose_base, uncommitted
from cosaw.git.repository import Git
from cosaw.github.issues import issue_goal
from cosaw.model.client import require_usable_models
from cosaw.plan.load import load_plan
from cosaw.plan.model import Plan
from cosaw.plan.selection import chosen_phases, select
from cosaw.plan.source import LoadedPlan
from cosaw.remote.pool import OpenPool
from cosaw.request import BuildRequest
from cosaw.run import planning, pull_request, user_input
from cosaw.run.executor import require_agents
from cosaw.run.leftovers import remove_scratch
from cosaw.run.plan_source import follow_source, remember_source
from cosaw.run.run import Listener, Run
from cosaw.run.signals import watch_for_cancel
from cosaw.run.undo import add_revert
from cosaw.store import runs
from cosaw.store.bus import MAX_COMMENT
from cosaw.store.records import RunRecord
from cosaw.store.store import Store
from cosaw.text import one_line


@contextmanager
def open_run(
    request: BuildRequest, open_pool: OpenPool, listener: Listener | None = None
) -> Iterator[Run]:
    """Claim a new or stored run. When the block ends, so does all that the run started."""
    with ExitStack() as stack:
        if request.plan_text is not None:
            plan = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "plan.yaml"
            plan.write_text(request.plan_text, encoding="utf-8")
            request = replace(request, plan=plan)
        store, settings, loaded = _reopen(request) if request.run else _create(request)
        stack.enter_context(closing(store))
        stack.enter_context(runs.driving(store))
        stack.callback(remove_scratch, store.id)
        if request.run:
            _retarget(store, settings, request.given)
        run = Run(store, settings, request, stack.enter_context(ExitStack()), open_pool)
        run.listeners += [listener] if listener else []
        stack.callback(run.settle)
        stack.callback(run.stop.set, Stopped("The run has ended."))
        watch_for_cancel(run)
        try:
            _prepare(run, request, loaded)
        except BaseException:
            if not run.resumed:
                stack.close()
                shutil.rmtree(store.folder)
            raise
        yield run


def _create(request: BuildRequest) -> tuple[Store, Settings, LoadedPlan | None]:
    goal = (request.goal or "").strip().encode(errors="replace").decode()
    if not goal and not request.plan:
        raise InputError('Say what to build: cosaw build "your goal", or cosaw build --plan FILE.')
    if "\0" in goal:
        raise InputError("The goal has a NUL character. Give it as UTF-8 text.")
    goal = issue_goal(goal) or goal
    repo, plan = location.locate(request.repo), None
    if location.is_url(request.repo):
        location.fetch(str(request.repo))
    if request.plan:
        plan = _plan_path(request, repo)
    loaded, attachments = _load(request, plan), read_attachments(request.attach)
    folder = location.start_folder(request.repo)
    settings = _settings(repo, folder, request.given, request.blocks)
    notes = list(loaded.notes) if loaded else []
    if location.require_repository(repo, plan):
        notes.append(f"Started a new repository in {repo}.")

    git, run = Git(repo), runs.new_id()
    goal = goal or (loaded.plan.goal if loaded else "")
    proposal = None
    if settings.pr:
        name = goal or str(request.plan)
        proposal, base = pull_request.prepare(git, settings.into, name)
        into = pull_request.local_branch(run)
    else:
        into, base = choose_base(git, settings.into)
    record = RunRecord(
        id=run,
        goal=goal,
        created=time.time(),
        flags=without_keys(request.given),
        base=base,
        into=into,
        folder=folder,
        proposal=proposal,
        notes=notes,
    )
    store = runs.create(repo, record)
    for name, data in attachments.items():
        store.attachments.mkdir(exist_ok=True)
        (store.attachments / name).write_bytes(data)
    return store, settings, loaded


def _load(request: BuildRequest, plan: Path | None) -> LoadedPlan | None:
    if plan is None:
        if request.tag or request.tasks or request.stories:
            raise InputError("A tag, a task or a story is a part of a plan. Add --plan FILE.")
        return None
    loaded = load_plan(plan, request.tag)
    if request.tag and not (loaded.tag and loaded.plan.phases):
        raise InputError(f"{plan} has no open task under the tag {request.tag!r}. Check --tag.")
    return select(loaded, chosen_phases(loaded.plan, request.tasks, request.stories))


def _reopen(request: BuildRequest) -> tuple[Store, Settings, LoadedPlan | None]:
    repo = location.locate(request.repo)
    store = runs.find(repo, request.run)
    for phase in request.retry:
        if (state := store.phase(phase).state) != "failed":
            raise InputError(f"Phase {phase} is {state}, and only a failed phase can be retried.")
    if request.hint and not request.retry:
        raise InputError("A hint is for a phase that is retried. Add --retry PHASE.")
    if len(request.hint) > MAX_COMMENT:
        raise InputError(f"The hint has over {MAX_COMMENT:,} characters. Shorten it.")
    settings = _settings(repo, store.run.folder, store.run.flags | request.given, request.blocks)
    return store, settings, load_plan(_plan_path(request, repo)) if request.plan else None


def _retarget(store: Store, settings: Settings, given: Mapping[str, Any]) -> None:
    """A run that has only been planned builds on today's commit, not on that day's."""
    record = store.run
    if record.proposal:
        return
    if record.followed is None:
        into, base = choose_base(Git(store.repo), settings.into)
        store.update_run(into=into, base=base)
    elif (into := given.get("into", record.into)) != record.into:
        raise InputError(f"Run {store.id} lands on {record.into}. Start a new run for {into}.")


def _plan_path(request: BuildRequest, repo: Path) -> Path:
    """A worker runs in a temporary folder, so a relative path may also be the repository's."""
    path = Path(request.plan or "").expanduser()
    return repo / path if not path.exists() and (repo / path).exists() else path


def _settings(
    repo: Path, folder: str, flags: Mapping[str, Any], blocks: Mapping[str, Any]
) -> Settings:
    settings = load_settings(repo, flags, blocks=blocks, folder=folder)
    if settings.own_login and settings.agent == "builtin":
        raise InputError("The built-in agent cannot use your login. Add --agent claude.")
    require_usable_models(settings)
    return settings


def _prepare(run: Run, request: BuildRequest, loaded: LoadedPlan | None) -> None:
    store, record = run.store, run.store.run
    if run.resumed:
        end_leftovers(run.id)
        run.refs.unlock()
    for phase, text in request.answers.items():
        user_input.answer(store, phase, text)

    subject = run.git("rev-list", "-1", "--no-commit-header", "--format=%h %s", record.base)
    run.info(f"Run {run.id} builds on {subject}, into {record.into}")
    for note in record.notes:
        run.emit("note", note)
    if record.followed is None:
        _name_what_is_unseen(run, request)
    for note in features.inspect(run.git, record.base, run.settings):
        run.warn(note)
    _ = run.advisor  # refuses a persona that does not exist
    if not request.plan_only:
        require_agents(run)
    _take_plan(run, loaded)
    if request.undo is not None:
        add_revert(run, request.undo)
    if not run.planned:
        planning.planner(run)  # refuses a goal that is too long
        run.sandboxes(record.goal)
    flags = record.flags | without_keys(request.given)
    store.update_run(flags=flags, budget=run.settings.budget, ending=None, reason="", ended=None)


def _take_plan(run: Run, loaded: LoadedPlan | None) -> None:
    """Amend the stored plan with the user's edits to it, their plan file and their flags."""
    live, given = run.live_plan, run.request.given
    live.take_edits()
    if loaded:
        plan = _with_commands(loaded.plan, run.settings, given, fresh=True)
        if not run.resumed or not plan.goal:
            plan = plan.model_copy(update={"goal": run.store.run.goal})
        planning.keep_documents(run, loaded.documents)
        live.replace(plan, "user", "The plan was given as a file.")
        as_file = run.request.plan_text is None
        remember_source(run, _plan_path(run.request, run.store.repo) if as_file else None, loaded)
        if as_file and plan.setup:
            run.store.remember("given set-up", plan.setup)
    elif run.planned:
        follow_source(run)
        plan = _with_commands(run.plan, run.settings, given, fresh=False)
        live.replace(plan, "user", "A command was given with `resume`.")
    # A set-up in the user's own plan is theirs, like the setting, and so reaches any public host.
    if run.planned and (setup := run.store.recall("given set-up")) and setup == run.plan.setup:
        run.settings = run.settings.model_copy(update={"setup": setup})


def _name_what_is_unseen(run: Run, request: BuildRequest) -> None:
    """Work that the user may believe to be in the base."""
    repo = run.store.repo
    read = {repo / FILE, repo / run.store.run.folder / FILE}
    if request.plan:
        read.add(_plan_path(request, repo).resolve())
    if paths := [path for path in uncommitted(run.git, "normal") if repo / path not in read]:
        run.info(f"Not committed, so agents will not see it: {one_line(', '.join(paths), 200)}")
    for branch in run.target.remotes_ahead_of(run.base):
        run.info(f"{branch} has commits that the base lacks. To build on them, stop and merge it.")


def _with_commands(plan: Plan, settings: Settings, given: Mapping[str, Any], fresh: bool) -> Plan:
    """Flags and variables beat the plan's commands, which beat those in settings files."""
    changes: dict[str, object] = {}
    for name in ("verify", "setup"):
        unsaid = getattr(plan, name) is None or f"COSAW_{name.upper()}" in os.environ
        if name in given or (fresh and unsaid):
            changes[name] = getattr(settings, name) or None
    if not fresh and plan.verify and "verify" in changes:
        # The final repair repeats the project's check as its own, and so do some planners.
        update = {"verify": changes["verify"]}
        changes["phases"] = [
            phase.model_copy(update=update) if phase.verify == plan.verify else phase
            for phase in plan.phases
        ]
    return plan.model_copy(update=changes)


def without_keys(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags as they may be stored and shown."""
    return {
        name: without_keys(value) if isinstance(value, Mapping) else value
        for name, value in to_jsonable_python(flags).items()
        if name not in ("api_key", "headers", "mcp_servers")
    }
