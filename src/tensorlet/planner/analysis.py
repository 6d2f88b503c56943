"""Decides, from a body alone, which of its runs are compiled and how far they are specialised."""

from collections.abc import Sequence

from tensorlet.core import dtypes
from tensorlet.core.collector import bulk_work
from tensorlet.core.context import KernelContext
from tensorlet.core.shapes import is_static
from tensorlet.core.traits import BULK_ELEMENTS, LARGE_ELEMENTS, Trait
from tensorlet.executable.policy import Policy
from tensorlet.graph.body import Body
from tensorlet.graph.calls import IFS, WHILES, with_nested
from tensorlet.graph.guards import SWITCHES
from tensorlet.graph.operation import Operation
from tensorlet.passes.constant_folding import is_handle, known_cell
from tensorlet.passes.half import is_half
from tensorlet.passes.inline import inline
from tensorlet.passes.pipeline import run_pass
from tensorlet.planner.splitting import is_heavy

_LARGE_INPUT = 1 << 15
"""With this many elements, even a chain of elementwise ops may be worth compiling."""
_LARGE_REUSED_INPUT = 1 << 12
_MANY_NODES = 6
"""Each takes NumPy a few microseconds, however small it is."""
_MANY_RESULTS = 16
_MANY_REUSED_RESULTS = 8


class Analysis:
    def __init__(
        self,
        body: Body,
        context: KernelContext,
        engine: str,
        keyed_by_value: Sequence[int],
        *,
        is_reused: bool,
    ) -> None:
        """A body that `is_reused`, as a loaded model's is, has its light work compiled too."""
        with bulk_work():
            self.body = run_pass("inlining", lambda given: inline(given, context), body)
        nodes = self.body.graph.nodes
        has_fixed_shapes = all(is_static(x.spec.shape) for x in body.inputs)
        regular = Trait.TRACEABLE if has_fixed_shapes else Trait.NONE
        needs_open_lengths = not has_fixed_shapes and any(map(is_heavy, nodes))
        dynamic = Trait.IRREGULAR if needs_open_lengths else Trait.IRREGULAR | Trait.SPECTRAL
        is_irregular = engine != "reference" and any(
            op.has(dynamic) and not op.has(regular) for op in nodes
        )
        is_long = is_irregular and _is_long(nodes, is_reused=is_reused)
        # A graph of irregular ops keeps one plan for all lengths, unless it loops.
        self.is_reused = (
            is_reused and not _takes_strings(nodes) and (not is_irregular or _has_loop(nodes))
        )
        costly = Trait.COSTLY | Trait.TRACEABLE
        costly |= Trait.SAMPLING if has_fixed_shapes else Trait.NONE
        slow = [] if is_irregular else [op for op in nodes if op.has(costly) or _converts(op)]
        least = _compiles_from(nodes, engine, is_reused=self.is_reused)
        if slow and engine == "auto" and least != 0:
            least, self.is_reused = min(least or LARGE_ELEMENTS, LARGE_ELEMENTS), True
            results = (y.spec.size or 0 for op in slow for y in op.outputs)
            least = 0 if has_fixed_shapes and max(results, default=0) >= LARGE_ELEMENTS else least
        if engine == "auto" and least is None and any(op.has(Trait.BULK) for op in nodes):
            least, self.is_reused = BULK_ELEMENTS, not is_irregular
        has_branches = any(op.type in SWITCHES or op.type in IFS for op in nodes)
        cells = {cell for op in nodes for y in op.outputs[:1] if (cell := known_cell(y))}
        has_variables = cells or any(x.dtype is dtypes.resource for x in body.inputs)
        self.policy = Policy(
            dtypes=[x.dtype for x in body.inputs],
            declared_shapes=[x.spec.shape for x in body.inputs],
            compiles_from=least,
            is_irregular=is_irregular,
            is_long=is_long,
            keyed_by_item=[
                index
                for index, x in enumerate(body.inputs)
                if x.dtype is dtypes.resource or (x.dtype.is_bool and has_branches)
            ],
            keyed_by_value=keyed_by_value,
            cells=cells,
            can_repeat=not has_variables or can_repeat(nodes),
            devices={op.device for op in nodes},
        )


def _converts(op: Operation) -> bool:
    """Whether it computes with 16-bit floats, which NumPy converts one at a time."""
    has_halves = any(is_half(x.dtype) for x in (*op.inputs, *op.outputs))
    return has_halves and (op.type == "Cast" or op.has(Trait.ROUNDS_ONCE))


def _compiles_from(nodes: Sequence[Operation], engine: str, *, is_reused: bool) -> int | None:
    if engine != "auto":
        return 0 if engine == "compiled" else None
    if any(map(is_heavy, nodes)) or (is_reused and _is_slow_on_numpy(nodes)):
        return 0
    if sum(bool(op.inputs) for op in nodes) < (1 if is_reused else 3):
        return None
    return _LARGE_REUSED_INPUT if is_reused else _LARGE_INPUT


def _walks_in_python(op: Operation) -> bool:
    """A parser, a tokenizer or a forest: its reference kernel is slow even for one item."""
    return op.type.startswith("Parse") or (op.has(Trait.IRREGULAR) and op.has(Trait.COSTLY))


def _is_long(nodes: Sequence[Operation], *, is_reused: bool) -> bool:
    if is_reused and any(map(_walks_in_python, nodes)):
        return True
    results = sum(len(op.outputs) for op in nodes if op.inputs)
    return results >= (_MANY_REUSED_RESULTS if is_reused else _MANY_RESULTS)


def _takes_strings(nodes: Sequence[Operation]) -> bool:
    """Other than for the message of an assertion."""
    working = (op for op in with_nested(nodes) if op.type != "Assert")
    return any(x.dtype is dtypes.string for op in working for x in op.inputs)


def _has_loop(nodes: Sequence[Operation]) -> bool:
    return any(op.type in WHILES for op in with_nested(nodes))


def _is_slow_on_numpy(nodes: Sequence[Operation]) -> bool:
    """However small the tensors are."""
    working = [op for op in with_nested(nodes) if op.inputs]
    is_quantized = any(op.type.startswith("_Lite") for op in working)
    return len(working) >= _MANY_NODES or is_quantized or _has_loop(nodes)


def can_repeat(nodes: Sequence[Operation]) -> bool:
    """Of nodes that write no variable: whether none prints, writes a file or calls Python."""
    return not any(map(_leaves_the_graph, with_nested(nodes)))


def _leaves_the_graph(op: Operation) -> bool:
    if not op.signature.is_stateful or op.signature.function_attrs or op.function is not None:
        return False
    is_internal = any(map(is_handle, (*op.inputs, *op.outputs))) or "seed" in op.attrs
    return not is_internal and op.type not in ("Assert", "CheckNumerics")
