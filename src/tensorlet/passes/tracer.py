"""An array that has no data. NumPy's functions add primitives to a graph when they meet one.

It follows NumPy's promotion of dtypes and the kernel's order of operations, so the graph computes
what the kernel does. Indices from data must not be negative.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tensorlet.core import dtypes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.traits import UntraceableError
from tensorlet.graph.operation import Output
from tensorlet.passes.static import shape_of


class Tracer(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, tensor: Output) -> None:
        self.tensor = tensor
        self.is_aliased = False
        """Whether an array in its place would share its memory, so that it must not change."""

    shape = property(lambda self: shape_of(self.tensor))
    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    dtype = property(lambda self: self.tensor.dtype.dtype)
    itemsize = property(lambda self: self.dtype.itemsize)
    T = property(lambda self: _transpose(self))

    @staticmethod
    def apply(op_type: str, *inputs: Any, **attrs: Any) -> Any:
        found = getattr(raw, op_type)(*map(_tensor, inputs), **attrs)
        return Tracer(found) if isinstance(found, Output) else list(map(Tracer, found))

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any
    ) -> "Tracer":
        if method == "reduce" and ufunc in _REDUCTIONS:
            options.setdefault("axis", 0)
            found = _reduced(_REDUCTIONS[ufunc], *inputs, **options)
        elif method == "__call__" and ufunc in _UFUNCS and options.keys() <= {"dtype"}:
            found = _elementwise(ufunc, inputs, options.get("dtype"))
        else:
            raise UntraceableError(ufunc.__name__)
        if out is None:
            return found
        if not isinstance(out[0], Tracer) or out[0].is_aliased:
            raise UntraceableError("a change in place")
        out[0].tensor = _broadcast_to(found.astype(out[0].dtype), out[0].shape).tensor
        return out[0]

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Any:
        if function not in _FUNCTIONS:
            raise UntraceableError(function.__name__)
        return _FUNCTIONS[function](*inputs, **options)

    def __getattr__(self, name: str) -> Any:
        """The methods that NumPy also has as functions."""
        function = None if name.startswith("_") else getattr(np, name, None)
        if function not in _FUNCTIONS:
            raise AttributeError(name)
        return partial(_FUNCTIONS[function], self)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise UntraceableError("its data")

    __array__ = __bool__ = __index__ = __float__ = __setitem__ = item = tolist = _refuse

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator["Tracer"]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> "Tracer":
        entries = list(index) if isinstance(index, tuple) else [index]
        named = sum(x is not None and x is not Ellipsis for x in entries)
        rest = next((i for i, x in enumerate(entries) if x is Ellipsis), len(entries))
        entries[rest : rest + 1] = [slice(None)] * (self.ndim - named)
        picks = [i for i, x in enumerate(entries) if isinstance(x, Tracer | np.ndarray | list)]
        if not picks:
            return self._view(Tracer(self.tensor[tuple(entries)]))
        if len(picks) > 1 or any(isinstance(x, int | np.integer) for x in entries):
            raise UntraceableError("several indices")
        indices, entries[picks[0]] = entries[picks[0]], slice(None)
        return _take(self[tuple(entries)], indices, picks[0])

    def _view(self, other: "Tracer") -> "Tracer":
        self.is_aliased = other.is_aliased = True
        return other

    def astype(self, dtype: Any, copy: bool = True) -> "Tracer":
        if self.dtype != dtype:
            return self.apply("Cast", self, DstT=dtypes.of_numpy(np.dtype(dtype)))
        return Tracer(self.tensor) if copy else self

    def view(self, dtype: Any) -> "Tracer":
        if np.dtype(dtype).itemsize != self.itemsize:
            raise UntraceableError("a view of another size")
        return self._view(self.apply("Bitcast", self, type=dtypes.of_numpy(np.dtype(dtype))))

    def reshape(self, *shape: Any) -> "Tracer":
        lengths = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple | list) else shape
        return self._view(self.apply("Reshape", self, _lengths(lengths)))

    def transpose(self, *axes: Any) -> "Tracer":
        return _transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def conj(self) -> "Tracer":
        return self


_apply = Tracer.apply


def _tensor(x: Any) -> Any:
    if isinstance(x, list):
        return list(map(_tensor, x))
    return x.tensor if isinstance(x, Tracer) else x


def _lengths(lengths: Sequence[Any]) -> Any:
    return convert(list(lengths), dtypes.int64)


def _traced(x: Any, dtype: Any = None) -> Tracer:
    if isinstance(x, Tracer):
        return x if dtype is None else x.astype(dtype, copy=False)
    return Tracer(convert(np.array(x, dtype)))


def _kind(x: Any) -> Any:
    """Its dtype, or the type of a Python number, which gives way to the dtypes of arrays."""
    if type(x) in (int, float):
        return type(x)
    return x.dtype if isinstance(x, Tracer) else np.asarray(x).dtype


def _result_type(*items: Any) -> Any:
    return np.result_type(*(x if type(x) in (int, float) else _kind(x) for x in items))


def _promoted(items: Sequence[Any]) -> list[Tracer]:
    dtype = _result_type(*items)
    return [_traced(x, dtype) for x in items]


def _elementwise(ufunc: np.ufunc, inputs: Sequence[Any], dtype: Any) -> Tracer:
    kinds = [_kind(x) if dtype is None else np.dtype(dtype) for x in inputs]
    *taken, _ = ufunc.resolve_dtypes((*kinds, None))
    operands = list(map(_traced, inputs, taken))
    if ufunc in _ON_BOOLS and (taken[0].kind == "b" or ufunc.__name__.startswith("logical")):
        return _apply(_ON_BOOLS[ufunc], *(x.astype(bool) for x in operands))
    rule = _UFUNCS[ufunc]
    return _apply(rule, *operands) if isinstance(rule, str) else rule(*operands)


def _copysign(x: Tracer, y: Tracer) -> Tracer:
    bits = np.dtype(f"i{x.itemsize}")
    sign = np.iinfo(bits).min
    return (x.copy().view(bits) & ~sign | y.copy().view(bits) & sign).view(x.dtype).copy()


def _power(x: Any, y: Tracer) -> Any:
    exponent = y.tensor.spec.value
    if exponent is not None and not exponent.ndim and exponent in range(5):
        return reduce(np.multiply, [x] * int(exponent), np.ones_like(x))
    return _apply("Pow", x, y)


def _on_floats(op_type: str, x: Tracer) -> Tracer:
    return _apply(op_type, x) if x.dtype.kind == "f" else x.copy()


def _predicate(op_type: str, x: Tracer) -> Tracer:
    return _apply(op_type, x if x.dtype.kind == "f" else x.astype(np.float32))


_ON_BOOLS: dict[Any, str] = {
    **dict.fromkeys((np.logical_and, np.bitwise_and, np.multiply, np.minimum), "LogicalAnd"),
    **dict.fromkeys((np.logical_or, np.bitwise_or, np.add, np.maximum), "LogicalOr"),
    **dict.fromkeys((np.logical_not, np.invert), "LogicalNot"),
    **dict.fromkeys((np.logical_xor, np.bitwise_xor), "NotEqual"),
}
_UFUNCS: dict[Any, str | Callable[..., Any]] = _ON_BOOLS | {
    **{getattr(np, x.lower()): x for x in ("Exp", "Expm1", "Log", "Log1p", "Sin", "Cos", "Tanh")},
    **{getattr(np, x.lower()): x for x in ("Sqrt", "Square", "Sign", "Reciprocal", "Abs")},
    **{getattr(np, x.lower()): x for x in ("Less", "Greater", "Equal", "Maximum", "Minimum")},
    **{getattr(np, x.lower()): partial(_on_floats, x) for x in ("Floor", "Ceil", "Rint")},
    **{getattr(np, x.lower()): partial(_predicate, x) for x in ("IsNan", "IsInf", "IsFinite")},
    np.add: "AddV2",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "RealDiv",
    np.floor_divide: lambda x, y: _apply("FloorDiv", x, y) if x.dtype.kind != "f" else x.item(),
    np.remainder: "FloorMod",
    np.negative: "Neg",
    np.less_equal: "LessEqual",
    np.greater_equal: "GreaterEqual",
    np.not_equal: "NotEqual",
    np.bitwise_and: "BitwiseAnd",
    np.bitwise_or: "BitwiseOr",
    np.bitwise_xor: "BitwiseXor",
    np.invert: "Invert",
    np.left_shift: "LeftShift",
    np.right_shift: "RightShift",
    np.matmul: "BatchMatMulV2",
    np.copysign: _copysign,
    np.power: _power,
    np.tan: lambda x: np.sin(x) / np.cos(x),
    np.trunc: lambda x: np.where(x < 0, np.ceil(x), np.floor(x)),
    np.fmax: lambda x, y: np.where((x < y) | (x != x), y, x),
    np.fmin: lambda x, y: np.where((x > y) | (x != x), y, x),
}
_REDUCTIONS = {np.add: "Sum", np.multiply: "Prod", np.maximum: "Max", np.minimum: "Min"}


def _reduced(
    op_type: str,
    x: Tracer,
    axis: Any = None,
    dtype: Any = None,
    keepdims: bool = False,
    initial: Any = None,
) -> Tracer:
    if initial not in (None, {"Max": -math.inf, "Min": math.inf}.get(op_type)):
        raise UntraceableError("an initial value")
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    if dtype is None and op_type not in ("Max", "Min"):
        dtype = getattr(np, op_type.lower())(np.ones(1, x.dtype)).dtype
    return _apply(op_type, _traced(x, dtype), np.array(axes, np.int32), keep_dims=keepdims)


def _transpose(x: Tracer, axes: Any = None) -> Tracer:
    order = normalize_axis_tuple(range(x.ndim)[::-1] if axes is None else axes, x.ndim)
    return x._view(_apply("Transpose", x, np.array(order, np.int32)))


def _rearranged(function: Any, x: Tracer, *axes: Any) -> Tracer:
    """Sees where NumPy puts each axis of an empty array."""
    probe = function(np.empty((0, *range(1, x.ndim))), *axes)
    return _transpose(x, probe.shape)


def _broadcast_to(x: Any, shape: Sequence[int]) -> Tracer:
    x = _traced(x)
    return x if x.shape == tuple(shape) else x._view(_apply("BroadcastTo", x, _lengths(shape)))


def _full_like(x: Tracer, value: Any, dtype: Any = None) -> Tracer:
    return _broadcast_to(_traced(value, dtype or x.dtype), x.shape).copy()


def _where(condition: Any, x: Any, y: Any) -> Tracer:
    return _apply("SelectV2", _traced(condition, bool), *_promoted([x, y]))


def _select(conditions: Sequence[Any], choices: Sequence[Any], default: Any = 0) -> Tracer:
    *choices, found = _promoted([*choices, default])
    for condition, choice in zip(reversed(conditions), reversed(choices), strict=True):
        found = _where(condition, choice, found)
    return found


def _clip(x: Any, low: Any, high: Any) -> Tracer:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def _take(x: Any, indices: Any, axis: int | None = None) -> Tracer:
    x = _traced(x).ravel() if axis is None else _traced(x)
    if _kind(indices) == np.bool_:
        raise UntraceableError("a mask")
    if not isinstance(indices, Tracer):
        indices = np.where(np.less(indices, 0), np.add(indices, x.shape[axis or 0]), indices)
    return _apply("GatherV2", x, indices, normalize_axis_index(axis or 0, x.ndim))


def _take_along_axis(x: Any, indices: Any, axis: int) -> Any:
    x, indices = (_rearranged(np.moveaxis, _traced(each), axis, -1) for each in (x, indices))
    found = _apply("GatherV2", x, indices, x.ndim - 1, batch_dims=x.ndim - 1)
    return np.moveaxis(found, -1, axis)


def _expand_dims(x: Tracer, axis: Any) -> Tracer:
    axes = axis if isinstance(axis, tuple) else (axis,)
    added, lengths = normalize_axis_tuple(axes, x.ndim + len(axes)), iter(x.shape)
    return x.reshape([1 if i in added else next(lengths) for i in range(x.ndim + len(axes))])


def _concatenate(parts: Sequence[Any], axis: int = 0) -> Tracer:
    first, *rest = (part for part in _promoted(parts) if part.size)
    return _apply("ConcatV2", [first, *rest], axis) if rest else first.copy()


def _pad(x: Tracer, margins: Any, constant_values: Any = 0) -> Tracer:
    margins = np.broadcast_to(margins, (x.ndim, 2)).astype(np.int64)
    return _apply("PadV2", x, margins, _traced(constant_values, x.dtype))


def _split(x: Tracer, count: int, axis: int = 0) -> list[Tracer]:
    parts = _apply("Split", normalize_axis_index(axis, x.ndim), x, num_split=count)
    return list(map(x._view, parts))


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{
        getattr(np, name.lower()): partial(_reduced, name)
        for name in ("Sum", "Prod", "Mean", "Max", "Min", "Any", "All")
    },
    np.cumsum: lambda x, axis: _apply("Cumsum", _traced(x, np.ones(1, x.dtype).sum().dtype), axis),
    np.where: _where,
    np.select: _select,
    np.clip: _clip,
    np.copy: lambda x: Tracer(x.tensor),
    np.result_type: _result_type,
    np.full_like: _full_like,
    np.zeros_like: partial(_full_like, value=0),
    np.ones_like: partial(_full_like, value=1),
    np.broadcast_to: _broadcast_to,
    np.reshape: Tracer.reshape,
    np.ravel: lambda x: x.reshape(x.size),
    np.expand_dims: _expand_dims,
    np.transpose: _transpose,
    np.moveaxis: partial(_rearranged, np.moveaxis),
    np.swapaxes: partial(_rearranged, np.swapaxes),
    np.take: _take,
    np.take_along_axis: _take_along_axis,
    np.concatenate: _concatenate,
    np.stack: lambda xs, axis=0: _concatenate([_expand_dims(_traced(x), axis) for x in xs], axis),
    np.split: _split,
    np.pad: _pad,
}
