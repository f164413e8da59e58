"""The tester tries a page in real Chromium."""

import pytest
from PIL import Image

from cosaw.testing.meter import images_in
from cosaw.testing.script import call
from cosaw.testing.team import Team
from tests.browser import needs_chromium
from tests.builds import build, phase
from tests.images import needs_bwrap
from tests.repos import git

CHROMIUM = "chromium --headless --no-sandbox --disable-gpu --disable-background-networking"
CLICK = "<script>document.querySelector('button').click()</script>"
PAGE = "<body style='background: lime'><button {}>Add</button><output id=n>0</output>\n"
DEAD, WORKING = PAGE.format(""), PAGE.format("onclick='n.value++'")


@needs_chromium
@pytest.mark.parametrize("sandbox", ["host", pytest.param("bwrap", marks=needs_bwrap)])
def test_a_button_that_does_nothing_is_caught_in_a_browser_and_mended(repo, sandbox):
    clicks = (
        f'{{ cat index.html && echo "{CLICK}"; }} > clicked.html && '
        f"{{ {CHROMIUM} --dump-dom clicked.html 2>/dev/null | grep -q '>1</output>' || "
        "{ echo 'A click leaves the count at 0.'; false; }; }"
    )
    team = Team(
        {"page": {"index.html": DEAD}, "mend": {"index.html": WORKING}},
        scenarios=[{"id": "click", "requirement": "R1", "command": clicks}],
        amendments={"leaves the count at 0": {"reason": "It is dead.", "phases": [phase("mend")]}},
    )

    def script(request):
        passing = "submit_verdict" in request.tools and "These scenarios pass" in request.first
        if passing and not request.turn:
            shoot = call("bash", command=f"{CHROMIUM} --screenshot=page.png index.html")
            return shoot + call("read", path="page.png")
        return team(request)

    plan = {"goal": "A counter.", "requirements": [{"id": "R1", "text": "A click adds one."}]}
    result, requests = build(repo, script, phase("page", covers=["R1"]), plan=plan, sandbox=sandbox)

    assert result.ok and [each.changes for each in result.amendments] == ["adds mend"]
    assert git(repo, "show", "dev:index.html") == WORKING.strip()
    assert any(images_in(request.messages[-1]["content"]) for request in requests if request.turn)
    (kept,) = (repo / ".cosaw" / result.run / "screenshots").iterdir()
    assert (kept.name, Image.open(kept).getpixel((300, 300))) == ("001-page.png", (0, 255, 0))
