"""A variant is one executable of a signature. A library holds enough of them for its shapes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.errors import UnimplementedError
from tensorlet.core.resources import Cell
from tensorlet.core.spec import Spec
from tensorlet.executable.policy import OpenAxes
from tensorlet.executable.schema import Compiled, DynamicRegion, Executable, Host, Store
from tensorlet.executable.target import Target
from tensorlet.export.sized import SizedWeights, compile_sized_weights
from tensorlet.graph.body import Body
from tensorlet.planner.analysis import Analysis
from tensorlet.planner.planning import make_executable
from tensorlet.planner.standalone import StandaloneBackEnd
from tensorlet.runtime.runtime import Runtime
from tensorlet.runtime.weights import Linker

Shapes = Sequence[Sequence[int | None]]
Flags = Mapping[int, bool]
"""The values of the inputs that choose a branch."""

_MOST_NAMED_NODES = 12


class Variant(NamedTuple):
    executable: Executable
    linker: Linker
    shapes: Shapes
    """Those that it was planned for. None takes any length."""
    open_axes: OpenAxes
    flags: Flags
    sized: SizedWeights | None

    @property
    def written(self) -> set[Cell]:
        stores = (x.work for x in self.executable.main.steps if isinstance(x.work, Store))
        return {cell for store in stores for cell in store.cells}


class Planner:
    """Makes the variants of one body."""

    def __init__(self, runtime: Runtime, body: Body) -> None:
        self._runtime = runtime
        analysis = Analysis(body, runtime.context, "compiled", (), is_reused=True)
        self._body, self.policy = analysis.body, analysis.policy
        self.state: Collection[Cell] = ()
        """The variables that the library's other variants write."""

    def variant(
        self, target: Target, shapes: Shapes, flags: Flags, open_axes: OpenAxes = ()
    ) -> Variant:
        """UnimplementedError if it has host steps. With `open_axes`, StaysClosedError too."""
        runtime, linker = self._runtime, Linker(self._runtime.weights)
        specs = [Spec(dtype, tuple(shape)) for dtype, shape in zip(self.policy.dtypes, shapes)]
        for index, value in flags.items():
            specs[index] = Spec(dtypes.bool, (), np.array(value))
        back_end = StandaloneBackEnd(
            runtime.context,
            target,
            runtime.threads,
            precision=runtime.precision,
            is_irregular=self.policy.is_irregular,
            has_shapes=not any(None in shape for shape in shapes),
            is_open=bool(open_axes),
            state=self.state,
        )
        executable = make_executable(
            self._body,
            specs,
            back_end,
            runtime.context,
            runtime.threads,
            linker.evaluate,
            open_axes,
        )
        _refuse_host_steps(executable)
        linker.extend(executable.recipes)
        sized = compile_sized_weights(executable, linker)
        return Variant(executable, linker, shapes, open_axes, flags, sized)


def _refuse_host_steps(executable: Executable) -> None:
    lines = list(dict.fromkeys(_host_steps(executable)))
    if len(lines) > _MOST_NAMED_NODES:
        lines[_MOST_NAMED_NODES:] = [f"and {len(lines) - _MOST_NAMED_NODES} more"]
    if lines:
        steps = "".join(f"\n  {line}" for line in lines)
        raise UnimplementedError(
            f"a library cannot hold these host steps, which need Python:{steps}"
        )


def _host_steps(executable: Executable) -> Iterator[str]:
    for work, _, _ in executable.main.steps:
        if isinstance(work, Host):
            reason = executable.reasons.get(work.node.name, "the compiler has no kernel for it")
            yield f"{work.node.type} {work.node.name!r}: {reason}"
        elif isinstance(work, Store):
            for cell in work.cells:
                if cell.value is None or cell.dtype is dtypes.string:
                    fault = "has no value yet" if cell.value is None else "holds strings"
                    yield f"the variable {cell.name!r}: it {fault}"
        elif isinstance(work, Compiled) and isinstance(work.region, DynamicRegion):
            ops, node, _ = work.region.label
            for table, _ in work.region.tables:
                if not table.is_initialized:
                    yield f"{ops} from {node!r} on: loading the model does not fill their table"
    if executable.tail is not None:
        first = next(op for op in executable.tail.body.nodes_in_order() if op.inputs)
        yield f"{first.type} {first.name!r} and what follows: a shape or a branch depends on data"
