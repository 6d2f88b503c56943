"""Rewrites of lowered graphs that save work. Each states its identity, and may decline."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.lengths import array_of, holds_open, is_open
from tensorlet.core.shapes import is_static
from tensorlet.core.spec import SMALL, Spec
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.rewriter import Rewriter, Values, has_effect, schedule
from tensorlet.passes.static import shape_of, transposing_attrs, windows_of
from tensorlet.passes.tabulate import TABULATED, tabulated

_Rule = Callable[["Simplifier", Operation], Any]
_RULES: dict[str, list[_Rule]] = {}
_PIXELS_PER_GATED_FILTER = 8
_FEWEST_SUMMED = 32


def simplify(body: Body) -> Body:
    return Simplifier().rewrite(body)


class Simplifier(Rewriter):
    """Applies the rules below, and computes equal nodes once."""

    def __init__(self) -> None:
        super().__init__()
        self._old_uses: Counter[Output] = Counter()
        self._uses: Counter[Output] = Counter()
        self._known: dict[Hashable, Values] = {}

    def rewrite(self, body: Body, specs: Sequence[Spec] | None = None) -> Body:
        self._old_uses = Counter(source for op in schedule(body) for source in op.inputs)
        self._old_uses.update(body.outputs)
        return super().rewrite(body, specs)

    def is_shared(self, output: Output) -> bool:
        return self._uses[output] > 1

    def visit(self, op: Operation, inputs: Sequence[Output]) -> Values:
        key = _identity(op, inputs)
        results = self._known.get(key) if key is not None else None
        if results is None:
            results = self._known[key] = self.settle(self.copy(op, inputs))
        for old, new in zip(op.outputs, results):
            self._uses[new] += self._old_uses[old] - (new in inputs)
        return results

    def settle(self, op: Operation) -> Values:
        rules = _RULES.get(op.type, ())
        if rules and all(is_static(x.spec.shape) for x in (*op.inputs, *op.outputs)):
            with self.graph.naming(op.name):
                for rule in rules:
                    result = rule(self, op)
                    if result is not None:
                        return [result]
        return op.outputs


def _identity(op: Operation, inputs: Sequence[Output]) -> Hashable:
    """Equal for nodes that give the same results; None for one that is like no other."""
    if op.type == "Const":
        value = op.attrs["value"]
        if op.attrs["dtype"] is dtypes.string and value.size <= SMALL:
            return (dtypes.string, value.shape, *value.flat)
        if holds_open(value):
            return (
                op.attrs["dtype"],
                value.shape,
                *(id(x) if is_open(x) else (x,) for x in value.flat),
            )
        is_small = value.size <= SMALL and not value.dtype.hasobject
        return (op.attrs["dtype"], value.shape, value.tobytes()) if is_small else None
    attrs = tuple(op.attrs[name] for name in op.signature.attrs)
    if not inputs or has_effect(op) or any(isinstance(value, np.ndarray) for value in attrs):
        return None
    return (op.type, tuple(map(id, inputs)), repr(attrs))


def rewrite(*op_types: str) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        for op_type in op_types:
            _RULES.setdefault(op_type, []).append(rule)
        return rule

    return register


def with_geometry(
    op: Operation, inputs: Sequence[Output], pads: Sequence[tuple[int, int]], **changes: Any
) -> Output:
    """The convolution `op`, on these inputs and with explicit padding."""
    attrs = {name: op.attrs[name] for name in op.signature.attrs} | changes
    attrs |= {"padding": "EXPLICIT", "explicit_paddings": [0, 0, *pads[0], *pads[1], 0, 0]}
    return getattr(raw, op.type)(*inputs, **attrs)


def is_float_image(op: Operation) -> bool:
    return op.attrs["data_format"] == "NHWC" and op.inputs[0].dtype is dtypes.float32


def _zero_margins(op: Operation) -> list[tuple[int, int]] | None:
    """All the padding of `op`'s windows, if its input is an image in a frame of zeros."""
    pad = op.inputs[0].op
    if pad.type != "PadV2" or not is_float_image(op) or not pad.inputs[0].spec.size:
        return None
    amounts, filler = (source.spec.value for source in pad.inputs[1:])
    if amounts is None or filler is None or filler.any() or amounts[[0, 3]].any():
        return None
    pairs = zip(windows_of(op), amounts[1:3].tolist())
    return [(window.before + before, window.after + after) for window, (before, after) in pairs]


@rewrite("Conv2D", "DepthwiseConv2dNative")
def _pad_within_convolution(pass_: Simplifier, conv: Operation) -> Output | None:
    """conv(pad(x)) = conv(x) with more padding."""
    margins = _zero_margins(conv)
    padded, filter = conv.inputs
    return None if margins is None else with_geometry(conv, [padded.op.inputs[0], filter], margins)


@rewrite("Slice")
def _crop_within_convolution(pass_: Simplifier, crop: Operation) -> Output | None:
    """crop(conv(x)) = conv(x) with less padding, as in the gradient of a padded convolution."""
    y, begin, size = crop.inputs[0], crop.inputs[1].spec.items(), shape_of(crop.outputs[0])
    if y.op.type != "Conv2D" or pass_.is_shared(y) or not is_float_image(y.op):
        return None
    if begin is None or None in begin or begin[::3] != (0, 0) or size[::3] != shape_of(y)[::3]:
        return None
    pads = [
        (w.before - first * w.stride, w.after - (w.output - first - length) * w.stride)  # type: ignore[operator]
        for w, first, length in zip(windows_of(y.op), begin[1:3], size[1:3])
    ]
    is_possible = min(map(min, pads)) >= 0 and 0 not in size
    return with_geometry(y.op, y.op.inputs, pads) if is_possible else None


@rewrite("AvgPool")
def _pool_of_everything(pass_: Simplifier, pool: Operation) -> Output | None:
    """One window over the whole image is a mean."""
    if not is_float_image(pool) or pool.attrs["ksize"][3] != 1:
        return None
    if any(w.output != 1 or w.taps - w.before < w.length for w in windows_of(pool)):
        return None
    return raw.Mean(pool.inputs[0], [1, 2], keep_dims=True)


@rewrite("Conv2D")
def _narrow_before_averaging(pass_: Simplifier, conv: Operation) -> Output | None:
    """A 1x1 convolution commutes with an average pool, which is cheaper on fewer channels."""
    (x, filter), pool = conv.inputs, conv.inputs[0].op
    if pool.type != "AvgPool" or pass_.is_shared(x):
        return None
    if not (is_float_image(conv) and is_float_image(pool)):
        return None
    if shape_of(filter)[:2] != (1, 1) or shape_of(filter)[3] >= shape_of(x)[3]:
        return None
    if not shape_of(pool.inputs[0])[:3] == shape_of(x)[:3] == shape_of(conv.outputs[0])[:3]:
        return None
    if any(window.stride > 1 for window in windows_of(conv)):
        return None
    narrowed = raw.Conv2D(pool.inputs[0], filter, strides=[1, 1, 1, 1], padding="VALID")
    return raw.AvgPool(narrowed, **{name: pool.attrs[name] for name in pool.signature.attrs})


@rewrite("Conv2D")
def _gate_the_filter(pass_: Simplifier, conv: Operation) -> Output | None:
    """conv(x * gate, w) = conv(x, w * gate), for the squeeze and excitation of one large image."""
    gated, filter = conv.inputs
    if gated.op.type != "Mul" or pass_.is_shared(gated) or not is_float_image(conv):
        return None
    (images, height, width, depth), filters = shape_of(gated), shape_of(filter)[3]
    if shape_of(filter)[:3] != (1, 1, depth) or images != 1:
        return None
    for x, gate in gated.op.inputs, gated.op.inputs[::-1]:
        # An image that nothing else reads is multiplied for free, by the kernel that makes it.
        is_gate = shape_of(gate) == (1, 1, 1, depth) and gate.spec.value is None
        if is_gate and pass_.is_shared(x) and height * width >= _PIXELS_PER_GATED_FILTER * filters:
            scaled = raw.Mul(filter, raw.Reshape(gate, [depth, 1]))
            return with_geometry(conv, [x, scaled], [(w.before, w.after) for w in windows_of(conv)])
    return None


def _is_checked_reshape(op: Operation) -> bool:
    """One to a length from data may have a known result, as only one length fits, and yet fail."""
    if op.type != "Reshape":
        return False
    return is_static(op.inputs[0].spec.shape) and op.inputs[1].spec.value is not None


@rewrite("Reshape")
def _one_reshape(pass_: Simplifier, reshape: Operation) -> Output | None:
    """Only the last of several reshapes counts, and one to the same shape does nothing."""
    x, shape = reshape.inputs[0], shape_of(reshape.outputs[0])
    if not _is_checked_reshape(reshape):
        return None
    if shape_of(x) == shape:
        return x
    if _is_checked_reshape(x.op):
        return raw.Reshape(x.op.inputs[0], array_of(shape, np.int64))
    return None


@rewrite("Transpose")
def _one_transpose(pass_: Simplifier, transpose: Operation) -> Output | None:
    """Transposes compose; one that moves only axes of length 1 is a reshape."""
    x, order = transpose.inputs[0], transpose.inputs[1].spec.value
    if order is None:
        return None
    moved = [axis % len(order) for axis in order.tolist() if shape_of(x)[axis] != 1]
    if moved == sorted(moved):
        return raw.Reshape(x, array_of(shape_of(transpose.outputs[0]), np.int64))
    earlier = x.op.inputs[1].spec.value if x.op.type == "Transpose" else None
    return None if earlier is None else raw.Transpose(x.op.inputs[0], earlier[order])


@rewrite("GatherV2")
def _slice_for_a_range(pass_: Simplifier, gather: Operation) -> Output | None:
    """x[range(a, b)] = x[a:b], which needs no copy."""
    x, indices, axis = gather.inputs
    if indices.op.type != "Range" or gather.attrs["batch_dims"] or axis.spec.item() != 0:
        return None
    (start, _, step), (count, *rest) = indices.op.inputs, shape_of(gather.outputs[0])
    first = start.spec.item()
    if step.spec.item() != 1 or first is None or not 0 <= first <= shape_of(x)[0] - count:
        return None
    return raw.Slice(x, [first, *(0 for _ in rest)], [count, *rest])


@rewrite("Sum")
def _one_matmul_for_a_batch(pass_: Simplifier, total: Operation) -> Output | None:
    """sum(x[i]' @ y[i]) = rows(x)' @ rows(y), which is the gradient of weights that all share."""
    (each, axes), matmul = total.inputs, total.inputs[0].op
    if matmul.type != "BatchMatMulV2" or pass_.is_shared(each) or not each.spec.size:
        return None
    x, y = matmul.inputs
    sums_batch = axes.spec.items() == tuple(range(len(shape_of(each)) - 2))
    if not (sums_batch and matmul.attrs["adj_x"]) or matmul.attrs["adj_y"] or x.dtype.is_complex:
        return None
    if shape_of(x)[:-1] != shape_of(y)[:-1] or not x.spec.size:
        return None
    rows = (raw.Reshape(part, [-1, shape_of(part)[-1]]) for part in (x, y))
    shape = array_of(shape_of(total.outputs[0]), np.int64)
    return raw.Reshape(pass_.settle(raw.MatMul(*rows, transpose_a=True).op)[0], shape)


@rewrite("MatMul", "BatchMatMulV2")
def _transpose_the_smaller_factor(pass_: Simplifier, matmul: Operation) -> Output | None:
    """x' @ y = (y' @ x)', which copies less if y has few columns, and fills the vectors."""
    (x, y), (flips_x, flips_y) = matmul.inputs, transposing_attrs(matmul)
    if not matmul.attrs[flips_x] or matmul.attrs[flips_y] or x.dtype is not dtypes.float32:
        return None
    (*batch, depth, rows), (*same, _, columns) = shape_of(x), shape_of(y)
    if batch != same or not 0 < 2 * columns * (depth + rows) <= depth * rows:
        return None
    turned = getattr(raw, matmul.type)(y, x, **{flips_x: True})
    order = [*range(len(batch)), len(batch) + 1, len(batch)]
    return pass_.settle(raw.Transpose(turned, order).op)[0]


@rewrite("MatMul")
def _sums_for_one_column(pass_: Simplifier, matmul: Operation) -> Output | None:
    """x @ column = sum(x * row), where a GEMM would use one lane of each vector."""
    (x, column), depth = matmul.inputs, shape_of(matmul.inputs[0])[1]
    if matmul.attrs["transpose_a"] or x.dtype is not dtypes.float32:
        return None
    if shape_of(matmul.outputs[0])[1] != 1 or depth < _FEWEST_SUMMED:
        return None
    return raw.Sum(x * raw.Reshape(column, [1, -1]), [1], keep_dims=True)


def _argument_of(y: Output | None, *op_types: str) -> Output | None:
    """x, if y is these ops applied to it, the outermost first."""
    for op_type in op_types:
        y = y.op.inputs[0] if y is not None and y.op.type == op_type else None
    return y


def _argument_of_softplus(y: Output) -> Output | None:
    """Ours is relu(x) + log1p(exp(-|x|)), and the .tflite converter's log(exp(x) + 1)."""
    if y.op.type == "AddV2":
        x = _argument_of(y.op.inputs[0], "Relu")
        return x if x is _argument_of(y.op.inputs[1], "Log1p", "Exp", "Neg", "Abs") else None
    total = _argument_of(y, "Log")
    if total is None or total.op.type != "AddV2":
        return None
    power, one = total.op.inputs
    is_one = one.spec.value is not None and (one.spec.value == 1).all()
    return _argument_of(power, "Exp") if is_one and power.spec.shape == y.spec.shape else None


@rewrite("Tanh")
def _mish_from_one_exponential(pass_: Simplifier, tanh: Operation) -> Output | None:
    """tanh(softplus(x)) = n / (n + 2), where n = e * (e + 2) and e = exp(x)."""
    x = _argument_of_softplus(tanh.inputs[0])
    if x is None or x.dtype is not dtypes.float32:
        return None
    power = raw.Exp(raw.Minimum(x, 20.0))  # The result is 1 from there on.
    grown = power * (power + 2)
    return grown / (grown + 2)


@rewrite(*TABULATED)
def _one_look_up(pass_: Simplifier, op: Operation) -> Output | None:
    return tabulated(op)
