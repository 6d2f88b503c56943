"""Tells the graphs that gain from dynamic regions, and the runs that are worth compiling them."""

from collections.abc import Sequence

from tensorlet.core.shapes import Dims, Shape
from tensorlet.core.spec import Array
from tensorlet.graph.operation import Operation

_STARTS = (
    *("String", "AsString", "ReduceJoin", "Substr", "Regex", "StaticRegex", "Unicode"),
    *("ParseExample", "ParseSingleExample", "ParseSequenceExampleV2", "DecodeCSV"),
    *("UnsortedSegmentJoin", "LookupTableFind", "Ragged", "Bucketize"),
    *("SparseSegment", "SparseToDense", "SparseFill", "SparseReshape", "SparseCross"),
    *("RFFT", "AudioSpectrogram", "NonMaxSuppression", "CombinedNonMaxSuppression"),
)
_MANY_RESULTS = 16
_MANY_REUSED_RESULTS = 8
_MANY_NUMBERS = 512
_MANY_STRINGS = 16
_MANY_BYTES = 512


def is_irregular(op: Operation) -> bool:
    return op.type.startswith(_STARTS)


def is_long(nodes: Sequence[Operation], *, is_reused: bool) -> bool:
    """Whether Python takes long over these nodes, however small their tensors are."""
    if is_reused and any(op.type.startswith("Parse") for op in nodes):
        return True
    results = sum(len(op.outputs) for op in nodes if op.inputs)
    return results >= (_MANY_REUSED_RESULTS if is_reused else _MANY_RESULTS)


def declared_part(declared: Shape, array: Array) -> Dims:
    """The array's shape, without the lengths that the graph leaves open."""
    if declared is None or len(declared) != array.ndim:
        return (None,) * array.ndim
    return tuple([None if dim is None else own for dim, own in zip(declared, array.shape)])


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
