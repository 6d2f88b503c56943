"""A graph with its inputs and results: what a function holds, and what passes work on."""

from collections.abc import Callable, Iterable, Sequence

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.properties import cached_property
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Operation, Output

ENTERS = frozenset({"Enter", "RefEnter"})
EXITS = frozenset({"Exit", "RefExit"})
NEXT_ITERATIONS = frozenset({"NextIteration", "RefNextIteration"})


@dataclass(frozen=True, eq=False)
class Body:
    graph: Graph
    inputs: Sequence[Output]
    """The tensors that the caller supplies; whatever computes them in `graph` is left out."""
    outputs: Sequence[Output]
    targets: Sequence[Operation] = ()
    """Nodes that must run though no output needs them."""

    def needed_nodes(self) -> list[Operation]:
        """The nodes that a run executes, each after its inputs. There may be no cycle."""
        predecessors, roots = self._dependencies()
        return topological_order(roots, predecessors)

    @cached_property
    def nodes_with_targets_first(self) -> Sequence[Operation]:
        """Like `needed_nodes`, with the targets in their order before what only results need."""
        fed = set(self.inputs)
        results = [output.op for output in self.outputs if output not in fed]
        return Body(self.graph, self.inputs, (), [*self.targets, *results]).needed_nodes()

    def nodes_in_order(self) -> list[Operation]:
        """The nodes that a run executes, in the graph's order. There may be cycles."""
        predecessors, roots = self._dependencies()
        found = set(roots)
        pending = list(found)
        for op in pending:
            for other in predecessors(op):
                if other not in found:
                    found.add(other)
                    pending.append(other)
        return sorted(found, key=lambda op: op.index)

    def _dependencies(self) -> tuple[Callable[[Operation], list[Operation]], list[Operation]]:
        fed = set(self.inputs)
        wholly_fed = {x.op for x in fed if all(y in fed for y in x.op.outputs)}

        def predecessors(op: Operation) -> list[Operation]:
            found = []
            for source in op.inputs:
                if source not in fed:
                    found.append(source.op)
            for other in op.control_inputs:
                if other not in wholly_fed:
                    found.append(other)
            return found

        roots = [output.op for output in self.outputs if output not in fed]
        roots += [op for op in self.targets if op not in wholly_fed]
        return predecessors, roots


def forward_predecessors(op: Operation) -> list[Operation]:
    """The nodes that `op` depends on, without the back edges of TensorFlow 1 loops."""
    if op.type not in ("Merge", "RefMerge"):
        return list(op.predecessors())
    return [other for other in op.predecessors() if other.type not in NEXT_ITERATIONS]


def topological_order(
    roots: Iterable[Operation], predecessors: Callable[[Operation], Iterable[Operation]]
) -> list[Operation]:
    """`roots` and all that they need, each after its predecessors, depth first."""
    order: list[Operation] = []
    is_done: dict[Operation, bool] = {}
    for root in roots:
        if root in is_done:
            continue
        is_done[root] = False
        stack = [(root, iter(predecessors(root)))]
        while stack:
            op, pending = stack[-1]
            for other in pending:
                if other not in is_done:
                    earlier = predecessors(other)
                    is_done[other] = not earlier
                    if earlier:
                        stack.append((other, iter(earlier)))
                        break
                    order.append(other)
                elif not is_done[other]:
                    raise other.blame(InvalidArgumentError("it depends on its own result"))
            else:
                stack.pop()
                is_done[op] = True
                order.append(op)
    return order
