"""The commands that look at a run, or reach into it."""

import os
import sys
import time

import cosaw
from cosaw.cli.options import Json, Repo, RunId
from cosaw.cli.output import print_json
from cosaw.errors import InputError
from cosaw.text import plain


def status(run: RunId = None, /, *, repo: Repo = ".", json: Json = False) -> None:
    """Show what has landed, what has not and why, and what it cost."""
    from cosaw.cli.display import show_result

    show_result(cosaw.status(run, repo), json)


def logs(
    run: RunId = None, /, *, phase: str | None = None, follow: bool = False, repo: Repo = "."
) -> None:
    """Show what happened in a run, or all that one phase's agent said and did.

    Args:
        phase: Show this phase's agent.
        follow: Keep showing until the run ends.
    """
    from cosaw.api import opened
    from cosaw.cli.display import line
    from cosaw.store.runs import is_driven

    with opened(run, repo) as store:
        log = store.log(store.phase(phase).id) if phase else None
        position = 0
        while True:
            more = follow and is_driven(store)
            if log is None:
                events = store.events(position)
                position += len(events)
                sys.stdout.writelines(f"{line(event)}\n" for event in events)
            elif log.exists():
                with log.open(encoding="utf-8", errors="replace") as file:
                    file.seek(position)
                    sys.stdout.write(plain(file.read()))
                    position = file.tell()
            sys.stdout.flush()
            if not more:
                return
            time.sleep(0.2)


def attach(phase: str, /, *, run: RunId = None, repo: Repo = ".") -> None:
    """Watch a phase's agent in tmux, and type to it. Ctrl-Q leaves.

    Args:
        phase: The phase's id.
    """
    from cosaw.agents.tmux import Tmux
    from cosaw.api import opened

    with opened(run, repo) as store:
        store.phase(phase)
    if not Tmux.available():
        raise InputError(f"Install tmux, or use `cosaw logs --phase {phase} --follow`.")
    command = Tmux(store.id).attach_command(phase)
    os.execv(command[0], command)


def send(phase: str, /, *words: str, run: RunId = None, repo: Repo = ".") -> None:
    """Give a run an instruction. Agents, reviewers and the tester follow it from now on.

    Args:
        phase: The phase's id, or all.
        words: The message. Without it, standard input is read.
    """
    print(cosaw.send(phase, " ".join(words) if words else sys.stdin.read(), run, repo))


def answer(phase: str, /, *words: str, run: RunId = None, repo: Repo = ".") -> None:
    """Answer a question. `cosaw status` shows the open ones.

    Args:
        phase: The id of the phase that asks, or q1, q2 and so on for the planner's questions.
        words: The answer. Without it, standard input is read.
    """
    print(cosaw.answer(phase, " ".join(words) if words else sys.stdin.read(), run, repo))


def cancel(
    run: RunId = None, /, *, phase: str | None = None, repo: Repo = ".", json: Json = False
) -> int:
    """Stop a run. Its work is kept, and `cosaw resume` carries on.

    Args:
        phase: Let the run go on, and drop only this phase and those that need it.
    """
    before = cosaw.status(run, repo).phases if phase is not None else []
    result = cosaw.cancel(run, repo, phase=phase)
    if json:
        print_json(result)
    elif phase is not None:
        left = {each.id for each in result.phases}
        dropped = ", ".join(each.id for each in before if each.id not in left)
        print(f"Dropped {dropped}." if dropped else f"The run was told to drop {phase}.")
    elif result.state == "running":
        print(f"Run {result.run} was told to stop, and has not ended yet. See `cosaw status`.")
    else:
        print(f"Run {result.run}: {result.state}. {plain(result.reason)}".strip())
        if not result.ok:
            print(f"Next: {result.next}")
    return int(result.state == "running" and phase is None)


def clean(run: RunId = None, /, *, all: bool = False, repo: Repo = ".", json: bool = False) -> None:
    """End and remove what a crash left behind. Unlanded work stays on its branch.

    Args:
        all: Every run of the repository that is not running.
        json: Print what was done for each run as JSON.
    """
    from cosaw.files import is_locked
    from cosaw.git.location import locate
    from cosaw.store.runs import folder_of, run_ids

    names = run_ids(locate(repo)) if all else [folder_of(locate(repo), run).name]
    done = {}
    for name in names:
        if not (all and is_locked(folder_of(locate(repo), name) / "lock")):
            done[name] = cosaw.clean(name, repo)
            if not json:
                print(f"Run {name}: {'; '.join(done[name]) or 'nothing was left'}.")
    if json:
        print_json(done)
