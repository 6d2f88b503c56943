"""Runs that each start from the variables and tables that the model had after loading."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.resources import Cell
from tensorlet.graph.body import Body
from tensorlet.graph.calls import with_nested
from tensorlet.graph.operation import Operation
from tensorlet.models import state
from tensorlet.models.model import Model
from tensorlet.passes.constant_folding import known_cell
from tensorlet.passes.inline import inline

_WRITER = re.compile("Assign|Apply|^(Resource)?Scatter(?!Nd$)|CountUpTo|Insert|Remove|TableImport")
_SEEDED = re.compile("Rng|State(less|ful)(?!If|Case|While|PartitionedCall)")


def changes_state(body: Body) -> bool:
    return any(_WRITER.search(op.type) for op in with_nested(body.nodes_in_order()))


class Isolation:
    """Undoes what each run of these bodies writes.

    Random generators move on all the same, or every row would get the same noise.
    """

    def __init__(self, model: Model, bodies: Iterable[Body]) -> None:
        self._model = model
        self._seeds: set[Cell | None] = set()
        self.has_state = False
        """Whether a run could leave something behind for the next."""
        for body in filter(changes_state, bodies):
            nodes = body.nodes_in_order()
            if _draws(nodes):
                nodes = list(inline(body, model._runtime.context).graph.nodes)
                self._seeds |= _seeds_of(nodes)
            writers = (op for op in with_nested(nodes) if _WRITER.search(op.type) and op.inputs)
            self.has_state |= any(known_cell(op.inputs[0]) not in self._seeds for op in writers)

    def run(self, inputs: Any, *, timeout: float | None = None, **names: Any) -> dict[str, Any]:
        """Like `Model.run`. Runs take turns, so that none sees what another has written."""
        if not self.has_state:
            return self._model.run(inputs, timeout=timeout, **names)
        runtime = self._model._runtime
        waiting = runtime.context if timeout is None else runtime.context_until(timeout)
        outer_turn = runtime.turns.take(waiting.check_deadline)
        try:
            return self._model.run(inputs, timeout=timeout, **names)
        finally:
            try:
                state.undo_writes(runtime.resources, self._model._initial_state, self._seeds)
            finally:
                runtime.turns.end(outer_turn)


def _draws(nodes: Iterable[Operation]) -> bool:
    return any(_SEEDED.match(op.type) for op in with_nested(nodes))


def _seeds_of(nodes: Sequence[Operation]) -> set[Cell | None]:
    """The integer variables from which random ops get their seeds."""
    reached = [op for op in nodes if _draws([op])]
    seen = set(reached)
    for op in reached:
        carriers = (x for x in op.inputs if x.dtype.is_integer or x.dtype is dtypes.resource)
        sources = {x.op for x in carriers} - seen
        reached += sources
        seen |= sources
    cells = (known_cell(output) for op in reached for output in op.outputs)
    return {cell for cell in cells if cell and cell.dtype.is_integer}
