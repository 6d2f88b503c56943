"""Finds the nodes whose results stay the same from run to run until a variable is assigned."""

from collections.abc import Callable, Container, Iterable
from typing import NamedTuple, Protocol

from tensorlet.core import registry
from tensorlet.core.resources import Cell
from tensorlet.core.spec import Array
from tensorlet.graph.guards import Guards
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.constant_folding import known_cell
from tensorlet.passes.rewriter import has_effect


class Weight(NamedTuple):
    """An array that a region needs: `transform(*sources)`, redone when a variable changes."""

    transform: Callable[..., Array]
    sources: tuple[Output, ...]


class PrecomputedValues(Protocol):
    """The precomputed nodes of a plan, as a back end may ask about them."""

    def __contains__(self, op: object) -> bool: ...

    def passes(self, test: Callable[[Array], Array], tensor: Output) -> bool:
        """The test's answer today. An assignment that changes it has the plan made anew."""


class PrecomputedNodes:
    """The nodes that depend only on constants, and on variables that the run does not write."""

    def __init__(self, guards: Guards, written: Container[Cell]) -> None:
        self._guards = guards
        self._written = written
        self._nodes: set[Operation] = set()

    def update(self, nodes: Iterable[Operation]) -> None:
        """Classifies more nodes, each after its inputs."""
        for op in nodes:
            if self._is_precomputed(op):
                self._nodes.add(op)

    def __contains__(self, op: object) -> bool:
        return op in self._nodes

    def _is_precomputed(self, op: Operation) -> bool:
        if self._guards.touches(op):
            return False
        if op.type == "_CellValue":
            return known_cell(op.outputs[0]) not in self._written
        if not op.inputs:
            return op.type in ("Const", "_Handle", "_RefHandle")
        if not all(source.op in self._nodes for source in op.inputs):
            return False
        return registry.can_run(op.type) and not has_effect(op)
