"""The tester: a model that writes scenarios unseen, and then rules on the finished product."""

from collections.abc import Callable, Sequence

from cosaw.acceptance.answers import GivenRuling, GivenVerdict, Revision, Scenarios
from cosaw.acceptance.job import open_job
from cosaw.acceptance.rulings import quotation, rule
from cosaw.acceptance.scenarios import ScenarioRunner, file_diffs
from cosaw.context.density import fit
from cosaw.context.query import Tool, ToolError
from cosaw.context.shell import report
from cosaw.plan.model import Requirement
from cosaw.prompts import render
from cosaw.run.environment import environment_of
from cosaw.run.run import Run
from cosaw.store import acceptance as stored
from cosaw.store.acceptance import Scenario, Suite, Verdict
from cosaw.store.decisions import decisions, decisions_text
from cosaw.text import clip, digest, one_line


class Tester:
    """One run's tester. It does one job at a time, and each is stored, so none is paid twice."""

    def __init__(self, run: Run) -> None:
        self.runner = ScenarioRunner(run, environment_of(run).workspaces)
        self._run, self._stop = run, run.stop

    @property
    def suite(self) -> Suite:
        """The stored scenarios, without those of a requirement that has since changed or gone."""
        suite = stored.load_suite(self._run.store)
        current = {each.id: each.text for each in self._run.plan.requirements}
        valid = {id: text for id, text in suite.written_for.items() if current.get(id) == text}
        scenarios = [each for each in suite.scenarios if each.requirement in valid]
        return suite.model_copy(update={"scenarios": scenarios, "written_for": valid})

    def lacking(self) -> list[Requirement]:
        """The requirements for which the tester has not yet written scenarios."""
        written = self.suite.written_for
        return [each for each in self._run.plan.requirements if each.id not in written]

    def write_scenarios(self) -> None:
        """The first job. The tester sees only the base, so no builder's code can sway it."""
        run, wanted, suite = self._run, self.lacking(), self.suite
        kept: list[Scenario] = []
        reminded = False

        def submit(given: Scenarios) -> str:
            nonlocal reminded
            scenarios = given.checked([each.id for each in run.plan.requirements], job.read)
            asked, taken = {each.id for each in wanted}, {each.id for each in suite.scenarios}
            scenarios = [  # an earlier scenario changes only through a correction
                each.model_copy(update={"id": f"{each.id}.{len(taken)}"})
                if each.id in taken
                else each
                for each in scenarios
                if each.requirement in asked
            ]
            idle = self._passing_on_base(scenarios)
            if idle and not reminded:
                reminded = True
                raise ToolError(render("tester/passes_on_base", ids=idle))
            kept[:] = [each for each in scenarios if each.id not in idle]
            return "Recorded."

        if run.plan.phases:  # otherwise the base is the product, and nothing can fail on it
            prompt = render("tester/scenarios", wanted=wanted, some=bool(suite.written_for))
            tool = Tool("submit_scenarios", "Give your scenarios.", Scenarios, submit)
            with open_job(run, "scenarios", run.base, prompt) as job:
                run.query_runner.decide(job.query, tool)
        for each in stored.load_suite(run.store).scenarios:
            if each not in suite.scenarios:
                self._record_change(f"Retired {each.id}, since {each.requirement} has changed.")
        self._save(kept, written_for=suite.written_for | {each.id: each.text for each in wanted})

    def verdict(self, commit: str, requirements: Sequence[Requirement]) -> Verdict:
        """A later job: run the scenarios on `commit`, use the product, and rule."""
        run, ids, before = self._run, [each.id for each in requirements], self.suite
        own = [each for each in before.scenarios if each.requirement in ids]
        results = self.runner.results(own, commit, self._stop)
        disclosed = [id for id in ids if id in before.disclosed]
        unlanded = run.phases.unlanded()
        reminded = False

        def submit(given: GivenVerdict) -> str:
            nonlocal reminded
            problems = self._problems(given, commit, ids, job.has_tried())
            if any(problems.values()) and not (reminded or unlanded):
                reminded = True
                raise ToolError(render("tester/reconsider", **problems))
            return "Recorded."

        prompt = render(
            "tester/verdict",
            wanted=requirements,
            unlanded=[each.definition.title for each in unlanded],
            passed=[(each, one_line(each.command, 160)) for each in own if results[each.id].ok],
            failed=[
                (each, clip(each.command, 400), report(results[each.id]))
                for each in own
                if not results[each.id].ok
            ][:15],
            files={
                p: clip(text, run.settings.context // 10)
                for e in own
                if not results[e.id].ok
                for p, text in e.files.items()
            },
            disclosed=disclosed,
        )
        revise = Tool(
            "revise_scenarios",
            "Add scenarios, or correct one that is itself wrong: give its id again, or `edits` to "
            "its files. They run at once, and again at every later verdict.",
            Revision,
            lambda given: self._revise(given, commit, job.read),
        )
        answer = Tool("submit_verdict", "Rule on each requirement.", GivenVerdict, submit)
        files = {path: text for each in own for path, text in each.files.items()}
        with open_job(run, "verdict", commit, prompt, revise, files=files) as job:
            given = run.query_runner.decide(job.query, answer)
        if unlanded:  # what may only lack the rest of the build is left to the last verdict
            waiting = {each.id for each in given.requirements if each.state == "unverified"}
            requirements = [each for each in requirements if each.id not in waiting]
        return self.conclude(commit, requirements, given)

    def conclude(
        self, commit: str, requirements: Sequence[Requirement], given: GivenVerdict | None = None
    ) -> Verdict:
        """The verdict on `commit`. Without the tester's word, the scenarios alone speak."""
        ids = {each.id for each in requirements}
        own = [each for each in self.suite.scenarios if each.requirement in ids]
        results = self.runner.results(own, commit, self._stop)
        said = {each.id: each for each in given.requirements} if given else {}
        for id in self.suite.disclosed if given else ():
            if id not in said or said[id].state == "unverified":
                unproved = "It was unmet, and nothing shows that it has been mended."
                said[id] = GivenRuling(id=id, state="unmet", evidence=unproved)
        return Verdict(
            commit=commit,
            subject=self.subject(commit) if given else "",
            plan_version=self._run.live_plan.version,
            rulings=[rule(each, said.get(each.id), own, results) for each in requirements],
            failing=[id for id, done in results.items() if not done.ok],
            how_to_try=given.how_to_try if given else "",
        )

    def subject(self, commit: str) -> str:
        """All that a verdict depends on."""
        run = self._run
        asked = [each.model_dump() for each in (*run.plan.requirements, *self.suite.scenarios)]
        return digest(run.changes.tree(commit), run.plan.setup, asked, decisions_text(run.store))

    def disclose(self, verdict: Verdict) -> None:
        """Note that builders will hear of these failures, so that a new case must judge the fix."""
        suite = self.suite
        disclosed = suite.disclosed | {
            ruling.id: [*suite.disclosed.get(ruling.id, ()), *verdict.failing]
            for ruling in verdict.unmet
        }
        self._save([], disclosed=disclosed)

    def _problems(
        self, given: GivenVerdict, commit: str, ids: Sequence[str], has_tried: bool
    ) -> dict[str, list[str]]:
        suite, said = self.suite, {each.id: each.state for each in given.requirements}
        own = [each for each in suite.scenarios if each.requirement in ids]
        results = self.runner.results(own, commit, self._stop)
        failing = {each.requirement for each in own if not results[each.id].ok}
        unseen = {e.requirement for e in own if e.id not in suite.disclosed.get(e.requirement, ())}
        mended = (id for id in ids if id in suite.disclosed and said.get(id) == "met")
        return {
            "missing": [id for id in ids if id not in said],
            "outranked": [id for id in ids if id in failing and said.get(id, "unmet") != "unmet"],
            "untried": [id for id in mended if not has_tried and id not in unseen],
        }

    def _revise(self, given: Revision, commit: str, read: Callable[[str], str]) -> str:
        run = self._run
        whole = given.checked([each.id for each in run.plan.requirements], read)
        old = {each.id: each for each in self.suite.scenarios}
        scenarios = [  # one that replaces a scenario for new behaviour is one too
            each.model_copy(update={"existing": each.existing and old.get(each.id, each).existing})
            for each in {e.id: e for e in (*given.edited(old.values()), *whole)}.values()
        ]
        if run.plan.phases and (idle := self._passing_on_base(scenarios)):
            raise ToolError(render("tester/passes_on_base", ids=idle))
        pairs = [(old[each.id], each) for each in scenarios if old.get(each.id, each) != each]
        if pairs:
            self._require_consent(given, pairs, commit)
        self._save(scenarios)
        if corrected := ", ".join(each.id for _, each in pairs):
            self._record_change(f"Corrected {corrected}: {one_line(given.reason, 400)}")
        results = self.runner.results(scenarios, commit, self._stop)
        said = (
            f"{id} passes." if done.ok else f"{id} fails:\n{report(done)}"
            for id, done in results.items()
        )
        return "\n".join(["The advisor consents."] * bool(pairs) + [*said])

    def _require_consent(
        self, given: Revision, pairs: Sequence[tuple[Scenario, Scenario]], commit: str
    ) -> None:
        run = self._run
        said = [each.text for each in decisions(run.store)]
        words = [run.plan.goal, *(each.text for each in run.plan.requirements), *said]
        if not (quoted := quotation(given.goal_says, words)):
            raise ToolError(
                "To correct a scenario, quote the goal or a decision exactly in `goal_says`."
            )
        if any(before.requirement != after.requirement for before, after in pairs):
            raise ToolError("A corrected scenario must test the same requirement.")
        results = self.runner.results([before for before, _ in pairs], commit, self._stop)
        question = render(
            "tester/consent",
            goal=fit(run.plan.goal, run.settings.context // 2),
            requirements=run.plan.requirements,
            decisions=decisions_text(run.store),
            quoted=quoted,
            reason=given.reason,
            pairs=pairs,
            outputs={id: report(done) for id, done in results.items() if not done.ok},
            diffs=dict.fromkeys(diff for pair in pairs for diff in file_diffs(*pair)),
        )
        review = run.advisor.consent(question, run.base, self._stop)
        if review.blocking:
            raise ToolError(f"The advisor does not consent.\n\n{review.markdown()}")

    def _passing_on_base(self, scenarios: Sequence[Scenario]) -> list[str]:
        new = [each for each in scenarios if not each.existing]
        results = self.runner.results(new, self._run.base, self._stop)
        return [id for id, done in results.items() if done.ok]

    def _save(self, scenarios: Sequence[Scenario], **changes: object) -> None:
        suite = self.suite
        merged = {each.id: each for each in (*suite.scenarios, *scenarios)}
        update = {"scenarios": list(merged.values()), **changes}
        stored.save_suite(self._run.store, suite.model_copy(update=update))

    def _record_change(self, text: str) -> None:
        stored.extend_verdicts(self._run.store, "scenario_changes", text)
        self._run.emit("scenario", text)
