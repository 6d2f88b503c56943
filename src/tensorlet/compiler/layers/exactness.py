"""Finds the convolutions that rely on exact sums, which Winograd's transforms do not give.

A direct sum of zeros, or of small whole numbers, is exact in any order. Binarised networks and
masks count on that. The transforms leave an error of about 1e-6 there, which a comparison turns
into a wrong answer.
"""

import numpy as np

from tensorlet.compiler.builder import Builder
from tensorlet.compiler.primitives import ELEMENTWISE
from tensorlet.core.spec import Array
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.staging import VIEWS

_STEP_FUNCTIONS = frozenset({"Sign", "Floor", "Ceil", "Round", "Rint"})
_KEEP_VALUES = VIEWS | {"MaxPool", "ConcatV2", "PadV2", "Max", "Min"}
_FARTHEST_NODES = 64
_SAMPLED_FILTERS = 16
_FEW_MAGNITUDES = 4
_GRID_BITS = 12
"""Sums of multiples of one unit, none above 2**12 of it, are exact for inputs of as many bits."""
_SPARSE_SHARE = 1 / 16
"""No more is filled of a filter that treats each of its 16 or more channels by itself."""


def needs_direct_sums(builder: Builder, filter: Output) -> bool:
    results = [use.op.outputs[0] for use in filter.consumers if use.op.type == "Conv2D"]
    return _reaches_step_function(results) or builder.weight_passes(is_coarse, filter)


def is_coarse(filter: Array) -> Array:
    """Whether it was designed or quantised, as opposed to left as training made it."""
    sample = np.abs(filter[..., :: max(filter.shape[3] // _SAMPLED_FILTERS, 1)])
    if not sample.any(axis=(2, 3)).all() or np.mean(sample != 0) <= _SPARSE_SHARE:
        return np.array(True)
    columns = np.sort(sample.reshape(-1, sample.shape[3]), axis=0)
    magnitudes = 1 + np.count_nonzero(np.diff(columns, axis=0), axis=0)
    units = np.ldexp(columns, _GRID_BITS - np.frexp(columns[-1])[1])
    return np.array(magnitudes.max() <= _FEW_MAGNITUDES or (units == np.rint(units)).all())


def _reaches_step_function(tensors: list[Output]) -> bool:
    """Before another sum hides the last bits."""
    seen: set[Operation] = set()
    for tensor in tensors:
        for op in (use.op for use in tensor.consumers if use.op not in seen):
            seen.add(op)
            if op.type not in ELEMENTWISE and op.type not in _KEEP_VALUES:
                continue
            if _is_step_function(op, tensor):
                return True
            if op.outputs[0].dtype.is_floating and len(tensors) < _FARTHEST_NODES:
                tensors.append(op.outputs[0])
    return False


def _is_step_function(op: Operation, x: Output) -> bool:
    result = op.outputs[0]
    if result.dtype.is_floating or op.type in ("IsNan", "IsInf", "IsFinite"):
        return op.type in _STEP_FUNCTIONS
    # An activation such as ELU compares x only to choose between x and a curve that meets it.
    users = [use.op for use in result.consumers]
    return not users or not all(
        user.type == "SelectV2" and any(_is_multiple(branch, x) for branch in user.inputs[1:])
        for user in users
    )


def _is_multiple(y: Output, x: Output) -> bool:
    return y is x or (y.op.type == "Mul" and any(factor is x for factor in y.op.inputs))
