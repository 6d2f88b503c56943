"""The functions that nodes call."""

from collections.abc import Iterable, Iterator
from typing import Any

from tensorlet.graph.operation import Operation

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
    pending, seen = list(nodes), set()
    while pending:
        op = pending.pop()
        yield op
        for function in () if op.type in skipped else functions_of(op):
            if id(function) not in seen:
                seen.add(id(function))
                pending += function.body.graph.nodes
