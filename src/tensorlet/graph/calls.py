"""The functions that nodes call."""

from collections.abc import Iterable, Iterator
from typing import Any

from tensorlet.core.errors import ResourceExhaustedError
from tensorlet.graph.operation import Operation

MAX_CALL_DEPTH = 500

CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
IFS = frozenset({"If", "StatelessIf", "_If"})
CASES = frozenset({"Case", "StatelessCase"})
WHILES = frozenset({"While", "StatelessWhile", "_While"})


def functions_of(op: Operation) -> Iterator[Any]:
    """Every Function that this node may call."""
    if op.function is not None:
        yield op.callee
    for name in op.signature.function_attrs:
        value = op.attrs[name]
        for ref in value if isinstance(value, tuple) else (value,):
            if ref.function is not None:
                yield ref.function


def with_nested(nodes: Iterable[Operation], skipped: Iterable[str] = ()) -> Iterator[Operation]:
    """The nodes, and those of the functions that they reach other than through `skipped` ops."""
    pending, seen = [(op, 0) for op in nodes], set()
    while pending:
        op, depth = pending.pop()
        if depth > MAX_CALL_DEPTH:
            raise ResourceExhaustedError(f"functions are nested more than {MAX_CALL_DEPTH:,} deep")
        yield op
        for function in () if op.type in skipped else functions_of(op):
            if id(function) not in seen:
                seen.add(id(function))
                pending += [(inner, depth + 1) for inner in function.body.graph.nodes]
