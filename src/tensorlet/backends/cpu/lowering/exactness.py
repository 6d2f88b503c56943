"""Finds the convolutions that rely on exact sums, which Winograd's transforms do not give.

A direct sum of zeros, or of small whole numbers, is exact in any order. Binarised networks and
masks count on that. The transforms leave an error of about 1e-6 there, which a comparison turns
into a wrong answer.
"""

from collections.abc import Callable
from typing import Any

from tensorlet.backends.cpu.builder import Builder, Result
from tensorlet.backends.cpu.kernels.winograd import FlagIfTrained
from tensorlet.backends.cpu.primitives import ELEMENTWISE
from tensorlet.executable.packing import is_coarse
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.staging import VIEWS
from tensorlet.passes.static import shape_of

_STEP_FUNCTIONS = frozenset({"Sign", "Floor", "Ceil", "Round", "Rint"})
_KEEP_VALUES = VIEWS | {"MaxPool", "ConcatV2", "PadV2", "Max", "Min"}
_FARTHEST_NODES = 64


def needs_direct_sums(builder: Builder, filter: Output) -> bool:
    """For a filter that is not precomputed, `by_coarseness` has the last word."""
    results = [use.op.outputs[0] for use in filter.consumers if use.op.type == "Conv2D"]
    if reaches_step_function(results):
        return True
    return builder.is_weight(filter) and builder.weight_passes(is_coarse, filter)


def by_coarseness(
    builder: Builder,
    filter: Output,
    result: Result,
    if_trained: Callable[[], object],
    otherwise: Callable[[], object],
) -> None:
    """Adds both ways, and a step that chooses by the filter's values in each run."""
    down, across, depth, filters = shape_of(filter)
    arguments: dict[str, Any] = {"taps": down * across, "depth": depth, "filters": filters}
    arguments["filter"] = builder.dense(builder.view(filter))
    result.branch(FlagIfTrained(), arguments, if_trained, otherwise)


def reaches_step_function(tensors: list[Output]) -> bool:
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
    if not users or any(user.type != "SelectV2" for user in users):
        return True
    # A ReLU's gradient keeps or clears another tensor by whether x is zero, and zeros stay zeros.
    is_gradient = x.op.type == "Relu" and op.type == "Greater"
    return not all(
        any(_is_multiple(branch, x) for branch in user.inputs[1:])
        or (is_gradient and _is_multiple(user.inputs[2], user.inputs[1]))
        for user in users
    )


def _is_multiple(y: Output, x: Output) -> bool:
    return y is x or (y.op.type == "Mul" and any(factor is x for factor in y.op.inputs))
