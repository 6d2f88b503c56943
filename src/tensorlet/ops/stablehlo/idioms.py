"""Recognises the functions that JAX and XLA write out, and that have ops of their own here.

The compiler fuses those ops better, and their gradients do not overflow.
"""

from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import Error
from tensorlet.core.inference import infer
from tensorlet.core.spec import Spec
from tensorlet.graph.body import topological_order
from tensorlet.ops.stablehlo import scalars
from tensorlet.ops.stablehlo.scalars import number_in

_IN_ERFC = frozenset(
    {"Const", "Abs", "Neg", "AddV2", "Sub", "Mul", "RealDiv", "Exp", "Less", "SelectV2"}
)
_MOST_ERFC_NODES = 160
_MOST_ERFC_PIECES = 4
_ERFC_PROBES = np.linspace(-9, 9, 128, dtype=np.float32)


def _inputs(x: Any, op_type: str) -> list[Any]:
    return x.op.inputs if x.op.type == op_type else []


def _is_scalar(x: Any, number: float) -> bool:
    return x.spec.shape == () and number_in(x) == number


def maximum(x: Any, y: Any) -> Any:
    for value, bound in ((x, y), (y, x)):
        if value.dtype.is_floating and _is_scalar(bound, 0):
            return raw.Relu(value)
    return scalars.maximum(x, y)


def minimum(x: Any, y: Any) -> Any:
    for value, bound in ((x, y), (y, x)):
        if value.op.type == "Relu" and _is_scalar(bound, 6):
            return raw.Relu6(*value.op.inputs)
    return scalars.minimum(x, y)


def divide(x: Any, y: Any) -> Any:
    if x.dtype.is_floating:
        for find in (_softmax, _sigmoid, _times_reciprocal):
            if (found := find(x, y)) is not None:
                return found
    return scalars.divide(x, y)


def _reduced_axis(y: Any, op_type: str, x: Any) -> int | None:
    """The one axis of `x` along which `y` is this reduction of it."""
    match _inputs(y, op_type):
        case [source, axes] if source is x and y.op.attrs["keep_dims"]:
            return number_in(axes)
    return None


def _softmax(powers: Any, total: Any) -> Any:
    """exp(x - max(x)) / sum(exp(x - max(x)))"""
    axis = _reduced_axis(total, "Sum", powers)
    difference = [x for shifted in _inputs(powers, "Exp") for x in _inputs(shifted, "Sub")]
    if axis is None or not difference or powers.spec.rank is None:
        return None
    x, peak = difference
    if _reduced_axis(peak, "Max", x) != axis:
        return None
    order = list(range(powers.spec.rank))
    if axis == order[-1]:
        return raw.Softmax(x)
    order[axis], order[-1] = order[-1], axis
    return raw.Transpose(raw.Softmax(raw.Transpose(x, order)), order)


def _sigmoid(one: Any, total: Any) -> Any:
    """1 / (1 + exp(-x))"""
    terms = _inputs(total, "AddV2")
    for other, power in (terms, terms[::-1]) if terms and _is_scalar(one, 1) else ():
        if _is_scalar(other, 1) and power.op.type == "Exp":
            return next(map(raw.Sigmoid, _inputs(power.op.inputs[0], "Neg")), None)
    return None


def _times_reciprocal(x: Any, divisor: Any) -> Any:
    """XLA divides by a constant in this way too."""
    number = number_in(divisor)
    if number is None or x.dtype.size < 4 or x.spec.value is not None:
        return None
    return x * (1 / divisor.spec.value) if 1e-30 < abs(number) < 1e30 else None


def select(condition: Any, x: Any, y: Any) -> Any:
    match _inputs(condition, "Less"):
        case [size, one] if size.op.type == "Abs" and _is_scalar(one, 1):
            (argument,) = size.op.inputs
            result = raw.SelectV2(condition, x, y)
            return raw.Erfc(argument) if _is_erfc(result, argument) else result
    return raw.SelectV2(condition, x, y)


def _is_erfc(y: Any, x: Any) -> bool:
    """An export holds erfc as rational functions on a few ranges, whose coefficients have changed
    between versions. So they are told by their shape, and by their values."""
    if x.dtype is not dtypes.float32:
        return False
    seen: list[Any] = []

    def predecessors(op: Any) -> list[Any]:
        seen.append(op)
        is_open = op.type in _IN_ERFC and len(seen) < 4 * _MOST_ERFC_NODES
        return [source.op for source in op.inputs if source is not x] if is_open else []

    nodes = topological_order([y.op], predecessors)
    types = [op.type for op in nodes]
    if len(nodes) > _MOST_ERFC_NODES or not _IN_ERFC.issuperset(types) or "Exp" not in types:
        return False
    if types.count("SelectV2") > _MOST_ERFC_PIECES:
        return False
    if any(op.outputs[0].spec.shape != () for op in nodes if op.type == "Const"):
        return False
    specs = {x: Spec(x.dtype, _ERFC_PROBES.shape, _ERFC_PROBES)}
    try:
        for op in nodes:
            (result,), inputs = op.outputs, [specs[source] for source in op.inputs]
            (specs[result],) = infer(op.rules, op.signature, op.attrs, inputs, [result.dtype])
    except (Error, KeyError):
        return False
    found, expected = specs[y].value, raw.Erfc(_ERFC_PROBES).spec.value
    return found is not None and np.allclose(found, expected, rtol=2e-5, atol=0)
