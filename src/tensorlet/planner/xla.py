"""XLA as a back end. This is imported only when a device is asked for."""

from collections.abc import Callable, Container, Mapping, Sequence

from tensorlet.backends.xla import primitives
from tensorlet.backends.xla.device import XlaDevice
from tensorlet.backends.xla.region import Region
from tensorlet.core import dtypes
from tensorlet.core.context import KernelContext
from tensorlet.core.resources import Cell
from tensorlet.core.spec import Spec
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.constant_folding import STORE, Specialized
from tensorlet.passes.lower import STORED_DTYPES, lower
from tensorlet.passes.precomputed import Weight
from tensorlet.passes.staging import VIEWS, Stage, into_stages
from tensorlet.passes.walk import Capabilities

_DTYPES = STORED_DTYPES | {
    *(dtypes.float16, dtypes.bfloat16, dtypes.float64),
    *(dtypes.uint16, dtypes.uint32, dtypes.uint64),
}


class XlaBackEnd:
    target = None

    def __init__(
        self,
        context: KernelContext,
        device: XlaDevice,
        is_resident: Callable[[Cell], bool],
        is_placed_on_cpu: Callable[[Operation], bool],
    ) -> None:
        self._context, self._device = context, device
        self._is_resident, self._is_placed_on_cpu = is_resident, is_placed_on_cpu

    def lower(self, body: Body, specs: Sequence[Spec]) -> Specialized:
        capabilities = Capabilities(_DTYPES, lambda op, _: self._unsupported_reason(op) is None)
        body, variables = lower(body, specs, self._context, capabilities)
        # Values are precomputed on the host. A variable on the device is read anew, as if written.
        only_read = variables.shapes.keys() - variables.written
        variables.written.update(filter(self._is_resident, only_read))
        return Specialized(body, variables)

    def partition(
        self, body: Body, nodes: Sequence[Operation], precomputed: Container[Operation]
    ) -> tuple[list[Stage], dict[Operation, str]]:
        inputs = set(body.inputs)

        def is_work(op: Operation) -> bool:
            if op.type not in VIEWS and op.type != STORE:
                return True
            # An input or a variable may be on the device already; what the host computed is not.
            source = op.inputs[op.type == STORE]
            return source in inputs or source.op.type == "_CellValue"

        def is_worth_moving(stage: Sequence[Operation]) -> bool:
            return any(map(is_work, stage))

        return into_stages(body, nodes, self._unsupported_reason, is_worth_moving)

    def region(
        self,
        nodes: Sequence[Operation],
        inputs: Sequence[Output],
        outputs: Sequence[Output],
        precomputed: Container[Operation],
        old_values: Mapping[Output, Output],
    ) -> tuple[Region, Sequence[Weight]]:
        region = Region(nodes, inputs, outputs, precomputed, self._device)
        return region, region.needs

    def _unsupported_reason(self, op: Operation) -> str | None:
        if self._is_placed_on_cpu(op):
            return "it is placed on the CPU"
        return primitives.unsupported_reason(op, self._context.max_memory)
