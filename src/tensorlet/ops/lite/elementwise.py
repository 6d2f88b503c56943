"""The elementwise ops of quantised .tflite models.

A `multiplier` and a `shift` stand for the real number multiplier * 2**(shift - 31), and a product
with it is rounded twice (see `rescale.py`).
"""

from collections.abc import Callable

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.properties import cached_property
from tensorlet.core.registry import Op, private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.formats.tflite.values import unpack_bits
from tensorlet.ops.lite.fixed_point import bit_length, reciprocal
from tensorlet.ops.lite.rescale import (
    RESCALED_ATTRS,
    RescaledResult,
    TwiceRounded,
    centred,
    high_product,
    multiply_twice_rounded,
)
from tensorlet.ops.rounding import round_away

_BINARY_ATTRS = ("T: type", "x_zero_point: int", "y_zero_point: int", *RESCALED_ATTRS)


class _Binary(RescaledResult):
    x_zero_point: int
    y_zero_point: int

    def infer(self, x: Spec, y: Spec) -> Shape:
        return shapes.broadcast(x.shape, y.shape)

    def centre(self, x: Array, y: Array) -> tuple[Array, Array]:
        return centred(x, self.x_zero_point), centred(y, self.y_zero_point)


class _Tabulated(_Binary):
    """For 8 bits it works out the result of every pair once, and looks them up."""

    T: DType
    compute: Callable[[Array, Array], Array]

    @cached_property
    def _table(self) -> Array:
        # In this order a negative value, as an index, counts from the end.
        values = np.arange(256, dtype=np.uint8).view(self.T.dtype)
        return self.compute(values[:, None], values).astype(self.out_type.dtype)

    def run(self, x: Array, y: Array) -> Array:
        return self._table[x, y] if self.T.size == 1 else self.compute(x, y)


@private_op(
    "_LiteAdd",
    inputs=["x: T", "y: T"],
    outputs=["z: out_type"],
    attrs=[
        *_BINARY_ATTRS,
        "combine: {'add', 'subtract', 'squared_difference'}",
        "left_shift: int",
        "x_multiplier: int",
        "x_shift: int",
        "y_multiplier: int",
        "y_shift: int",
    ],
)
class Add(_Tabulated):
    """Each input is centred, shifted left and rescaled; then their combination is rescaled."""

    combine: str
    left_shift: int
    x_multiplier: int
    x_shift: int
    y_multiplier: int
    y_shift: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self._rescale_x = TwiceRounded(self.x_multiplier, self.x_shift)
        self._rescale_y = TwiceRounded(self.y_multiplier, self.y_shift)

    def compute(self, x: Array, y: Array) -> Array:
        x, y = self.centre(x, y)
        x, y = self._rescale_x(x << self.left_shift), self._rescale_y(y << self.left_shift)
        z = x + y if self.combine == "add" else x - y
        return self.rescale_to_output(z * z if self.combine == "squared_difference" else z)


@private_op("_LiteMul", inputs=["x: T", "y: T"], outputs=["z: out_type"], attrs=_BINARY_ATTRS)
class Mul(_Tabulated):
    def compute(self, x: Array, y: Array) -> Array:
        return self.rescale_to_output(np.multiply(*self.centre(x, y)))


@private_op("_LiteDiv", inputs=["x: T", "y: T"], outputs=["z: out_type"], attrs=_BINARY_ATTRS)
class Div(_Binary):
    """Multiplies by a fixed-point reciprocal."""

    def run(self, x: Array, y: Array) -> Array:
        x, y = self.centre(x, y)
        if not y.all():
            raise InvalidArgumentError("division by zero")
        x = x * np.sign(y)
        inverse, inverse_shift = reciprocal(np.abs(y))
        room = 31 - bit_length(np.where(x < 0, ~x, x))
        quotient = high_product(x << room, inverse)
        shift = self.shift - inverse_shift - room
        return self.to_output(multiply_twice_rounded(quotient, self.multiplier, shift))


@private_op(
    "_LiteRequantize",
    inputs=["input: T"],
    outputs=["output: out_type"],
    attrs=["T: type", "input_zero_point: int", *RESCALED_ATTRS],
)
class Requantize(RescaledResult):
    input_zero_point: int

    def infer(self, x: Spec) -> Shape:
        return x.shape

    def run(self, x: Array) -> Array:
        return self.rescale_to_output(centred(x, self.input_zero_point))


@private_op(
    "_LiteLookup",
    inputs=["input: T", "table: Tout"],
    outputs=["output: Tout"],
    attrs=["T: type", "Tout: type"],
)
class Lookup(Op):
    """Any function of an 8- or 16-bit integer: table[input - the lowest value of its type]."""

    def infer(self, x: Spec, table: Spec) -> Shape:
        if not x.dtype.is_integer or x.dtype.size > 2:
            raise InvalidArgumentError(f"the input must have 8 or 16 bits, but is {x.dtype}")
        shapes.merge(table.shape, (256**x.dtype.size,), "the table's and the needed shape")
        return x.shape

    def run(self, x: Array, table: Array) -> Array:
        return table.take(centred(x, np.iinfo(x.dtype).min, np.intp))


@private_op(
    "_LiteQuantize",
    inputs=["input: float32", "scale: float32", "zero_point: int32"],
    outputs=["output: out_type"],
    attrs=["out_type: type", "output_min: int", "output_max: int"],
)
class Quantize(Op):
    """input / scale in float32, halves away from zero, plus zero_point. All three broadcast."""

    out_type: DType
    output_min: int
    output_max: int

    def infer(self, x: Spec, scale: Spec, zero_point: Spec) -> Shape:
        return shapes.broadcast(x.shape, shapes.broadcast(scale.shape, zero_point.shape))

    def run(self, x: Array, scale: Array, zero_point: Array) -> Array:
        steps = np.nan_to_num(round_away(x / scale), nan=-np.inf)
        return np.clip(steps + zero_point, self.output_min, self.output_max)


@private_op(
    "_LiteDynamicQuantize",
    inputs=["input: float32"],
    outputs=["steps: float32", "scale: float32"],
    attrs=["asymmetric: bool", "axes: list(int)", "portable: bool = False"],
    traits=Trait.BATCHED,
)
class DynamicQuantize(Op):
    """Rounds to 8 bits, over the range found along `axes`: input is about steps * scale.

    The steps are whole numbers with the zero point taken off, so a float product with whole
    weights gives the sums of an integer one. LiteRT's `portable` routine takes the range in
    float64 and adds the zero point before it rounds, which changes about one step in a million.
    """

    asymmetric: bool
    axes: tuple[int, ...]
    portable: bool

    def infer(self, x: Spec) -> list[Shape]:
        if x.shape is None:
            return [None, None]
        axes = [shapes.checked_axis(axis, len(x.shape)) for axis in self.axes]
        return [x.shape, tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))]

    def run(self, x: Array) -> list[Array]:
        low = x.min(self.axes, keepdims=True, initial=0)
        high = x.max(self.axes, keepdims=True, initial=0)
        if not self.asymmetric:
            extent = np.where(low == high, 127, np.maximum(-low, high))
            return [np.clip(round_away(x * (127 / extent)), -127, 127), extent / 127]
        extent = np.subtract(high, low, dtype=np.float64 if self.portable else np.float32)
        exact_scale = np.where(low == high, 1, extent.astype(np.float64) / 255)
        from_low, from_high = -128 - low / exact_scale, 127 - high / exact_scale
        nearer_low = 128 - low / exact_scale < 127 + high / exact_scale
        zero_point = round_away(np.where(nearer_low, from_low, from_high))
        zero_point = np.clip(zero_point, -128, 127).astype(np.float32)
        scale = exact_scale.astype(np.float32)
        offset = zero_point * self.portable
        steps = round_away(x * (1 / scale) + offset) - offset
        return [np.clip(steps, -128 - zero_point, 127 - zero_point), scale]


@private_op(
    "_LiteRequire",
    inputs=["input: T", "condition: bool"],
    outputs=["output: T"],
    attrs=["T: type", "message: string"],
)
class Require(Op):
    """Passes its input on if the condition holds. Unlike an Assert, it is compiled."""

    message: bytes

    def infer(self, x: Spec, condition: Spec) -> Shape:
        condition.require_rank(0, "the condition")
        return x.shape

    def run(self, x: Array, condition: Array) -> Array:
        if not condition:
            raise InvalidArgumentError(self.message.decode(errors="replace"))
        return x


@private_op(
    "_LiteRoundTo4Bits",
    inputs=["input: float32"],
    outputs=["output: float32"],
    attrs=["dilation: float"],
)
class RoundTo4Bits(Op):
    """Rounds each row of the last axis to -8 to 7 steps of a power of two, halves to even.

    The step is the least with which the row's largest magnitude is at most 7 + `dilation` steps.
    """

    dilation: float

    def infer(self, x: Spec) -> Shape:
        return x.shape

    def run(self, x: Array) -> Array:
        least = np.abs(x).max(-1, keepdims=True, initial=0) / np.float32(7 + self.dilation)
        # LiteRT rounds the logarithm to float32, which decides just above a power of two.
        exponent = np.log2(np.where(least == 0, 1, least), dtype=np.float64).astype(np.float32)
        step = np.exp2(np.ceil(exponent), dtype=np.float64).astype(np.float32)
        return np.clip(np.rint(x / step), -8, 7) * step


@private_op(
    "_LiteUnpackBits",
    inputs=["packed: uint8"],
    outputs=["values: out_type"],
    attrs=["out_type: type", "bits: int", "count: int"],
)
class UnpackBits(Op):
    """A vector of 2- or 4-bit values, lowest bits first, as int8 or uint8."""

    out_type: DType
    bits: int
    count: int

    def infer(self, packed: Spec) -> Shape:
        if self.bits not in (2, 4):
            raise InvalidArgumentError(f"values have 2 or 4 bits, not {self.bits}")
        needed = ((self.count * self.bits + 7) // 8,)
        shapes.merge(packed.shape, needed, "the packed and the needed shape")
        return (self.count,)

    def run(self, packed: Array) -> Array:
        return unpack_bits(packed, self.bits, self.out_type is dtypes.int8, self.count)
