"""Reading a plan from a file: cosaw's own, Spec Kit's or Task Master's."""

from dataclasses import replace
from pathlib import Path

from cosaw.errors import InputError
from cosaw.plan.model import Plan, parse_plan
from cosaw.plan.source import LoadedPlan, documents_beside, read_file
from cosaw.plan.syntax import read_json, read_yaml
from cosaw.text import one_line

# What `cosaw plan` writes beside plan.yaml.
DOCUMENTS = ("ANALYSIS.md", "ARCHITECTURE.md", "DESIGN.md")


def load_plan(path: Path | str, tag: str = "") -> LoadedPlan:
    """The plan in a file. `tag` chooses among Task Master's lists, in place of the current one."""
    path = Path(path)
    suffix = path.suffix.lower()
    if suffix in (".md", ".markdown"):
        from cosaw.plan.importers.speckit import read_speckit  # networkx takes 0.2 s to import

        return replace(read_speckit(path), imported=True)
    data = (read_json if suffix == ".json" else read_yaml)(read_file(path), str(path))
    if data is None:
        raise InputError(f"{path} is empty. A plan has `phases`, each with id, title and brief.")
    if suffix == ".json" and _is_taskmaster(data):
        from cosaw.plan.importers.taskmaster import read_taskmaster

        return replace(read_taskmaster(data, path, tag), imported=True)
    plan = parse_plan(data, str(path))
    return LoadedPlan(
        plan, notes=_unknown_covers(plan), documents=documents_beside(path, DOCUMENTS)
    )


def _unknown_covers(plan: Plan) -> list[str]:
    """No error, since a phase that has landed still names a requirement that was dropped."""
    named = {id for phase in plan.phases for id in phase.covers}
    unknown = one_line(", ".join(sorted(named - {each.id for each in plan.requirements})), 300)
    note = f"Named in `covers` but not in `requirements`, so not tested: {unknown}."
    return [note] if unknown else []


def _is_taskmaster(data: object) -> bool:
    """A plan of ours that says `tasks` for `phases` is a mistake to name, not a list to import."""
    if not isinstance(data, dict):
        return False
    if isinstance(tasks := data.get("tasks"), list):
        ours = any(isinstance(task, dict) and "brief" in task for task in tasks)
        return not ours and not data.keys() & Plan.model_fields.keys()
    return any(isinstance(tag, dict) and "tasks" in tag for tag in data.values())
