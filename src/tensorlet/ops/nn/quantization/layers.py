"""The layers of 8-bit graphs. Each takes and gives codes together with their range."""

import math
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.loops import loop
from tensorlet.ops.nn.borrowing import rules_of
from tensorlet.ops.nn.pooling import reduce_windows
from tensorlet.ops.nn.quantization.ranges import Range, as_integers, check_axis_bounds, check_bounds
from tensorlet.ops.nn.sliding import lowest
from tensorlet.ops.rounding import truncating_divide

_BATCH_NORM_REACH = 1 << 20


def _require_dtype(name: str, dtype: DType, wanted: DType) -> None:
    if dtype is not wanted:
        raise UnimplementedError(f"{name} must be {wanted}, but is {dtype}")


class Quantized(Op):
    """The shape is that of the float op of the same name, which takes the first inputs."""

    operands = 1
    float_attrs: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        attrs = {name: getattr(self, name) for name in self.float_attrs}
        self.float_op = rules_of(self.op_type.removeprefix("Quantized"), **attrs)

    def infer(self, *inputs: Spec) -> list[Shape]:
        check_bounds(*inputs[self.operands :])
        shape = self.float_op.infer(*(x.without_value() for x in inputs[: self.operands]))
        return [shape.shape if isinstance(shape, Spec) else shape, (), ()]


class Binary(Quantized):
    """Gives int32 codes, in a range wide enough for any result."""

    operands = 2

    def __post_init__(self) -> None:
        name = "out_type" if hasattr(self, "out_type") else "Toutput"
        _require_dtype(name, getattr(self, name), dtypes.qint32)
        super().__post_init__()

    def run(self, a: Array, b: Array, *bounds: Array) -> list[Array]:
        codes, result = self.combine(a, Range.of(a, *bounds[:2]), b, Range.of(b, *bounds[2:]))
        return [codes.astype(np.int64) if codes.dtype.kind == "f" else codes, *result.bounds()]

    def combine(self, a: Array, a_range: Range, b: Array, b_range: Range) -> tuple[Array, Range]:
        """As it stands, for the products."""
        return self.float_op.run(a_range.centred(a), b_range.centred(b)), a_range.times(b_range)


@op("QuantizedMul")
class QuantizedMul(Binary):
    def run(self, a: Array, b: Array, *bounds: Array) -> list[Array]:
        """Products of int32 wrap as the wider ones do when they are narrowed."""
        ranges = Range.of(a, *bounds[:2]), Range.of(b, *bounds[2:])
        x, y = (z.astype(np.int32) for z in (a, b))
        x -= ranges[0].unclamped_codes(0).astype(np.int32)
        y -= ranges[1].unclamped_codes(0).astype(np.int32)
        return [
            np.multiply(x, y, out=x if x.shape == y.shape else None),
            *ranges[0].times(ranges[1]).bounds(),
        ]


@op("QuantizedMatMul")
class QuantizedMatMul(Binary):
    ignored = ("Tactivation",)
    float_attrs = ("transpose_a", "transpose_b")

    transpose_a: bool
    transpose_b: bool


@op("QuantizedConv2D")
class QuantizedConv2D(Binary):
    float_attrs = ("strides", "padding", "dilations")

    strides: tuple[int, ...]
    padding: str
    dilations: tuple[int, ...]


@op("QuantizedAdd")
class QuantizedAdd(Binary):
    def combine(self, a: Array, a_range: Range, b: Array, b_range: Range) -> tuple[Array, Range]:
        result = Range.around_zero(max(a_range.reach, b_range.reach) * 2**14)
        if a.size == 1:
            return result.codes(a_range.values(a)) + _widened(b, b_range, result), result
        if b.size == 1:
            return _widened(a, a_range, result) + result.codes(b_range.values(b)), result
        return _widened(a, a_range, result) + _widened(b, b_range, result), result


def _widened(codes: Array, old: Range, new: Range) -> Array:
    """Takes a whole number of new codes for each old one."""
    first, second = new.unclamped_codes(old.values(np.arange(2)))
    # These wrap as wider ones do when they are narrowed.
    start, step = np.array([first, second - first]).astype(np.int32)
    return codes * step + start


@op("QuantizedBiasAdd")
class QuantizedBiasAdd(Binary):
    def combine(self, a: Array, a_range: Range, b: Array, b_range: Range) -> tuple[Array, Range]:
        result = Range.around_zero(max(a_range.reach, b_range.reach) * 2**17)
        terms = (a_range.values_in_float32(a), b_range.values_in_float32(b))
        return sum(map(result.codes_in_float32, terms)) + result.codes(0), result


@op("QuantizedRelu", "QuantizedRelu6")
class QuantizedRelu(Quantized):
    out_type: DType

    def infer(self, *inputs: Spec) -> list[Shape]:
        _require_dtype("out_type", self.out_type, inputs[0].dtype)
        return super().infer(*inputs)

    def run(self, codes: Array, low: Array, high: Array) -> list[Array]:
        own = Range.of(codes, low, high)
        ceiling = own.codes(6) if self.op_type.endswith("6") else own.greatest
        return [codes.clip(*np.array([own.codes(0), ceiling], codes.dtype)), low, high]


@op("QuantizedMaxPool", "QuantizedAvgPool")
class QuantizedPool(Quantized):
    float_attrs = ("ksize", "strides", "padding")

    ksize: tuple[int, ...]
    strides: tuple[int, ...]
    padding: str

    def run(self, codes: Array, low: Array, high: Array) -> list[Array]:
        if self.op_type == "QuantizedMaxPool":
            windows = self.float_op.windows(codes.shape)  # type: ignore[attr-defined]
            return [reduce_windows(codes, windows, np.maximum, lowest(codes.dtype)), low, high]
        is_exact = codes.itemsize == 1 and math.prod(self.ksize) < 256
        pooled = self.float_op.run(codes.astype(np.float32 if is_exact else np.float64))
        return [as_integers(pooled, codes.dtype), low, high]


@op("QuantizedReshape")
class QuantizedReshape(Quantized):
    def infer(self, *inputs: Spec) -> list[Shape]:
        codes, shape, *bounds = inputs
        check_axis_bounds(codes, -1, *bounds)
        result = self.float_op.infer(codes.without_value(), shape)
        return [result.shape if isinstance(result, Spec) else result, (), ()]

    def run(self, codes: Array, shape: Array, low: Array, high: Array) -> list[Array]:
        return [self.float_op.run(codes, shape), low.reshape(()), high.reshape(())]


@op("QuantizedResizeBilinear")
class QuantizedResizeBilinear(Quantized):
    float_attrs = ("align_corners", "half_pixel_centers")
    float_op: Any

    align_corners: bool
    half_pixel_centers: bool

    def infer(self, *inputs: Spec) -> list[Shape]:
        check_bounds(*inputs[2:])
        return [self.float_op.infer(*inputs[:2]), (), ()]

    def run(self, codes: Array, size: Array, low: Array, high: Array) -> list[Array]:
        if codes.dtype == np.float32:
            return [self.float_op.run(codes, size), low, high]
        bits = 7 if codes.dtype == np.uint8 else 30
        codes = codes.astype(np.float32)  # TensorFlow reads each code through a float.
        rows, columns = self.float_op.resamplers(codes.shape[1:3], size.tolist())
        down, across = (
            (axis.weights[1] * (1 << bits)).astype(np.int64) for axis in (rows, columns)
        )
        out = np.empty((len(codes), len(down), len(across), codes.shape[3]), np.int64)
        _mix_codes(codes.astype(np.int64), rows.indices, columns.indices, down, across, bits, out)
        return [out, low, high]


def _shifted_down(x: Array, bits: int) -> Array:
    """Towards zero."""
    return np.where(x < 0, x + (1 << bits) - 1, x) >> bits


@loop(narrow=("codes", "out"))
def _mix_codes(
    codes: Array, rows: Array, columns: Array, down: Array, across: Array, bits: int, out: Array
) -> None:
    for line in range(len(out) * len(down)):
        image, y = divmod(line, len(down))
        upper, lower, one = codes[image, rows[0, y]], codes[image, rows[1, y]], 1 << bits
        for x in range(len(across)):
            left, right = columns[0, x], columns[1, x]
            top = upper[left] * one + (upper[right] - upper[left]) * across[x]
            bottom = lower[left] * one + (lower[right] - lower[left]) * across[x]
            mixed = top + _shifted_down(bottom - top, bits) * down[y]
            out[image, y, x] = _shifted_down(mixed + one // 2, bits)


@op("QuantizedConcat")
class QuantizedConcat(Op):
    def infer(self, axis: Spec, parts: list[Spec], lows: list[Spec], highs: list[Spec]) -> Any:
        check_axis_bounds(axis, -1, *lows, *highs)
        shape = rules_of("Concat").infer(axis, [part.without_value() for part in parts])
        return [shape.shape if isinstance(shape, Spec) else shape, (), ()]

    def run(self, axis: Array, parts: list[Array], lows: list[Array], highs: list[Array]) -> Any:
        ranges = [Range.of(*each) for each in zip(parts, lows, highs)]
        low = min(np.float32(0), *(own.low for own in ranges))
        whole = Range(low, max(own.high for own in ranges), parts[0].dtype)
        if whole.least:
            whole = Range(-whole.reach, whole.reach, whole.dtype)
        converted = [
            part if own == whole else whole.codes_in_float32(own.values_in_float32(part))
            for part, own in zip(parts, ranges)
        ]
        return [np.concatenate(converted, axis.item()), *whole.bounds()]


@op("QuantizedInstanceNorm")
class QuantizedInstanceNorm(Op):
    output_range_given: bool
    given_y_min: float
    given_y_max: float
    variance_epsilon: float
    min_separation: float

    def infer(self, codes: Spec, low: Spec, high: Spec) -> list[Shape]:
        if self.output_range_given and not self.given_y_min < self.given_y_max:
            raise InvalidArgumentError("given_y_min must be below given_y_max")
        check_bounds(low, high)
        return [codes.require_rank(4), (), ()]

    def run(self, codes: Array, low: Array, high: Array) -> list[Array]:
        if not low < high:
            raise InvalidArgumentError(f"the range's minimum {low} is not below its maximum {high}")
        centred = (codes - codes.mean((1, 2), keepdims=True)) * ((high - low) / 255)
        variance = np.square(centred).mean((1, 2), keepdims=True)
        y = (centred / np.sqrt(variance + self.variance_epsilon)).astype(np.float32)
        given = np.array([self.given_y_min, self.given_y_max], np.float32)
        least, greatest = given if self.output_range_given else (y.min(), y.max())
        result = Range(least, max(greatest, least + self.min_separation), codes.dtype)
        return [result.codes_in_float32(y), *result.bounds()]


@op("QuantizedBatchNormWithGlobalNormalization")
class QuantizedBatchNorm(Op):
    """Each of x, the mean, the variance, beta and gamma is followed by its two bounds."""

    out_type: DType
    variance_epsilon: float
    scale_after_normalization: bool

    def infer(self, *inputs: Spec) -> list[Shape]:
        _require_dtype("out_type", self.out_type, dtypes.qint32)
        x, *vectors = inputs[::3]
        check_axis_bounds(x, -1, *inputs[1::3], *inputs[2::3])
        dims = x.require_rank(4)
        for vector in vectors:
            shapes.merge(vector.shape, dims[3:], "the shapes of a statistic and of the channels")
        return [dims, (), ()]

    def run(self, *inputs: Array) -> list[Array]:
        x, mean, variance, beta, gamma = (
            Range.of(*inputs[at : at + 3]).values(inputs[at]) for at in range(0, len(inputs), 3)
        )
        scale = 1 / np.sqrt(variance + self.variance_epsilon)
        if self.scale_after_normalization:
            scale = scale * gamma
        result = Range.around_zero(_BATCH_NORM_REACH)
        product = (result.codes(x) * result.codes(scale)).astype(np.int32)
        codes = truncating_divide(product, result.codes(1)) + result.codes(-mean * scale + beta)
        return [codes, *result.bounds()]
