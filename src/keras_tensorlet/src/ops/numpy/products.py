"""Matrix multiplication and the other contractions."""

from collections.abc import Callable
from typing import Any

import tensorlet as tl
from keras_tensorlet.src.ops.numpy.arranging import expand_dims, moveaxis, ravel, reshape
from keras_tensorlet.src.ops.numpy.elementwise import conjugate, multiply, subtract
from keras_tensorlet.src.ops.tensors import as_float, cast, promote, shape, widened
from tensorlet.core.errors import InvalidValueError


def _contract(function: Callable[..., Any], *operands: Any, keeps_int8: bool = True) -> Any:
    """Narrow integers are summed in a wider dtype, and wrap around afterwards."""
    widens = not keeps_int8 and all(getattr(x, "dtype", None) == tl.int8 for x in operands)
    operands = tuple(promote(*operands))
    dtype = operands[0].dtype
    if dtype.is_floating or dtype.is_complex:
        return function(*operands)
    wide = tl.int32 if dtype.size < 4 or dtype is tl.int32 else tl.int64
    result = function(*(cast(x, wide) for x in operands))
    return result if widens else cast(result, dtype)


def _matmul(x1: Any, x2: Any) -> Any:
    if x2.ndim == 1:
        return tl.squeeze(_matmul(x1, x2[:, None]), -1)
    if x1.ndim == 1:
        return tl.squeeze(_matmul(x1[None], x2), -2)
    return x1 @ x2


def matmul(x1: Any, x2: Any) -> Any:
    return _contract(_matmul, x1, x2, keeps_int8=False)


def einsum(subscripts: str, *operands: Any, **kwargs: Any) -> Any:
    return _contract(lambda *xs: tl.einsum(subscripts, *xs), *operands, keeps_int8=False)


def tensordot(x1: Any, x2: Any, axes: Any = 2) -> Any:
    return _contract(lambda a, b: tl.tensordot(a, b, axes), x1, x2)


def dot(x1: Any, x2: Any) -> Any:
    x1, x2 = promote(x1, x2)
    if not x1.ndim or not x2.ndim:
        return multiply(x1, x2)
    return tensordot(x1, x2, [[x1.ndim - 1], [max(x2.ndim - 2, 0)]])


def inner(x1: Any, x2: Any) -> Any:
    x1, x2 = promote(x1, x2)
    if not x1.ndim or not x2.ndim:
        return multiply(x1, x2)
    return tensordot(x1, x2, [[x1.ndim - 1], [x2.ndim - 1]])


def vdot(x1: Any, x2: Any) -> Any:
    return dot(conjugate(ravel(x1)), ravel(x2))


def outer(x1: Any, x2: Any) -> Any:
    return multiply(ravel(x1)[:, None], ravel(x2))


def kron(x1: Any, x2: Any) -> Any:
    x1, x2 = promote(x1, x2)
    rank = max(x1.ndim, x2.ndim)
    x1, x2 = (expand_dims(x, list(range(rank - x.ndim))) for x in (x1, x2))
    coarse = expand_dims(x1, list(range(1, 2 * rank, 2)))
    fine = expand_dims(x2, list(range(0, 2 * rank, 2)))
    return reshape(multiply(coarse, fine), [a * b for a, b in zip(shape(x1), shape(x2))])


def cross(
    x1: Any, x2: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    x1, x2 = promote(x1, x2)
    a, b = list(tl.unstack(x1, axis=axisa)), list(tl.unstack(x2, axis=axisb))
    if not {len(a), len(b)} <= {2, 3}:
        raise InvalidValueError(f"vectors have 2 or 3 components, not {len(a)} and {len(b)}")

    def minor(i: int, j: int) -> Any:
        return subtract(multiply(a[i], b[j]), multiply(a[j], b[i]))

    if len(a) == len(b) == 2:
        return minor(0, 1)
    a.append(tl.zeros_like(a[0]))
    b.append(tl.zeros_like(b[0]))
    return moveaxis(tl.stack([minor(1, 2), minor(2, 0), minor(0, 1)]), 0, axisc)


def slogdet(x: Any) -> tuple[Any, Any]:
    sign, log_magnitude = tl.linalg.slogdet(widened(as_float(x)))
    return sign, log_magnitude
