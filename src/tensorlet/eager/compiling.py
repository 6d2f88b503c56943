"""Runs an eager op as a program of one node, where its shapes make that quicker than NumPy.

The choice follows from the op and its shapes alone, so that a repeated call gives the same bits.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any

from tensorlet.core import dispatch, dtypes, registry
from tensorlet.core.context import KernelContext
from tensorlet.core.errors import Error
from tensorlet.core.kernel import Kernel
from tensorlet.core.spec import SMALL, Array, Spec
from tensorlet.core.traits import BULK_ELEMENTS, LARGE_ELEMENTS, LARGE_SAMPLED_RESULT, Trait
from tensorlet.graph.body import Body
from tensorlet.graph.graph import Graph
from tensorlet.runtime.plan import Plan
from tensorlet.runtime.program import Program
from tensorlet.runtime.runtime import Runtime

Action = Callable[[KernelContext, Sequence[Array]], Any]

_MOST_REMEMBERED_SHAPES = 32
_MANY_STRINGS = 256
_MANY_IRREGULAR_NUMBERS = 256
_LARGE_FOR_SLOW_DTYPES = 1 << 12


def body_of(kernel: Kernel, constants: Mapping[int, Array] = MappingProxyType({})) -> Body:
    """The node reads any `constants` in place of the inputs at those places."""
    graph = Graph()
    graph.checks_shapes = False
    inputs = [graph.insert_placeholder(Spec(dtype), "input") for dtype in kernel.input_dtypes]
    sources = [graph.convert(constants.get(i, x), x.dtype) for i, x in enumerate(inputs)]
    op = graph.insert(kernel.signature, kernel.attrs, kernel.signature.name, sources)
    return Body(graph, inputs, op.outputs, [op] if kernel.is_call else [])


class Compiler:
    def __init__(self, threads: int) -> None:
        self.for_shapes = Runtime(engine="compiled", threads=threads, device="CPU")
        self.for_ranks = Runtime(threads=threads, device="CPU")
        """It gives an irregular op one dynamic region for all lengths."""

    def adopt(self, kernel: Kernel) -> None:
        """Has the kernel's large calls compiled, if its op is one that repays that alone."""
        if kernel.signature.name in registry.user_ops or not _may_repay(kernel):
            return
        if not kernel.signature.is_stateful or hasattr(kernel.rules, "run_with"):
            compiled = _CompiledKernel(self, kernel)
            kernel.may_compile, kernel.run_eagerly = True, compiled.run
            kernel.is_worth_compiling = lambda _, inputs: compiled.is_large(inputs)


def _has(kernel: Kernel, trait: Trait) -> bool:
    return registry.has_trait(kernel.signature.name, trait)


def _may_repay(kernel: Kernel) -> bool:
    kinds = {*kernel.input_dtypes, *kernel.output_dtypes}
    if _is_dynamic(kernel) or _has(kernel, Trait.SPECTRAL):
        return all(x.kind != "handle" for x in kinds)
    if any(x.is_complex or x is dtypes.string or x is dtypes.variant for x in kinds):
        return False
    if _has(kernel, Trait.HEAVY):
        return dtypes.float64 not in kinds
    costly = Trait.COSTLY | Trait.TRACEABLE | Trait.SAMPLING | Trait.BULK
    return _converts_halves(kernel) or _has(kernel, costly)


def _converts_halves(kernel: Kernel) -> bool:
    """NumPy does that one at a time."""
    kinds = {*kernel.input_dtypes, *kernel.output_dtypes}
    converts = kernel.rules.widens or _has(kernel, Trait.ROUNDS_ONCE) or "DstT" in kernel.attrs
    return converts and not kinds.isdisjoint((dtypes.float16, dtypes.bfloat16))


def _is_dynamic(kernel: Kernel) -> bool:
    is_regular = _has(kernel, Trait.TRACEABLE | Trait.SPECTRAL) or _converts_halves(kernel)
    return _has(kernel, Trait.IRREGULAR) and not is_regular


def _only_region(plan: Plan) -> Action | None:
    """If the plan is one region, which may leave out the inputs that it is specialised on."""
    block = plan.executable.main
    if len(block.steps) != 1 or not plan.has_regions or plan.continuation is not None:
        return None
    (_, taken, given), (action,) = block.steps[0], plan.actions
    if given != block.results or max(taken, default=0) >= block.input_count:
        return None
    if taken == list(range(len(taken))) and len(taken) == block.input_count:
        return action
    return lambda context, inputs: action(context, [inputs[index] for index in taken])


class _CompiledKernel:
    def __init__(self, compiler: Compiler, kernel: Kernel) -> None:
        self._compiler, self._kernel = compiler, kernel
        self._actions: dict[Hashable, Action] = {}
        self._programs: dict[Hashable, Program] = {}
        later = list(enumerate(kernel.input_dtypes))[1:] if _is_dynamic(kernel) else []
        self._texts = [index for index, dtype in later if dtype is dtypes.string]
        """The inputs that may be a pattern or a separator, which a region must know."""

    def run(self, context: KernelContext, inputs: Sequence[Array]) -> list[Array]:
        kernel = self._kernel
        texts = self._scalar_texts(inputs) if self._texts else ()
        action = self._actions.get(kernel.key_of(inputs) + texts)
        if action is None:
            if kernel.result_bytes(inputs) > context.max_memory:
                return kernel(context, inputs)
            if len(self._actions) >= _MOST_REMEMBERED_SHAPES:
                self._actions.clear()
            key = kernel.key_of(inputs)
            action = self._choose(inputs) or (kernel if None in key else kernel.compute)
            self._actions[key + texts] = action
        return action(context, inputs)

    def _scalar_texts(self, inputs: Sequence[Array]) -> tuple[tuple[int, bytes], ...]:
        return tuple([(i, inputs[i].item()) for i in self._texts if not inputs[i].ndim])

    def _choose(self, inputs: Sequence[Array]) -> Action | None:
        if not self.is_large(inputs):
            return None
        if self._kernel.signature.is_stateful:
            return self._run_stateful
        action = self._compiled(inputs, ())
        if action is None and (texts := self._scalar_texts(inputs)):
            action = self._compiled(inputs, texts)
        return action and partial(self._or_numpy, action)

    def _compiled(self, inputs: Sequence[Array], texts: tuple[Any, ...]) -> Action | None:
        kernel = self._kernel
        small = {i: x for i, x in enumerate(inputs) if x.size <= SMALL and x.dtype.kind == "i"}
        try:
            settings = tuple(sorted(kernel.values_read([x.shape for x in inputs], small)))
            program = self._programs.get((settings, texts))
            if program is None:
                if len(self._programs) >= _MOST_REMEMBERED_SHAPES:
                    self._programs.clear()
                body = body_of(kernel, {index: inputs[index] for index, _ in texts})
                program = self._programs[settings, texts] = self._program(body, settings)
            plan = program.plan_for(inputs)
        except Error:
            return None
        if not plan.has_regions:
            return None
        return _only_region(plan) or (lambda _, arrays: program.run(arrays))

    def is_large(self, inputs: Sequence[Array]) -> bool:
        kernel = self._kernel
        if _is_dynamic(kernel):
            least = (
                _MANY_STRINGS if x.dtype.hasobject else _MANY_IRREGULAR_NUMBERS for x in inputs
            )
            return any(x.size >= size for x, size in zip(inputs, least))
        size = kernel.output_dtypes[0].dtype.itemsize if kernel.output_dtypes else 1
        results = kernel.result_bytes(inputs) // size
        if _has(kernel, Trait.SAMPLING):
            return max(results, inputs[0].size // 4) >= LARGE_SAMPLED_RESULT
        least_size = BULK_ELEMENTS if _has(kernel, Trait.BULK) else LARGE_ELEMENTS
        lacks_blas = _has(kernel, Trait.GEMM) and kernel.input_dtypes[0] is not dtypes.float32
        if lacks_blas or _converts_halves(kernel):
            least_size = _LARGE_FOR_SLOW_DTYPES
        return max(results, *[x.size for x in inputs]) >= least_size

    def _program(self, body: Body, settings: Sequence[int]) -> Program:
        if not _is_dynamic(self._kernel):
            return Program(self._compiler.for_shapes, body, settings)
        program = Program(self._compiler.for_ranks, body)
        program.policy = program.policy._replace(compiles_from=None, is_long=True)
        return program

    def _or_numpy(self, action: Action, context: KernelContext, inputs: Sequence[Array]) -> Any:
        """The kernel words any error."""
        try:
            return action(context, inputs)
        except Error:
            return self._kernel(context, inputs)

    def _run_stateful(self, context: KernelContext, inputs: Sequence[Array]) -> list[Array]:
        rules = self._kernel.rules
        return rules.run_with(self._run_pure, context, *inputs) or []

    def _run_pure(
        self, function: Callable[..., Any], arrays: Sequence[Array], settings: Sequence[int] = ()
    ) -> list[Array]:
        """What a stateful op computes from its state: a function that is written with ops."""
        key = tuple([(x.dtype, x.ndim) for x in arrays])
        if key not in self._programs:
            graph = Graph()
            specs = [Spec(dtypes.of_numpy(x.dtype), (None,) * x.ndim) for x in arrays]
            inputs = [graph.insert_placeholder(spec, "input") for spec in specs]
            with dispatch.isolated(graph):
                body = Body(graph, inputs, list(function(*inputs)))
            self._programs[key] = self._program(body, settings)
        return self._programs[key].run(arrays)
