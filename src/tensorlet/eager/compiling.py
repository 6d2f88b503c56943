"""Runs an eager op as a program of one node, where its shapes make that quicker than NumPy."""

import weakref
from collections.abc import Hashable, Sequence

from tensorlet.core.errors import Error
from tensorlet.core.kernel import Kernel
from tensorlet.core.spec import SMALL, Array, Spec
from tensorlet.graph.body import Body
from tensorlet.graph.graph import Graph
from tensorlet.runtime.program import Program
from tensorlet.runtime.runtime import Runtime


def body_of(kernel: Kernel) -> Body:
    graph = Graph()
    graph.checks_shapes = False
    inputs = [graph.insert_placeholder(Spec(dtype), "input") for dtype in kernel.input_dtypes]
    op = graph.insert(kernel.signature, kernel.attrs, kernel.signature.name, inputs)
    return Body(graph, inputs, op.outputs, [op] if kernel.is_call else [])


class CompilingRunner:
    def __init__(self, threads: int) -> None:
        self._runtime = Runtime(engine="compiled", threads=threads, device="CPU")
        self._programs: weakref.WeakKeyDictionary[Kernel, dict[Hashable, Program]] = (
            weakref.WeakKeyDictionary()
        )

    def apply(self, kernel: Kernel, inputs: Sequence[Array]) -> list[Array] | None:
        """None if NumPy is to run it, which also words any error."""
        programs = self._programs.setdefault(kernel, {})
        small = tuple([i for i, x in enumerate(inputs) if x.size <= SMALL and x.dtype.kind == "i"])
        if small not in programs:
            known = {index: inputs[index] for index in small}
            settings = kernel.values_read([x.shape for x in inputs], known)
            programs[small] = Program(self._runtime, body_of(kernel), sorted(settings))
        try:
            program = programs[small]
            return program.run(inputs) if program.plan_for(inputs).has_regions else None
        except Error:
            return None
