"""The graph of a plan's phases. networkx is imported on first use, since it costs 0.2 s."""

from collections.abc import Callable, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from cosaw.plan.limits import MAX_DEPENDENCIES, SPLIT
from cosaw.spelling import quoted, suggestion

if TYPE_CHECKING:
    from cosaw.plan.model import Phase, Plan


class Graph:
    """A plan's phases as a graph.

    An edge leads from a phase to one that needs it. Ties go to the order of the plan.
    """

    def __init__(self, plan: "Plan") -> None:
        import networkx

        self._plan = plan
        self._graph: networkx.DiGraph[str] = networkx.DiGraph()
        self._graph.add_nodes_from(phase.id for phase in plan.phases)
        self._graph.add_edges_from((need, each.id) for each in plan.phases for need in each.needs)
        position = {phase.id: index for index, phase in enumerate(plan.phases)}
        self.order: list[str] = list(
            networkx.lexicographical_topological_sort(self._graph, key=position.__getitem__)
        )
        self._rank: dict[str, float] = {}
        for id in reversed(self.order):
            after = max(map(self.rank, self.children(id)), default=0.0)
            self._rank[id] = plan.phase(id).estimate + after
        self.by_urgency = sorted(self.order, key=lambda id: -self._rank[id])

    def parents(self, id: str) -> list[str]:
        return list(self._graph.predecessors(id))

    def children(self, id: str) -> list[str]:
        return list(self._graph.successors(id))

    def ancestors(self, id: str) -> set[str]:
        return _reachable([id], self.parents)

    def descendants(self, id: str) -> set[str]:
        return _reachable([id], self.children)

    def descendants_of(self, ids: Iterable[str]) -> set[str]:
        return _reachable(ids, self.children)

    def unlanded_ancestors(self, ids: Iterable[str], landed: Callable[[str], object]) -> set[str]:
        return _reachable(ids, lambda id: [each for each in self.parents(id) if not landed(each)])

    def leaves(self) -> list[str]:
        """The phases that no other needs."""
        return [id for id in self.order if not self.children(id)]

    def rank(self, id: str) -> float:
        """The summed estimates of the longest chain that starts with this phase."""
        return self._rank[id]

    def critical_path(self) -> list[str]:
        """The longest chain by estimate, first phase first."""
        path: list[str] = []
        choices = self.order
        while choices:
            path.append(max(choices, key=self.rank))
            choices = self.children(path[-1])
        return path

    def longest_chain(self, parents: Callable[["Phase"], list[str]]) -> list[str]:
        """The longest chain in which each phase has the one before it among its `parents`."""
        chains: dict[str, list[str]] = {}
        for id in self.order:
            before = (chains[parent] for parent in parents(self._plan.phase(id)))
            chains[id] = [*max(before, key=len, default=[]), id]
        return max(chains.values(), key=len, default=[])


def _reachable(ids: Iterable[str], neighbours: Callable[[str], list[str]]) -> set[str]:
    found: set[str] = set()
    layer = set(ids)
    while layer := {other for id in layer for other in neighbours(id)} - found:
        found |= layer
    return found


def check_graph(phases: Sequence["Phase"]) -> None:
    """Raise ValueError for a repeated id, an unknown dependency or a cycle."""
    if sum(len(phase.needs) for phase in phases) > MAX_DEPENDENCIES:
        raise ValueError(
            f"it has more than the limit of {MAX_DEPENDENCIES:,} dependencies. {SPLIT}"
        )
    ids = _unique_ids(phases)
    for phase in phases:
        for parent in phase.needs:
            if parent not in ids:
                hint = suggestion(parent, ids - {phase.id}, "Add that phase, or remove the name.")
                raise ValueError(
                    f"phase {quoted(phase.id)} depends on {quoted(parent)}, "
                    f"which is not a phase of the plan. {hint}"
                )
    try:  # it is linear, which networkx.find_cycle is not
        TopologicalSorter({phase.id: phase.needs for phase in phases}).prepare()
    except CycleError as error:
        cycle = error.args[1][:0:-1]  # it lists parents first, and ends where it began
        names = cycle if len(cycle) <= 20 else [*cycle[:10], "...", *cycle[-9:]]
        raise ValueError(
            f"there is a cycle, in which each phase depends on the next: "
            f"{' -> '.join([*names, cycle[0]])}. Remove one of these dependencies."
        ) from None


def _unique_ids(phases: Sequence["Phase"]) -> set[str]:
    seen: dict[str, str] = {}
    for phase in phases:
        other = seen.get(phase.id.lower())
        if other == phase.id:
            raise ValueError(f"duplicate id {quoted(other)}. Give each phase its own.")
        if other:
            raise ValueError(
                f"duplicate id: {quoted(other)} and {quoted(phase.id)} differ only by case, which "
                "some file systems ignore. Rename one."
            )
        seen[phase.id.lower()] = phase.id
    return set(seen.values())
