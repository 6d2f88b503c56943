"""The ops that the compiler takes, and how the layers register for them."""

import importlib
from collections.abc import Callable, Container
from functools import cache
from typing import Any, NamedTuple, TypeVar

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.shapes import is_static
from tensorlet.core.spec import Array
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.lower import STORED_DTYPES

COMPUTED_DTYPES = STORED_DTYPES | {dtypes.float64, dtypes.uint16, dtypes.uint32, dtypes.uint64}
_MOVED_DTYPES = COMPUTED_DTYPES | {
    *(dtypes.float16, dtypes.bfloat16),
    *(dtypes.qint8, dtypes.quint8, dtypes.qint16, dtypes.quint16, dtypes.qint32),
}
"""The further ones are only moved and converted."""
MAX_ELEMENTS = 2**31 - 1
"""Tables of offsets are int32."""
MAX_STRIDED_ELEMENTS = 2**38
"""For kernels without such tables. The scores of attention get this large, but never lie whole."""
_WINDOW_ATTRS = ("strides", "dilations", "ksize", "explicit_paddings")
MAX_RANK = 8
"""Not counting axes of length 1."""


class Primitive(NamedTuple):
    lower: Callable[..., Any]
    accepts: Callable[[Operation], bool]
    """Asked once all shapes are known to be static and not empty."""
    constant_inputs: tuple[int, ...]
    """The inputs, such as axes, whose values must be known."""
    weight_inputs: tuple[int, ...]
    """The inputs that must be precomputed, since they are packed."""
    max_elements: int
    dtypes: Container[DType]


ELEMENTWISE: dict[str, Primitive] = {}
"""`lower(op, *expressions)` returns an Expression."""
ANCHORS: dict[str, Primitive] = {}
"""`lower(builder, op, result)` adds the steps that compute the op and finish `result`."""
OTHERS: dict[str, Primitive] = {}
"""`lower(builder, op)` returns the View of the result, adding steps if it has to."""
DEFERRED: dict[str, tuple[str, ...]] = {}
"""The tables above hold these modules' ops only once `find` has been asked for one."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


def is_float(op: Operation) -> bool:
    return op.inputs[0].dtype is dtypes.float32


def is_floating(op: Operation) -> bool:
    return op.inputs[0].dtype.is_floating


def any_dtype(op: Operation) -> bool:
    return True


def primitive(
    table: dict[str, Primitive],
    *op_types: str,
    accepts: Callable[[Operation], bool] = is_float,
    constant_inputs: tuple[int, ...] = (),
    weight_inputs: tuple[int, ...] = (),
    is_strided: bool = False,
    only_moves: bool = False,
) -> Callable[[_Function], _Function]:
    def register(lower: _Function) -> _Function:
        most = MAX_STRIDED_ELEMENTS if is_strided or table is ELEMENTWISE else MAX_ELEMENTS
        taken = _MOVED_DTYPES if only_moves else COMPUTED_DTYPES
        found = Primitive(lower, accepts, constant_inputs, weight_inputs, most, taken)
        table.update(dict.fromkeys(op_types, found))
        return lower

    return register


def defer(module: str, *prefixes: str) -> None:
    """Has a module of layers imported once an op whose type begins like this is looked for."""
    DEFERRED[module] = prefixes


@cache
def _import_layers_of(op_type: str) -> None:
    for module, prefixes in DEFERRED.items():
        if op_type.startswith(prefixes):
            importlib.import_module(module)


def find(op_type: str) -> Primitive | None:
    _import_layers_of(op_type)
    return ELEMENTWISE.get(op_type) or ANCHORS.get(op_type) or OTHERS.get(op_type)


def value_of(constant: Output) -> Array:
    return constant.op.attrs["value"]


def data_inputs(op: Operation) -> list[Output]:
    """The inputs that are read at run time."""
    found = find(op.type)
    assert found is not None
    known = {index % len(op.inputs) for index in found.constant_inputs}
    return [source for index, source in enumerate(op.inputs) if index not in known]


def unsupported_reason(op: Operation, precomputed: Container[Operation]) -> str | None:
    """Why this node cannot be compiled; None if it can."""
    found = find(op.type)
    if found is None:
        return "the compiler has no kernel for this op"
    if any(op.inputs[index].op.type != "Const" for index in found.constant_inputs):
        return "a size, axis or scale comes from data"
    if any(op.inputs[index].op not in precomputed for index in found.weight_inputs):
        return "its weights come from data"
    for tensor in (*data_inputs(op), *op.outputs):
        spec = tensor.spec
        if spec.dtype not in found.dtypes:
            return f"the compiler has no kernels for {spec.dtype.name}"
        if not is_static(spec.shape):
            return "a shape depends on data"
        rank = sum(length > 1 for length in spec.shape)
        if not 0 < (spec.size or 0) <= found.max_elements or rank > MAX_RANK:
            return f"a tensor is empty or too large: {spec}"
    if any(n > MAX_ELEMENTS for name in _WINDOW_ATTRS for n in op.attrs.get(name, ())):
        return "a stride, dilation, window or padding is too large"
    return None if found.accepts(op) else "the compiler has no kernel for these dtypes and attrs"
