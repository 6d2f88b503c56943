"""Plans executables that are to run with no NumPy behind them, for any target."""

from collections.abc import Collection, Container, Mapping, Sequence
from itertools import groupby
from typing import Any

from tensorlet.backends.cpu import primitives
from tensorlet.backends.cpu.dynamic.region import compile_region
from tensorlet.backends.cpu.dynamic.translation import can_translate
from tensorlet.backends.cpu.region import WHOLE_BATCH
from tensorlet.core.context import KernelContext
from tensorlet.core.errors import Error
from tensorlet.core.inference import infer
from tensorlet.core.resources import Cell
from tensorlet.core.spec import Spec
from tensorlet.executable.policy import ANY_NODE
from tensorlet.executable.target import Target
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.constant_folding import Specialized
from tensorlet.passes.precomputed import PrecomputedValues, Weight
from tensorlet.passes.rewriter import guards_of
from tensorlet.passes.staging import Stage
from tensorlet.planner.backends import BackEnd, CpuBackEnd, DynamicBackEnd, Partition

_STATIC, _DYNAMIC, _HOST = range(3)


class StandaloneBackEnd:
    """The CPU's back end, which also compiles the nodes that are too light to be worth it.

    It reads the variables in `state` anew in each run, since other executables write them.
    Without `has_shapes` it makes only dynamic regions.
    """

    def __init__(
        self,
        context: KernelContext,
        target: Target,
        threads: int,
        *,
        precision: str,
        is_irregular: bool,
        has_shapes: bool,
        is_open: bool,
        state: Collection[Cell],
    ) -> None:
        self.target = target
        self._has_shapes, self._state = has_shapes, state
        static = CpuBackEnd(
            context,
            target,
            threads,
            compiles_all=True,
            is_reused=True,
            precision=precision,
            choices={(ANY_NODE, WHOLE_BATCH): 1} if is_open else {},
        )
        self._usual: BackEnd = (
            DynamicBackEnd(context, static, has_shapes=has_shapes) if is_irregular else static
        )
        self._dynamic: set[Operation] = set()

    def lower(self, body: Body, specs: Sequence[Spec]) -> Specialized:
        lowered = self._usual.lower(body, specs)
        lowered.variables.written.update(lowered.variables.shapes.keys() & self._state)
        return lowered

    def partition(
        self, body: Body, nodes: Sequence[Operation], precomputed: Container[Operation]
    ) -> Partition:
        usual, reasons = self._usual.partition(body, nodes, precomputed)
        guards = guards_of(body)

        def engine_of(op: Operation) -> int:
            if guards.touches(op):
                return _HOST
            if self._has_shapes and primitives.unsupported_reason(op, precomputed) is None:
                return _STATIC
            return _DYNAMIC if can_translate(op) else _HOST

        stages = []
        for stage in usual:
            if stage.is_compiled:
                stages.append(stage)
                continue
            for engine, group in groupby(stage.nodes, engine_of):
                stages.append(Stage(engine != _HOST, list(group)))
                self._dynamic.update(stages[-1].nodes if engine == _DYNAMIC else ())
                for op in stages[-1].nodes if engine == _HOST else ():
                    _check_shapes(op)
        return stages, reasons

    def region(
        self,
        nodes: Sequence[Operation],
        inputs: Sequence[Output],
        outputs: Sequence[Output],
        precomputed: PrecomputedValues,
        old_values: Mapping[Output, Output],
    ) -> tuple[Any, Sequence[Weight]]:
        if nodes[0] in self._dynamic:
            return compile_region(nodes, inputs, outputs, precomputed, self.target)
        return self._usual.region(nodes, inputs, outputs, precomputed, old_values)


def _check_shapes(op: Operation) -> None:
    """A node whose shape rule fails is left to the host, to raise the error that this does."""
    specs = [x.spec for x in op.inputs]
    try:
        infer(op.rules, op.signature, op.attrs, specs, [y.dtype for y in op.outputs])
    except Error as error:
        raise op.blame(error, specs) from None
