"""The rules of `reduce`, `map` and batch normalisation."""

from collections.abc import Sequence

from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.ops.stablehlo.arithmetic import apply, compare, convert
from tensorlet.ops.stablehlo.arrays import concatenated, narrowed
from tensorlet.ops.stablehlo.combiners import Combiner
from tensorlet.ops.stablehlo.dims import product, static
from tensorlet.ops.stablehlo.instruction import Instruction, other_axes, rule
from tensorlet.ops.stablehlo.scalars import extreme, widening
from tensorlet.ops.stablehlo.values import Value, filled, scalar, select, value_of

_REDUCTIONS = {"add": "Sum", "multiply": "Prod", "maximum": "Max", "minimum": "Min"}
_ON_BOOLS = {"maximum": "Any", "minimum": "All"}


def identity_of(monoid: str, dtype: DType) -> Value:
    numbers = {"add": 0, "multiply": 1}
    is_highest = monoid == "minimum"
    return filled(
        numbers[monoid] if monoid in numbers else extreme(dtype, is_highest=is_highest), dtype
    )


def with_initial(monoid: str, x: Value, initial: Value) -> Value:
    is_neutral = initial.number == identity_of(monoid, x.dtype).number
    return x if is_neutral else apply(monoid, initial, x)


def reduced(monoid: str, x: Value, axes: Sequence[int]) -> Value:
    """The source keeps the reduced axes, so that the result broadcasts against `x` as it is."""
    kept, x = other_axes(x.rank, axes), x.whole()
    dims = [x.dims[axis] for axis in kept]
    if any(x.dims[axis] == 0 for axis in axes):
        return identity_of(monoid, x.dtype).broadcast(dims)
    places = [place for place, axis in enumerate(x.axes) if axis in axes]
    if not places:
        return x.reshaped(dims)
    apply_op = getattr(raw, (_ON_BOOLS if x.dtype.is_bool else _REDUCTIONS)[monoid])
    source = value_of(x.stored, [1 if a is None else x.dims[a] for a in x.axes]).tensor
    result = widening(lambda tensor: apply_op(tensor, places, keep_dims=True))(source)
    return value_of(result, dims, [kept.index(axis) if axis in kept else None for axis in x.axes])


def halves(op: Instruction, operands: Sequence[Value]) -> tuple[list[Value], list[Value], Combiner]:
    """The inputs and the initial values of a reduction, in the dtypes of its results."""
    count = len(operands) // 2
    dtypes = [op.result_at(i).dtype if op.types else operands[i].dtype for i in range(count)] * 2
    values = [convert(x, dtype) for x, dtype in zip(operands, dtypes, strict=True)]
    if any(x.rank for x in values[count:]):
        raise InvalidArgumentError("its initial values must be scalars")
    return values[:count], values[count:], Combiner(op.regions[0], dtypes)


@rule("reduce")
def _reduce(op: Instruction, *operands: Value) -> list[Value]:
    inputs, initial, combine = halves(op, operands)
    axes = sorted(op.axes("dimensions", inputs[0].rank))
    if monoid := combine.monoid:
        return [with_initial(monoid, reduced(monoid, inputs[0], axes), initial[0])]
    if any(inputs[0].dims[axis] == 0 for axis in axes):
        dims = [dim for axis, dim in enumerate(inputs[0].dims) if axis not in axes]
        return [x.broadcast(dims) for x in initial]
    if monoid := combine.picked_extreme():
        return combine(*initial, *_extreme_and_index(monoid, *inputs, axes=axes))
    return combine(*initial, *_by_pairs(combine, inputs, axes))


def _extreme_and_index(
    monoid: str, x: Value, indices: Value, *, axes: Sequence[int]
) -> list[Value]:
    """A NaN counts as the extreme, and the lowest index wins among equals."""
    best = reduced(monoid, x, axes)
    is_best = compare("EQ", x, best.broadcast(x.dims, other_axes(x.rank, axes)))
    if x.dtype.is_floating:
        is_best = apply("or", is_best, compare("NE", x, x))
    candidates = select(is_best, indices, identity_of("minimum", indices.dtype))
    return [best, reduced("minimum", candidates, axes)]


def _by_pairs(combine: Combiner, inputs: Sequence[Value], axes: Sequence[int]) -> list[Value]:
    """Combines neighbours until one is left, which takes as many rounds as the length has bits."""
    dims, kept = inputs[0].dims, other_axes(inputs[0].rank, axes)
    rest, length = [dims[axis] for axis in kept], static(product(dims[axis] for axis in axes))
    values = [x.transposed([*axes, *kept]).reshaped([length, *rest]) for x in inputs]
    while length > 1:
        pairs, is_odd = divmod(length, 2)
        merged = combine(*(narrowed(x, 0, side, pairs, 2) for side in (0, 1) for x in values))
        if is_odd:
            merged = [
                concatenated([y, narrowed(x, 0, length - 1, 1)], 0) for x, y in zip(values, merged)
            ]
        values, length = merged, pairs + is_odd
    return [x.reshaped(rest) for x in values]


@rule("map")
def _map(op: Instruction, *inputs: Value) -> list[Value]:
    return Combiner(op.regions[0], [x.dtype for x in inputs])(*inputs)


class _Features:
    """Moves between a tensor and vectors with an item for each of its features."""

    def __init__(self, op: Instruction, x: Value) -> None:
        self._x, self._axis = x, op.axis("feature_index", x.rank)
        self._others = other_axes(x.rank, [self._axis])
        self._epsilon = filled(op.attrs["epsilon"], x.dtype)

    def spread(self, vector: Value) -> Value:
        return vector.broadcast(self._x.dims, [self._axis])

    def sum(self, x: Value) -> Value:
        return reduced("add", x, self._others)

    def mean(self, total: Value) -> Value:
        count = scalar(product(self._x.dims[axis] for axis in self._others))
        return apply("divide", total, convert(count, total.dtype))

    def centred(self, mean: Value) -> Value:
        return apply("subtract", self._x, self.spread(mean))

    def inverse_deviation(self, variance: Value) -> Value:
        return apply("rsqrt", apply("add", variance, self._epsilon))


@rule("batch_norm_inference")
def _batch_norm(
    op: Instruction, x: Value, scale: Value, offset: Value, mean: Value, variance: Value
) -> Value:
    features = _Features(op, x)
    factor = features.spread(apply("multiply", scale, features.inverse_deviation(variance)))
    return apply("add", apply("multiply", features.centred(mean), factor), features.spread(offset))


@rule("batch_norm_training")
def _batch_norm_training(op: Instruction, x: Value, scale: Value, offset: Value) -> list[Value]:
    features = _Features(op, x)
    mean = features.mean(features.sum(x))
    centred = features.centred(mean)
    variance = features.mean(features.sum(apply("multiply", centred, centred)))
    return [_batch_norm(op, x, scale, offset, mean, variance), mean, variance]


@rule("batch_norm_grad")
def _batch_norm_grad(
    op: Instruction, x: Value, scale: Value, mean: Value, variance: Value, dy: Value
) -> list[Value]:
    features = _Features(op, x)
    inverse = features.inverse_deviation(variance)
    normal = apply("multiply", features.centred(mean), features.spread(inverse))
    by_offset, by_scale = features.sum(dy), features.sum(apply("multiply", dy, normal))
    along = apply("multiply", normal, features.spread(features.mean(by_scale)))
    rest = apply(
        "subtract", apply("subtract", dy, features.spread(features.mean(by_offset))), along
    )
    by_x = apply("multiply", rest, features.spread(apply("multiply", scale, inverse)))
    return [by_x, by_scale, by_offset]
