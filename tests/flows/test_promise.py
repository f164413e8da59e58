"""Promise 1, over random graphs, conflicts, verdicts and failures."""

import random
import re

import pytest

from cosaw.testing.script import approve, bash, done, fail, revise, say
from tests.builds import build, phase
from tests.repos import git

# Each line that an agent writes is unique. Two that are marked `odd` fail the check together.
CHECK = (
    "! test $(cat *.txt 2>/dev/null | grep -c odd) -gt 1 && git rev-parse HEAD^{{tree}} >> {log}"
)


def changed(diff):
    lines = diff.splitlines()
    return sorted(line for line in lines if re.match(r"[+-](line|[<=>]{7})", line))


@pytest.mark.parametrize("seed", range(4))
def test_only_reviewed_changes_land_and_only_on_checked_trees(repo, tmp_path, seed):
    chance, log = random.Random(seed), tmp_path / "passed"
    names = [f"p{number}" for number in range(6)]
    phases = [
        phase(name, *chance.sample(names[:place], min(place, chance.randrange(3))))
        for place, name in enumerate(names)
    ]
    approved = {(name, gate): set() for name in names for gate in ("code", "final")}

    def script(request):
        luck = chance.random()
        if request.role == "agent" and request.results:
            return done() if luck > 0.05 else fail(400, "Malformed")
        if request.role == "agent":
            line = f"line {request.phase} {chance.random()} {'odd' * (luck < 0.25)}"
            file = chance.choice(["shared", "shared", request.phase])
            tidy = f"sed -i -E '/^[<=>]{{7}}/d; /{request.phase} .*odd/d' *.txt; " * (luck > 0.1)
            return bash(request, f"{tidy}echo {line} >> {file}.txt").after(luck / 5)
        if request.checkpoint not in ("code", "final"):
            return approve() if request.checkpoint == "architect" else revise("It stands")
        if luck < 0.1:
            return say("I approve.")
        if luck < 0.25:
            return revise(f"Doubt {luck}").after(luck)
        approved[request.phase, request.checkpoint].update(changed(request.told))
        return approve().after(luck / 5)

    result, requests = build(
        repo, script, *phases, plan={"verify": CHECK.format(log=log)}, rounds=4
    )

    landed = {each.commit: each for each in result.phases if each.commit}
    history = git(repo, "rev-list", "--reverse", "main..dev").split()
    assert landed and sorted(history) == sorted(landed)
    assert result.exit_code == (0 if len(landed) == len(names) else 1)
    before = set()
    for commit in history:
        each = landed[commit]
        assert git(repo, "rev-parse", f"{commit}^{{tree}}") in log.read_text()
        assert before >= set(each.depends_on)
        before.add(each.id)
        for gate in ("code", "final"):
            shown = [r.told for r in requests if (r.phase, r.checkpoint) == (each.id, gate)]
            lines = changed(git(repo, "show", "--format=", commit))
            assert set(lines) <= {line for payload in shown for line in changed(payload)}
            assert set(changed(shown[-1])) <= approved[each.id, gate]
