"""cosaw beside one agent alone, on one endpoint, graded by tests that neither saw.

    ANTHROPIC_API_KEY=... python -m benchmarks.outcomes [GOAL ...]
    python -m benchmarks.outcomes GOAL --only cosaw --relay SPOOL

"Alone" is the built-in agent with the goal as its brief, and no planning, reviews or tester. Both
get the same set-up and check. Grading needs bubblewrap.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from contextlib import ExitStack, closing
from io import BytesIO
from pathlib import Path

from benchmarks.goals import GOALS, base_files, is_test, reference_files, release
from benchmarks.harness import bench
from benchmarks.model_time import model_time
from benchmarks.relay import relayed


def git(repo, *arguments):
    return subprocess.run(["git", *arguments], cwd=repo, capture_output=True, check=True).stdout


def write(folder, files):
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)


def new_repo(folder, files):
    write(folder, files)
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-q", "-m", "Start"]):
        git(folder, *command)
    return folder


def files_at(repo, commit):
    with tarfile.open(fileobj=BytesIO(git(repo, "archive", commit))) as archive:
        return {each.name: archive.extractfile(each).read() for each in archive if each.isfile()}


def passing(goal, files, folder):
    """The outside tests that pass on these files. They run with no network and write only here."""
    tests = {p: d for p, d in release(goal.graded_by).items() if is_test(p)}
    own = ("conftest.py", "pyproject.toml", "setup.cfg", "pytest.ini", "tox.ini")
    write(folder, {p: d for p, d in files.items() if not (is_test(p) or p in own)} | tests)
    packages = folder / ".packages"
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "-q",
        "--no-warn-conflicts",
        "--target",
        packages,
    ]
    subprocess.run([*pip, "pytest>=9", "pytest-timeout", *goal.packages.split()], check=True)
    sandbox = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-all"]
    inside = Path("/tmp/graded")  # the same for every build, since a test's id may hold its path
    sandbox += ["--tmpfs", "/tmp", "--bind", folder, inside, "--chdir", inside, "--clearenv"]
    sandbox += ["--setenv", "PYTHONPATH", f"{inside / goal.source}:{inside / packages.name}"]
    for plugin in ("tally.py", "any_wording.py"):
        shutil.copy(Path(__file__).with_name(plugin), packages)
    pytest = [Path(sys.executable).resolve(), "-m", "pytest", "-q", "-p", "tally", "--timeout=20"]
    pytest += ["--continue-on-collection-errors", *goal.tests]
    (folder / "results.jsonl").write_text("")
    subprocess.run([*sandbox, *pytest], capture_output=True, check=False)
    results = list(map(json.loads, (folder / "results.jsonl").read_text().splitlines()))
    divided = {test for test, case, _ in results if case}  # these count as their subtests
    counted = (each for each in results if each[1] or each[0] not in divided)
    return {(test, case) for test, case, passed in counted if passed}


def build_with_cosaw(goal, repo, settings):
    import cosaw

    return cosaw.build(goal.text, repo, setup=goal.setup, verify=goal.verify, **settings)


def build_alone(goal, repo, settings):
    """One phase, one try. A scripted endpoint waves it through, and its calls are not counted."""
    import cosaw
    from cosaw.testing.endpoint import ScriptedModel
    from cosaw.testing.team import Team

    brief = f"Meet the whole goal. You are the only agent. Run the tests with `{goal.verify}`."
    phase = {"id": "goal", "title": "Meet the goal", "brief": brief}
    plan = repo.parent / "alone.json"
    plan.write_text(json.dumps({"goal": goal.text, "setup": goal.setup, "phases": [phase]}))
    with ScriptedModel(Team()) as approver:
        models = {"advisor": {"base_url": approver.url, "api_key": approver.key}}
        once = {"attempts": 1, "rounds": 0, "replans": 0, "models": models}
        return cosaw.build(repo=repo, plan=plan, **settings, **once)


def measure(result, roles=None):
    """Dollars and model time, from the run's ledger."""
    from cosaw.plan.load import load_plan
    from cosaw.store.runs import find

    plan = load_plan(result.plan).plan
    with closing(find(result.repo, result.run)) as store:
        run, events = store.run, store.events()
        calls = [call for call in store.calls() if roles is None or call.role in roles]
    ancestors = {}
    for name in plan.graph.order:
        parents = plan.phase(name).depends_on
        starts_on = {*parents, *(each for p in parents for each in plan.graph.ancestors(p))}
        ancestors[name] = starts_on, plan.graph.ancestors(name)
    drafted = {event.phase: event.at for event in events if event.kind == "drafted"}
    answers = [call for call in calls if call.output > 1]  # not those that keep a cache warm
    estimates = (re.search(r"about \$([\d.]+)", e.text) for e in events if "Estimate" in e.text)
    by_role = {call.role: 0 for call in calls}
    for call in calls:
        by_role[call.role] += call.cost or 0
    return {
        "dollars": round(sum(by_role.values()), 2),
        "by_role": {role: round(cost, 2) for role, cost in by_role.items()},
        "estimate": next((float(found[1]) for found in estimates if found), None),
        "clock": round(run.ended - run.created),
        "model_time": round(model_time(answers, ancestors, drafted, run.created, run.ended)),
        "calls": len(answers),
        "output": sum(call.output for call in answers),
        "phases": len(plan.phases),
    }


def outcome(name, who, folder, settings):
    goal = GOALS[name]
    repo = new_repo(folder / "repo", base_files(goal))
    result = (build_alone if who == "alone" else build_with_cosaw)(goal, repo, settings)
    # Work that a check of cosaw's kept from landing is still the lone agent's result.
    commit = (who == "alone" and result.phases[0].branch) or result.commit or result.base
    possible = passing(goal, reference_files(goal), folder / "reference")
    passed = passing(goal, files_at(repo, commit), folder / "graded") & possible
    added = git(repo, "diff", "--shortstat", result.base, commit).decode().strip()
    figures = measure(result, {"agent", "explorer"} if who == "alone" else None)
    score = {"passed": len(passed), "of": len(possible), "exit": result.exit_code, "diff": added}
    return {"goal": name, "who": who} | score | figures


def endpoint(stack, spool, wrap=lambda script: script):
    """Point this process at the relay. Its cache never expires, since its answers are slow."""
    from cosaw.testing.endpoint import ScriptedModel

    model = stack.enter_context(ScriptedModel(wrap(relayed(spool)), clock=lambda: 0))
    stack.callback((spool / "end").touch)
    os.environ.update(model.env())
    return {"stall_timeout": 7200, "tmux": False, "sandbox": "bwrap"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("goals", nargs="*", default=list(GOALS), help=", ".join(GOALS))
    parser.add_argument("--only", choices=["cosaw", "alone"])
    parser.add_argument("--relay", type=Path, help="a folder for relay.py, in place of a key")
    parser.add_argument("--keep", type=Path, help="a folder for the repositories")
    options = parser.parse_args()
    names = ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL")
    own = {} if options.relay else {name: os.environ[name] for name in names if name in os.environ}
    if not (own or options.relay) or not shutil.which("bwrap"):
        parser.error("Install bubblewrap, and set ANTHROPIC_API_KEY or give --relay.")
    with bench() as scratch, ExitStack() as stack:
        os.environ.update(own)
        settings = endpoint(stack, options.relay) if options.relay else {}
        for name in options.goals:
            for who in [options.only] if options.only else ["alone", "cosaw"]:
                folder = (options.keep or scratch) / f"{name}-{who}"
                print(json.dumps(outcome(name, who, folder, settings)), flush=True)


if __name__ == "__main__":
    main()
