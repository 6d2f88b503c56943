"""The rules of the dense ops that work out shapes, indices and masks between the others."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorlet.backends.cpu.dynamic.script import Operand
from tensorlet.backends.cpu.dynamic.translation import (
    FLOATS,
    INTEGERS,
    Translation,
    form_of,
    require,
    result_form,
    rule,
    static_size,
    value_of,
)
from tensorlet.backends.cpu.expressions import Expression, flatten, literal
from tensorlet.backends.cpu.kernels.dynamic import arithmetic, movement, strings, tables
from tensorlet.backends.cpu.kernels.dynamic.routine import Form
from tensorlet.backends.cpu.kernels.formula import Formula
from tensorlet.backends.cpu.primitives import ELEMENTWISE
from tensorlet.core import dtypes
from tensorlet.graph.calls import IFS
from tensorlet.graph.operation import Operation, Output

_LONGEST_STEP = 1 << 20
_MOST_JOINED = 16


def regrouped(t: Translation, x: Operand, axes: list[Any]) -> Operand:
    if axes == list(range(x.rank)):
        return x
    return t.view(movement.regroup, [x], Form(x.dtype, len(axes)), axes=tuple(axes))


def _expanded(t: Translation, x: Operand, axis: int) -> Operand:
    axis %= x.rank + 1
    return regrouped(t, x, [*range(axis), None, *range(axis, x.rank)])


def _axis(x: Output, rank: int) -> int:
    require(static_size(x) == 1 and rank)
    return value_of(x).item() % rank


@rule("Identity", "StopGradient", "Snapshot")
def _identity(t: Translation, op: Operation, x: Output) -> Operand:
    return t[x]


@rule("Assert")
def _assert(t: Translation, op: Operation, condition: Output, data: list[Output]) -> list[Operand]:
    require(form_of(condition) == (dtypes.bool, 0))
    return t.call(arithmetic.require_true, [t[condition]], [])


@rule(*IFS)
def _guarded_assert(
    t: Translation, op: Operation, condition: Output, inputs: list[Output]
) -> list[Operand]:
    """A branch that asserts if the condition is false, and else only hands on its inputs."""
    passing, failing = (op.attrs[name].function for name in ("then_branch", "else_branch"))
    require(passing is not None and failing is not None)
    require(any(node.type == "Assert" for node in failing.body.needed_nodes()))
    body = passing.body
    require(all(node.type in ("Identity", "NoOp", "Const") for node in body.needed_nodes()))
    require([x.dtype for x in body.inputs] == [x.dtype for x in inputs])
    given, results = dict(zip(body.inputs, inputs)), []
    for y in body.outputs:
        while y not in given and y.op.type == "Identity":
            y = y.op.inputs[0]
        results.append(t[given[y]] if y in given else t.constant(value_of(y), form_of(y).dtype))
    _assert(t, op, condition, [])
    return results


@rule("Shape", "Size")
def _measure(t: Translation, op: Operation, x: Output) -> Operand:
    return t.one(movement.shape if op.type == "Shape" else movement.size, [t[x]], result_form(op))


@rule("Reshape")
def _reshape(t: Translation, op: Operation, x: Output, shape: Output) -> Operand:
    return t.view(movement.reshape, t.of(x, shape), result_form(op))


@rule("ExpandDims")
def _expand_dims(t: Translation, op: Operation, x: Output, axis: Output) -> Operand:
    return _expanded(t, t[x], _axis(axis, t[x].rank + 1))


@rule("Squeeze")
def _squeeze(t: Translation, op: Operation, x: Output) -> Operand:
    rank, named = t[x].rank, op.attrs["squeeze_dims"]
    if not named:
        static_size(x)
        named = [axis for axis, dim in enumerate(x.spec.shape or ()) if dim == 1]
    dropped = {axis % rank for axis in named}
    return regrouped(t, t[x], [axis for axis in range(rank) if axis not in dropped])


@rule("Transpose")
def _transpose(t: Translation, op: Operation, x: Output, order: Output) -> Operand:
    axes = tuple(value_of(order).ravel().tolist())
    require(sorted(axes) == list(range(t[x].rank)))
    return t.view(movement.transpose, [t[x]], result_form(op), order=axes)


@rule("Slice")
def _slice(t: Translation, op: Operation, x: Output, begin: Output, size: Output) -> Operand:
    return t.view(movement.box, t.of(x, begin, size), result_form(op))


@rule("StridedSlice")
def _strided_slice(
    t: Translation, op: Operation, x: Output, begin: Output, end: Output, strides: Output
) -> Operand:
    steps = value_of(strides).tolist()
    require(static_size(begin) == static_size(end) == len(steps))

    require(all(abs(step) <= _LONGEST_STEP for step in steps))
    rules: Any = op.rules
    whole = (movement.WHOLE, 0, True, True, 1)
    cuts: list[movement.Cut] = []
    for axis, place in rules.layout((None,) * t[x].rank, len(steps)):
        if axis is None or place is None:
            cuts.append((movement.NEW_AXIS, *whole[1:]) if axis is None else whole)
        elif rules.shrink_axis_mask >> place & 1:
            cuts.append((movement.ONE_ITEM, place, *whole[2:]))
        else:
            first, last = (bool(mask >> place & 1) for mask in (rules.begin_mask, rules.end_mask))
            is_whole = first and last and steps[place] == 1
            cuts.append(whole if is_whole else (movement.RANGE, place, first, last, steps[place]))
    if all(cut == whole for cut in cuts):
        return t[x]
    return t.view(movement.strided_slice, t.of(x, begin, end), result_form(op), cuts=tuple(cuts))


@rule("Unpack")
def _unpack(t: Translation, op: Operation, x: Output) -> list[Operand]:
    axis = op.attrs["axis"] % t[x].rank
    require(x.spec.dim(axis) == len(op.outputs))
    return [
        t.one(movement.gather, [t[x], t.constant(index)], form_of(y), axis=axis)
        for index, y in enumerate(op.outputs)
    ]


@rule("BroadcastTo")
def _broadcast_to(t: Translation, op: Operation, x: Output, shape: Output) -> Operand:
    require(t[x].rank <= result_form(op).rank)
    return t.view(movement.broadcast_to, t.of(x, shape), result_form(op))


@rule("Tile")
def _tile(t: Translation, op: Operation, x: Output, multiples: Output) -> Operand:
    require(t[x].rank)
    return t.one(movement.tile, t.of(x, multiples), result_form(op))


@rule("Fill")
def _fill(t: Translation, op: Operation, shape: Output, item: Output) -> Operand:
    require(t[item].rank == 0)
    return t.one(movement.fill, t.of(shape, item), result_form(op))


@rule("ZerosLike", "OnesLike")
def _fill_like(t: Translation, op: Operation, x: Output) -> Operand:
    require(x.dtype is not dtypes.string)
    item = t.constant(op.type == "OnesLike", x.dtype)
    return t.one(movement.fill_like, [t[x], item], result_form(op))


@rule("Pad", "PadV2")
def _pad(t: Translation, op: Operation, x: Output, margins: Output, *item: Output) -> Operand:
    require(t[x].rank and (item or x.dtype is not dtypes.string))
    border = t[item[0]] if item else t.constant(0, x.dtype)
    return t.one(movement.pad, [t[x], t[margins], border], result_form(op))


def joined_text(
    t: Translation, op: Operation, separator: bytes, parts: Sequence[Output]
) -> Operand:
    require(0 < len(parts) <= _MOST_JOINED)
    require(all(t[x].rank in (0, result_form(op).rank) for x in parts))
    inputs = [t.constant(separator, dtypes.string), *t.of(*parts)]
    return t.one(strings.join, inputs, result_form(op))


def _joined(t: Translation, op: Operation, parts: list[Operand], axis: int) -> Operand:
    require(all(part.form == result_form(op) for part in parts))
    if len(parts) == 1:
        return parts[0]
    return t.one(movement.concatenate, parts, result_form(op), axis=axis, repeats=True)


@rule("ConcatV2")
def _concatenate(t: Translation, op: Operation, parts: list[Output], axis: Output) -> Operand:
    return _joined(t, op, t.of(*parts), _axis(axis, result_form(op).rank))


@rule("Pack")
def _pack(t: Translation, op: Operation, parts: list[Output]) -> Operand:
    axis = op.attrs["axis"] % result_form(op).rank
    return _joined(t, op, [_expanded(t, t[x], axis) for x in parts], axis)


@rule("Gather", "GatherV2")
def _gather(t: Translation, op: Operation, x: Output, indices: Output, *axis: Output) -> Operand:
    require(not op.attrs.get("batch_dims"))
    position = _axis(axis[0], t[x].rank) if axis else 0
    return t.one(movement.gather, t.of(x, indices), result_form(op), axis=position)


@rule("GatherNd")
def _gather_nd(t: Translation, op: Operation, x: Output, indices: Output) -> Operand:
    depth = indices.spec.dim(-1)
    require(depth and op.attrs["bad_indices_policy"] in ("", b""))
    return t.one(movement.gather_nd, t.of(x, indices), result_form(op), depth=depth)


@rule("Where")
def _where(t: Translation, op: Operation, mask: Output) -> Operand:
    require(mask.dtype is dtypes.bool)
    return t.one(movement.where, [t[mask]], result_form(op))


@rule("_Masked")
def _masked(t: Translation, op: Operation, x: Output, mask: Output) -> Operand:
    return t.view(movement.masked, t.of(x, mask), result_form(op))


@rule("Unique")
def _unique(t: Translation, op: Operation, x: Output) -> list[Operand]:
    require(x.dtype in (dtypes.string, *INTEGERS))
    return t.call(tables.unique, [t[x]], [*map(form_of, op.outputs), Form(dtypes.int64, 1)])[:2]


def _elementwise(
    t: Translation, op: Operation, function: Callable[..., Expression], inputs: list[Operand]
) -> Operand:
    require(result_form(op).rank == max(x.rank for x in inputs))
    require(not any(x.is_complex for x in (op.outputs[0].dtype, *(x.dtype for x in inputs))))
    terms, used = flatten(function(*(Expression("load", x.dtype, detail=x) for x in inputs)))
    formula = Formula(terms, tuple((x.dtype, "vector") for x in used))
    return t.one(arithmetic.elementwise, used, result_form(op), formula=formula)


def _as_in_static_regions(
    t: Translation, op: Operation, inputs: list[Operand], op_type: str
) -> Operand:
    if inputs[-1].dtype is dtypes.string:
        return t.one(arithmetic.on_strings, inputs, result_form(op), kind=op_type)
    return _elementwise(t, op, partial(ELEMENTWISE[op_type].lower, op), inputs)


@rule("Equal", "NotEqual", "SelectV2", "LogicalAnd", "LogicalOr", "LogicalNot")
def _logic(t: Translation, op: Operation, *inputs: Output) -> Operand:
    return _as_in_static_regions(t, op, t.of(*inputs), op.type)


@rule("Add", "AddV2")
def _add(t: Translation, op: Operation, x: Output, y: Output) -> Operand:
    if x.dtype is dtypes.string:
        return joined_text(t, op, b"", [x, y])
    return _elementwise(t, op, operator.add, t.of(x, y))


@rule("Sub", "Mul", "Neg", "Square", "Maximum", "Minimum", "RealDiv", "Sqrt", "IsNan")
@rule("Less", "LessEqual", "Greater", "GreaterEqual")
def _arithmetic(t: Translation, op: Operation, *inputs: Output) -> Operand:
    require(inputs[0].dtype in (*FLOATS, *INTEGERS) and ELEMENTWISE[op.type].accepts(op))
    return _as_in_static_regions(t, op, t.of(*inputs), op.type)


@rule("FloorDiv", "FloorMod")
def _floor_divide(t: Translation, op: Operation, x: Output, y: Output) -> Operand:
    require(x.dtype in INTEGERS)
    t.call(arithmetic.require_no_zero, [t[y]], [])
    return _as_in_static_regions(t, op, t.of(x, y), op.type)


@rule("DivNoNan")
def _divide_no_nan(t: Translation, op: Operation, x: Output, y: Output) -> Operand:
    def quotient(x: Expression, y: Expression) -> Expression:
        return y.apply("equal", 0).apply("select", literal(0, x.dtype), x / y)

    require(x.dtype in FLOATS)
    return _elementwise(t, op, quotient, t.of(x, y))


@rule("Cast")
def _cast(t: Translation, op: Operation, x: Output) -> Operand:
    if x.dtype is op.outputs[0].dtype:
        return t[x]
    require(dtypes.string not in (x.dtype, op.outputs[0].dtype) and not op.attrs["Truncate"])
    return _as_in_static_regions(t, op, [t[x]], "Cast")


@rule("BiasAdd")
def _bias_add(t: Translation, op: Operation, x: Output, bias: Output) -> Operand:
    require(op.attrs["data_format"] in ("NHWC", b"NHWC"))
    t.call(arithmetic.require_like, t.of(bias, x), [], last=True)
    return _elementwise(t, op, operator.add, t.of(x, bias))


@rule("Select")
def _select(t: Translation, op: Operation, condition: Output, x: Output, y: Output) -> Operand:
    rank, own = t[x].rank, t[condition].rank
    require(t[y].rank == rank and own in (0, min(rank, 1), rank))
    for operand in (y, condition):
        t.call(arithmetic.require_like, t.of(operand, x), [])
    spread = regrouped(t, t[condition], [*range(own), *[None] * (rank - own)])
    return _as_in_static_regions(t, op, [spread, t[x], t[y]], "SelectV2")


@rule(*arithmetic.REDUCTIONS)
def _reduce(t: Translation, op: Operation, x: Output, axes: Output) -> Operand:
    require(x.dtype in (dtypes.bool, *INTEGERS))
    named = sorted(axis % max(t[x].rank, 1) for axis in value_of(axes).ravel().tolist())
    if not named:
        return t[x]
    start, stop = named[0], named[-1] + 1
    require(named == list(range(start, stop)) and stop <= t[x].rank)
    return t.one(arithmetic.reduce, [t[x]], result_form(op), kind=op.type, start=start, stop=stop)


@rule("Cumsum")
def _running_sum(t: Translation, op: Operation, x: Output, axis: Output) -> Operand:
    require(x.dtype in INTEGERS and _axis(axis, t[x].rank) == t[x].rank - 1)
    options = {name: bool(op.attrs[name]) for name in ("exclusive", "reverse")}
    return t.one(arithmetic.running_sum, [t[x]], result_form(op), **options)


@rule("Range")
def _range(t: Translation, op: Operation, *bounds: Output) -> Operand:
    require(all(x.dtype in INTEGERS and t[x].rank == 0 for x in bounds))
    return t.one(arithmetic.integer_range, t.of(*bounds), result_form(op))


@rule("Bucketize")
def _bucketize(t: Translation, op: Operation, x: Output) -> Operand:
    edges = np.array(op.attrs["boundaries"], np.float32)
    require(not np.isnan(edges).any())
    operand = t.constant(edges, x.dtype if x.dtype in FLOATS else dtypes.float32)
    return t.one(arithmetic.search_sorted, [operand, t[x]], result_form(op), after=True)


@rule("LowerBound", "UpperBound")
def _bound(t: Translation, op: Operation, rows: Output, x: Output) -> Operand:
    require(x.dtype in (*FLOATS, *INTEGERS) and t[rows].rank == t[x].rank == 2)
    after = op.type == "UpperBound"
    return t.one(arithmetic.search_sorted, t.of(rows, x), result_form(op), after=after)
