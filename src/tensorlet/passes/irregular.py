"""Tells the graphs that work on text, records, tables, or sparse or ragged tensors."""

from collections.abc import Sequence

from tensorlet.core.spec import Array
from tensorlet.graph.operation import Operation

_STARTS = (
    *("String", "AsString", "ReduceJoin", "RegexReplace", "StaticRegexReplace"),
    *("ParseExample", "ParseSingleExample", "LookupTableFind", "Ragged", "Bucketize"),
    *("SparseSegment", "SparseToDense", "SparseFill", "SparseReshape", "SparseCross"),
)
_MANY_RESULTS = 16
_MANY_NUMBERS = 512
_MANY_STRINGS = 16
_MANY_BYTES = 512


def is_irregular(op: Operation) -> bool:
    return op.type.startswith(_STARTS)


def is_long(nodes: Sequence[Operation]) -> bool:
    """Whether Python takes long over these nodes, however small their tensors are."""
    return sum(len(op.outputs) for op in nodes if op.inputs) >= _MANY_RESULTS


def is_bulky(inputs: Sequence[Array]) -> bool:
    """Whether Python takes long over these inputs, however few the nodes are."""
    for array in inputs:
        if not array.dtype.hasobject:
            if array.size >= _MANY_NUMBERS:
                return True
        elif array.size >= _MANY_STRINGS or (
            sum([len(item) for item in array.flat if type(item) is bytes]) >= _MANY_BYTES
        ):
            return True
    return False
