"""Branches and loops: nodes in a trace, and plain Python on eager tensors."""

import builtins
import functools
from collections.abc import Callable, Sequence
from typing import Any

from keras.src import tree
from keras.src.backend.common.backend_utils import canonicalize_axis, slice_along_axis

import tensorlet as tl
from keras_tensorlet.src.ops.tensors import cast, convert_to_tensor, shape
from tensorlet.core import dispatch, nest
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidTypeError, InvalidValueError
from tensorlet.graph.tracing import BodyGraph

__all__ = [
    "associative_scan",
    "cond",
    "fori_loop",
    "map",
    "scan",
    "switch",
    "vectorized_map",
    "while_loop",
]

Function = Callable[..., Any]


def tensors_in(structure: Any) -> Any:
    return nest.map_leaves(lambda x: None if x is None else convert_to_tensor(x), structure)


def is_traced(structure: Any) -> bool:
    return isinstance(dispatch.builder_for(nest.flatten(structure)), tl.Graph)


def rehearse(function: Function, *args: Any) -> Any:
    """What `function` returns, for its dtypes and shapes. None of its ops will run."""
    with BodyGraph().recording():
        return tensors_in(function(*args))


def cond(pred: Any, true_fn: Function, false_fn: Function) -> Any:
    if isinstance(pred, bool):
        return true_fn() if pred else false_fn()
    return tl.cond(cast(pred, "bool"), true_fn, false_fn)


def switch(index: Any, branches: Sequence[Function], *operands: Any) -> Any:
    """An index out of range takes the nearest branch."""
    index, middle = cast(index, "int32"), len(branches) // 2
    if not middle:
        return branches[0](*operands)
    return tl.cond(
        index < middle,
        lambda: switch(index, branches[:middle], *operands),
        lambda: switch(index - middle, branches[middle:], *operands),
    )


def while_loop(
    cond: Function, body: Function, loop_vars: Any, maximum_iterations: Any = None
) -> Any:
    is_sequence = isinstance(loop_vars, list | tuple)
    start = tensors_in(tuple(loop_vars) if is_sequence else (loop_vars,))

    def proceeds(count: Any, values: Any) -> Any:
        holds = cast(cond(*values), "bool")
        if maximum_iterations is None:
            return holds
        return holds & (count < cast(maximum_iterations, "int32"))

    def step(count: Any, values: Any) -> Any:
        return count + 1, nest.pack_as(start, nest.flatten(body(*values)))

    _, final = tl.while_loop(proceeds, step, (0, start))
    return final if is_sequence else final[0]


def fori_loop(lower: Any, upper: Any, body_fun: Function, init_val: Any) -> Any:
    if isinstance(lower, int) and isinstance(upper, int) and not is_traced(init_val):
        indices = range(lower, upper)
        return functools.reduce(lambda x, i: body_fun(i, x), indices, tensors_in(init_val))

    def step(index: Any, value: Any) -> Any:
        return index + 1, body_fun(index, value)

    return while_loop(lambda index, _: index < upper, step, (lower, init_val))[1]


def scan(
    f: Function,
    init: Any,
    xs: Any = None,
    length: Any = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Any, Any]:
    if not callable(f):
        raise InvalidTypeError(f"`f` should be a callable. Received: f={f}")
    if not isinstance(unroll, bool) and not (isinstance(unroll, int) and unroll > 0):
        raise InvalidValueError(
            f"`unroll` must be an positive integer or boolean. Received: unroll={unroll}"
        )
    if xs is None and length is None:
        raise InvalidValueError("Got no `xs` to scan over and `length` not provided.")
    init, xs = tensors_in(init), tensors_in(xs)
    counts = [shape(x)[0] for x in nest.flatten(xs) if x is not None]
    counts += [] if length is None else [length]
    known = {count for count in counts if isinstance(count, int)}
    if len(known) > 1:
        raise InvalidValueError(f"`xs` and `length` must agree on one length, not {sorted(known)}")
    count = next(iter(known), counts[0])
    if reverse:
        xs = _each(lambda x: x[::-1], xs)
    is_unrolled = known and count and (unroll is True or not is_traced([init, xs]))
    carry, ys = (_unrolled_scan if is_unrolled else _looped_scan)(f, init, xs, count)
    return carry, _each(lambda y: y[::-1], ys) if reverse else ys


def _each(function: Function, structure: Any) -> Any:
    return nest.map_leaves(lambda x: None if x is None else function(x), structure)


def _unrolled_scan(f: Function, carry: Any, xs: Any, count: int) -> tuple[Any, Any]:
    steps = []
    for index in range(count):
        carry, y = f(carry, _each(lambda x, index=index: x[index], xs))
        steps.append(nest.flatten(tensors_in(y)))
    stacked = [None if items[0] is None else raw.Pack(items) for items in zip(*steps)]
    return carry, nest.pack_as(y, stacked)


def _looped_scan(f: Function, init: Any, xs: Any, count: Any) -> tuple[Any, Any]:
    """Goes through tensor lists, which is the form that the compiler knows as a scan."""
    readers = _each(_reader, xs)
    _, sample = rehearse(lambda: f(init, _each(lambda read: read(0), readers)))
    outputs = [y for y in nest.flatten(sample) if y is not None]
    lists = [
        raw.TensorListReserve(_item_shape(y.shape), count, element_dtype=y.dtype) for y in outputs
    ]

    def step(index: Any, carried: list[Any], lists: list[Any]) -> Any:
        carry, ys = f(_refilled(init, carried), _each(lambda read: read(index), readers))
        written = [raw.TensorListSetItem(old, index, y) for old, y in zip(lists, _present(ys))]
        return index + 1, _present(carry), written

    _, carried, lists = tl.while_loop(
        lambda index, *_: index < count, step, (0, _present(init), lists)
    )
    stacked = []
    for items, y in zip(lists, outputs):
        stacked.append(raw.TensorListStack(items, _item_shape(y.shape), element_dtype=y.dtype))
        if stacked[-1].graph is not None:
            stacked[-1].set_shape([count if isinstance(count, int) else None, *y.shape])
    return _refilled(init, carried), _refilled(sample, stacked)


def _present(structure: Any) -> list[Any]:
    return [x for x in nest.flatten(structure) if x is not None]


def _refilled(structure: Any, tensors: Sequence[Any]) -> Any:
    remaining = iter(tensors)
    return _each(lambda _: next(remaining), structure)


def _item_shape(dims: Any) -> Any:
    return tl.constant([-1 if length is None else length for length in dims], tl.int32)


def _reader(x: Any) -> Function:
    item_shape = _item_shape(x.shape[1:])
    items = raw.TensorListFromTensor(x, item_shape)
    return functools.partial(
        raw.TensorListGetItem, items, element_shape=item_shape, element_dtype=x.dtype
    )


def map(f: Function, xs: Any) -> Any:
    return scan(lambda _, x: (None, f(x)), None, xs)[1]


def vectorized_map(function: Function, elements: Any) -> Any:
    return map(function, elements)


def associative_scan(f: Function, elems: Any, reverse: bool = False, axis: int = 0) -> Any:
    """Hillis and Steele's scan: each pass joins the items that are twice as far apart."""
    if not callable(f):
        raise InvalidTypeError(f"`f` should be a callable. Received: f={f}")
    items = [convert_to_tensor(x) for x in tree.flatten(elems)]
    axis = canonicalize_axis(axis, items[0].ndim)
    if len({x.shape[axis] for x in items} - {None}) > 1:
        raise InvalidValueError(
            "Array inputs to associative_scan must have the same first dimension. "
            f"Received the shapes {[x.shape for x in items]}"
        )
    count = shape(items[0])[axis]

    def joined(distance: Any, items: list[Any]) -> Any:
        def part(start: Any, stop: Any) -> list[Any]:
            return [slice_along_axis(x, start, stop, axis=axis) for x in items]

        pair = (part(0, -distance), part(distance, None))
        tails = tree.flatten(f(*(tree.pack_sequence_as(elems, side) for side in pair)))
        return distance * 2, [tl.concat(both, axis) for both in zip(part(0, distance), tails)]

    def turned(items: list[Any]) -> list[Any]:
        return [tl.reverse(x, [axis]) for x in items] if reverse else items

    distance, items = 1, turned(items)
    if isinstance(count, int):
        while distance < count:
            distance, items = joined(distance, items)
    else:
        _, final = tl.while_loop(lambda distance, _: distance < count, joined, (1, items))
        items = list(builtins.map(tl.ensure_shape, final, (x.shape for x in items)))
    return tree.pack_sequence_as(elems, turned(items))
