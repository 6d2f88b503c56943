"""Fits numbers and strings to an input's dtype and shape."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.conversion import to_array
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidTypeError, InvalidValueError, counted
from tensorlet.core.spec import Array
from tensorlet.inputs.ports import Port, Quantization


@dataclass
class Value:
    """What is fed to one input, and how it came about."""

    array: Any
    steps: list[str] = field(default_factory=list)
    is_series: bool = False
    """Whether the first axis counts runs, as the model takes only one row at a time."""
    is_stream: bool = False
    """Whether the runs are windows of one example, so that state lasts from each to the next."""
    is_batch: bool = False
    """Whether the first axis counts rows, which a series in another input may take one by one."""
    image: Any = None
    """The upright image that it was made from, if any."""


@dataclass(frozen=True)
class Preparation:
    """The options that say how files become values."""

    mean: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    bgr: bool = False
    rate: int | None = None
    by_lines: bool = False
    encoding: str | None = None
    decimal: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InvalidValueError(f"--decimal takes a point or a comma, not {self.decimal!r}")
        if 0 in self.scale:
            raise InvalidValueError("--scale divides the pixels, so it cannot be 0")


def channel_numbers(option: str, spelled: str | None) -> tuple[float, ...]:
    try:
        numbers = () if spelled is None else tuple(map(float, spelled.split(",")))
    except ValueError:
        numbers = (math.nan,)
    if not all(map(math.isfinite, numbers)):
        raise InvalidValueError(f"{option} takes a number, or one per channel, not {spelled!r}")
    return numbers


def fitted(array: Array, port: Port, *, may_reshape: bool = False) -> Value:
    """With `may_reshape`, a flat list may be folded, as its writer had no way to give a shape."""
    value = converted(Value(array), port.key, port.dtype, port.quantization)
    shape = _shape_with_unit_axes(array.shape, port.shape)
    if shape is None and may_reshape and array.ndim <= 1:
        shape = folded_shape(array.size, port.shape)
    # Any other shape is for the model to refuse, since a .tflite file takes more than it declares.
    if shape is not None and shape != array.shape:
        value.array = value.array.reshape(shape)
        value.steps.append("reshaped")
    return value


def fitted_rows(rows: Array, port: Port) -> Value:
    """A matrix with one example in each row, as a batch or else as a series of runs."""
    value = converted(Value(rows), port.key, port.dtype, port.quantization)
    count, width = rows.shape
    is_open = (port.shape or ())[:1] == (None,)
    is_batch = is_open or (port.shape or ())[:1] == (count,)
    if port.shape is None:
        value.array = value.array[:, 0] if width == 1 else value.array
    elif is_batch and (row := folded_shape(width, port.shape[1:])) is not None:
        value.array = value.array.reshape(count, *row)
        value.is_batch = True
    elif (count == 1 or not is_open) and (single := folded_shape(width, port.shape)) is not None:
        value.array = value.array.reshape(count, *single)
        value = as_series(value, "run row by row")
    elif (whole := _shape_with_unit_axes(rows.squeeze().shape, port.shape)) is not None:
        value.array = value.array.reshape(whole)
    else:
        found = f"{counted(count, 'row')} of {counted(width, 'value')}"
        hint = ". If the commas are decimal marks, add --decimal ," if width == 2 else ""
        raise InvalidValueError(f"{port.key!r} takes {port.type}, not {found}{hint}")
    return value


def as_series(value: Value, step: str) -> Value:
    """A value whose first axis counts runs; if there is only one, just that run's."""
    if len(value.array) == 1:
        return replace(value, array=value.array[0, ...])
    return replace(value, steps=[*value.steps, step], is_series=True)


def folded_shape(size: int, wanted: shapes.Shape) -> tuple[int, ...] | None:
    """The shape of `size` elements that fits. The last open axis takes up what is left."""
    if wanted is None:
        return None
    dims = [1 if dim is None else dim for dim in wanted]
    open_axes = [axis for axis, dim in enumerate(wanted) if dim is None]
    known = math.prod(dims)
    if open_axes and known:
        dims[open_axes[-1]] = size // known
    return tuple(dims) if math.prod(dims) == size else None


def _shape_with_unit_axes(found: tuple[int, ...], wanted: shapes.Shape) -> tuple[int, ...] | None:
    """`found` with batch axes in front or a channel axis behind, if that makes it fit."""
    if wanted is None:
        return found
    extra = len(wanted) - len(found)
    for behind in range(extra + 1):
        shape = (1,) * (extra - behind) + found + (1,) * behind
        if shapes.are_compatible(wanted, shape):
            return shape
    return None


def converted(
    value: Value, name: str, dtype: DType, quantization: Quantization | None = None
) -> Value:
    """The value in this dtype. Fractions are quantised or refused, never cut off."""
    array = value.array
    is_text = array.dtype.kind in "OSUT"
    if array.size and is_text != (dtype is dtypes.string):
        found = f"text such as {array.ravel()[:1].tolist()[0]!r:.40}" if is_text else "numbers"
        raise InvalidTypeError(f"{name!r} takes {dtype.name} values, not {found}")
    if array.dtype.kind == "f" and quantization is not None:
        steps = [*value.steps, f"quantised with {quantization}"]
        return replace(value, array=quantization.to_stored(array, dtype), steps=steps)
    if array.dtype.kind in "fiu" and (dtype.is_integer or dtype.is_bool):
        with np.errstate(invalid="ignore"):
            whole = array.astype(dtype.dtype)
        if not np.array_equal(whole, array):
            misfit = array[whole != array].flat[0]
            raise InvalidValueError(f"{name!r} takes {dtype.name}, which cannot hold {misfit}")
        array = whole
    return replace(value, array=to_array(array, dtype))
