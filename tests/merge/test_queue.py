"""The merge queue on real git, with checks that only read the tree."""

import random
import threading
import time
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import closing, nullcontext
from types import SimpleNamespace

import pytest

from cosaw.git.branches import Target
from cosaw.git.change import Changes
from cosaw.git.repository import Git
from cosaw.merge.checks import CheckRunner
from cosaw.merge.integration import IntegrationBranch
from cosaw.merge.queue import MergeQueue, QueueEntry
from cosaw.plan.model import parse_plan
from cosaw.sandbox.base import Completed
from cosaw.stop import Stop
from tests.builds import phase
from tests.repos import commit, git


class Passes(dict):
    seconds = dict.get

    def add(self, key, checked):
        self[key] = 0


def edits(repo, commit):
    diff = git(repo, "show", "--format=", "-U0", commit).splitlines()
    return [line for line in diff if line.startswith(("+", "-"))]


@pytest.mark.parametrize("seed", range(12))
def test_whatever_the_order_only_approved_changes_land_and_on_green_trees(repo, seed):
    chance, stop, repository = random.Random(seed), Stop(), Git(repo)
    lines = [f"{number}\n" for number in range(12)]
    base, changes, entries, ran = commit(repo, {"f": "".join(lines)}), Changes(repository), [], []
    git(repo, "branch", "dev")
    parents = {}
    for number in range(7):
        git(repo, "checkout", "-q", "--detach", base)
        edited = list(lines)
        edited[chance.randrange(12)] = f"{chance.choice(['odd', 'even', 'even'])} {number}\n"
        tree = changes.tree(commit(repo, {"f": "".join(edited)}))
        parents[str(number)] = [entry.phase for entry in entries if chance.random() < 0.1]
        change = changes.make(base, tree, f"{number}\n")
        entries.append(QueueEntry(str(number), change, f"{number}\n"))

    def execute(commit, command, stop):
        time.sleep(chance.random() / 50)
        red = git(repo, "show", f"{commit}:f").count("odd") > 1
        ran.extend([] if red else [(changes.tree(commit), stop)])
        return Completed(int(red), "", 0)

    passes, landed, approved = Passes(), {}, set()
    line = IntegrationBranch(
        repository, "run", Target(repository, "dev"), base, base, lambda *_: None
    )

    class Progress:
        plan = parse_plan({"verify": "check", "phases": [phase(n, *p) for n, p in parents.items()]})
        enforced = True

        def has_landed(name):
            return any(entry.phase == name for entry in list(landed.values()))

        def is_wanted(name):
            return True

        holding_decisions = nullcontext

        def is_overtaken(entry):
            return False

        def record_landing(name, change):
            entry = entries[int(name)]
            assert line.tip == change.commit and not entry.outcome.done()
            landed[change.commit] = entry

    with closing(CheckRunner(execute, passes, 3, stop)) as checks:
        queue = MergeQueue(changes, checks, line, Progress, threading.Lock(), stop)
        with closing(queue):
            for entry in entries:
                queue.enter(entry)
            for entry in chance.sample(entries, len(entries)):
                time.sleep(chance.random() / 50)
                if chance.random() < 0.25:
                    queue.withdraw(entry)
                else:
                    approved.add(entry)
                    queue.approve(entry)
            while waiting := [
                entry.outcome
                for entry in approved
                if not entry.outcome.done() and all(map(Progress.has_landed, parents[entry.phase]))
            ]:
                assert wait(waiting, 60, FIRST_COMPLETED).done

    history = git(repo, "rev-list", "--reverse", f"{base}..dev").split()
    assert stop.reason is None and history == list(landed) != []
    for place, each in enumerate(history):
        entry = landed[each]
        assert entry in approved and (changes.tree(each), "check") in passes
        assert edits(repo, each) == edits(repo, entry.change.commit)
        assert set(parents[entry.phase]) <= {landed[earlier].phase for earlier in history[:place]}
    finished = [tree for tree, ended in ran if ended.reason is None]
    assert len(finished) == len(set(finished))


@pytest.mark.parametrize(("second", "kind"), [(0, "landed"), (1, "red")])
def test_reviews_start_after_one_pass_and_the_landing_waits_for_the_second(repo, second, kind):
    stop, repository, reviewed = Stop(), Git(repo), threading.Event()
    base, changes, runs = git(repo, "rev-parse", "HEAD"), Changes(repository), []
    git(repo, "branch", "dev")
    entry = QueueEntry("one", changes.between(base, commit(repo, {"f": ""})), "One\n")

    def execute(commit, command, stop):
        runs.append(commit)
        again = commit != base and runs.count(commit) > 1 and reviewed.wait(60)
        return Completed(second if again else 0, "", 0)

    target = Target(repository, "dev")
    line = IntegrationBranch(repository, "run", target, base, base, lambda *_: None)
    progress = SimpleNamespace(
        plan=parse_plan({"verify": "check", "phases": [phase("one")]}),
        enforced=True,
        has_landed=lambda name: False,
        is_wanted=lambda name: True,
        holding_decisions=nullcontext,
        is_overtaken=lambda entry: False,
        record_landing=lambda name, change: None,
    )
    with (
        closing(CheckRunner(execute, Passes(), 1, stop, base)) as checks,
        closing(MergeQueue(changes, checks, line, progress, threading.Lock(), stop)) as queue,
    ):
        queue.enter(entry)
        assert [checked.ok for checked in entry.checked.result(30)] == [True]
        queue.approve(entry)
        assert not wait([entry.outcome], 0.2).done
        reviewed.set()

        assert entry.outcome.result(60).kind == kind
