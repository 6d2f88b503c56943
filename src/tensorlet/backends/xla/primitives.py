"""The ops that XLA takes, and how the other modules register for them."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from tensorlet.core import dtypes
from tensorlet.core.shapes import is_static
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.constant_folding import STORE, stored_cell

DTYPES = frozenset(
    {dtypes.float16, dtypes.bfloat16, dtypes.float32, dtypes.float64, dtypes.bool}
    | {dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64}
    | {dtypes.uint8, dtypes.uint16, dtypes.uint32, dtypes.uint64}
)


class Primitive(NamedTuple):
    lower: Callable[..., Any]
    """`lower(trace, op, *inputs)` returns JAX's value for the result, or a list for several."""
    accepts: Callable[[Operation], bool]
    """Asked once all shapes are known to be static and not empty."""
    settings: tuple[int, ...]
    """The inputs, such as axes, whose values must be known. They come as NumPy arrays."""


PRIMITIVES: dict[str, Primitive] = {
    # The region gives the value as one more result, and stores it once the call has succeeded.
    STORE: Primitive(lambda *_: [], lambda op: stored_cell(op) is not None, settings=(0,)),
}

_Function = TypeVar("_Function", bound=Callable[..., Any])


def is_float(op: Operation) -> bool:
    return op.inputs[0].dtype.is_floating


def is_number(op: Operation) -> bool:
    return not op.inputs[0].dtype.is_bool


def any_dtype(op: Operation) -> bool:
    return True


def primitive(
    *op_types: str,
    accepts: Callable[[Operation], bool] = any_dtype,
    settings: tuple[int, ...] = (),
) -> Callable[[_Function], _Function]:
    def register(lower: _Function) -> _Function:
        PRIMITIVES.update(dict.fromkeys(op_types, Primitive(lower, accepts, settings)))
        return lower

    return register


def settings_of(op_type: str, input_count: int) -> set[int]:
    found = PRIMITIVES.get(op_type)
    return {index % input_count for index in found.settings} if found else set()


def data_inputs(op: Operation) -> list[Output]:
    """The inputs that are read at run time."""
    settings = settings_of(op.type, len(op.inputs))
    return [source for index, source in enumerate(op.inputs) if index not in settings]


def unsupported_reason(op: Operation, max_memory: int) -> str | None:
    """Why this node cannot run on a device; None if it can."""
    found = PRIMITIVES.get(op.type)
    if found is None:
        return "it has no lowering to XLA"
    if any(op.inputs[index].op.type not in ("Const", "_Handle") for index in found.settings):
        return "a size or an axis comes from data"
    for tensor in (*data_inputs(op), *op.outputs):
        spec = tensor.spec
        if spec.dtype not in DTYPES:
            return f"it has no lowering to XLA for {spec.dtype.name}"
        if not is_static(spec.shape):
            return "a shape depends on data"
        if not 0 < (spec.size or 0) * spec.dtype.size <= max_memory:
            return f"a tensor is empty or too large: {spec}"
    return None if found.accepts(op) else "it has no lowering to XLA for these dtypes and attrs"
