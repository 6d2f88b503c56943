"""Branches, loops and maps with TensorFlow's arguments, and gradients of every kind."""

import functools
from collections.abc import Callable
from typing import Any

import tensorlet as tl
from tensorlet.compat import _parts
from tensorlet.compat._api.tensor_array import TensorArray
from tensorlet.compat._autograph.conversion import converted
from tensorlet.compat._data.dataset import Dataset
from tensorlet.core import dispatch, dtypes, nest
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidValueError
from tensorlet.core.spec import Spec
from tensorlet.graph.tracing import BodyGraph
from tensorlet.models.objects.composites import CompositeSpec
from tensorlet.models.objects.ragged import RaggedTensor, as_rows, length_of
from tensorlet.models.objects.tensors import as_tensorflow, returning_tensorflow

Name = str | None
Branch = Callable[[], Any]


def _single(result: Any) -> Any:
    """TensorFlow 1 takes the list off a branch's only result."""
    return result[0] if type(result) in (list, tuple) and len(result) == 1 else result


def cond(pred: Any, true_fn: Branch, false_fn: Branch, name: Name = None) -> Any:
    return _parts.cond(pred, converted(true_fn), converted(false_fn), name)


def cond_v1(pred: Any, true_fn: Branch, false_fn: Branch, strict: bool = False) -> Any:
    result = cond(pred, true_fn, false_fn)
    return result if strict else _single(result)


def case(
    pred_fn_pairs: Any, default: Branch | None = None, exclusive: bool = False, name: Name = None
) -> Any:
    pairs = list(pred_fn_pairs.items() if isinstance(pred_fn_pairs, dict) else pred_fn_pairs)
    count = tl.reduce_sum(tl.cast([pred for pred, _ in pairs], dtypes.int32))
    if exclusive:
        raw.Assert(count <= 1, ["more than one of the conditions is true"])
    if default is None:
        raw.Assert(count > 0, ["none of the conditions is true"])
        default = pairs.pop()[1]
    for pred, branch in reversed(pairs):
        default = functools.partial(cond_v1, pred, branch, default)
    return default()


def switch_case(
    branch_index: Any, branch_fns: Any, default: Branch | None = None, name: Name = None
) -> Any:
    items = list(branch_fns.items() if isinstance(branch_fns, dict) else branch_fns)
    branches: Any = dict(enumerate(items) if callable(items[0]) else items)
    pairs = [(tl.equal(branch_index, index), branch) for index, branch in branches.items()]
    return case(pairs, default or branches[max(branches)])


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: Any = None,
    name: Name = None,
) -> Any:
    """Shapes may change without `shape_invariants`."""
    test, step = converted(cond), converted(body)
    variables = loop_vars if isinstance(loop_vars, list | tuple) else [loop_vars]
    if maximum_iterations is None:
        result = _parts.while_loop(test, step, variables, name)
    else:

        def counted(count: Any, values: Any) -> Any:
            new = step(*values)
            return count + 1, [new] if _parts.outline([new]) == _parts.outline(values) else new

        limit = convert(maximum_iterations)
        start = tl.zeros_like(limit), variables
        _, result = _parts.while_loop(lambda n, x: (n < limit) & test(*x), counted, start, name)
    if not back_prop:
        result = _parts.pack_as(result, map(tl.stop_gradient, _parts.flatten(result)))
    return result if variables is loop_vars else result[0]


def while_loop_v1(*args: Any, return_same_structure: bool = False, **kwargs: Any) -> Any:
    result = while_loop(*args, **kwargs)
    return result if return_same_structure else _single(result)


def _sweep(step: Callable[[Any, Any], Any], elems: Any, carry: Any, reverse: bool = False) -> Any:
    """`carry, y = step(carry, row)` for each row. Gives the last carry, and the stacked `y`s."""
    rows = [convert(leaf) for leaf in nest.flatten(elems)]
    count = tl.shape(rows[0])[0] if rows[0].shape[0] is None else rows[0].shape[0]

    def row_at(index: Any) -> Any:
        index = count - 1 - index if reverse else index
        return index, as_tensorflow(nest.pack_as(elems, [tl.gather(x, index) for x in rows]))

    if not isinstance(dispatch.builder_for(rows), tl.Graph) and count:
        ys = []
        for index in range(count):
            carry, y = step(carry, row_at(index)[1])
            ys.append(y)
        columns = zip(*map(nest.flatten, ys[::-1] if reverse else ys))
        return carry, nest.pack_as(ys[0], map(tl.stack, columns))

    # A trace that is thrown away tells what lists the loop has to carry.
    with BodyGraph(
        dispatch.state.graphs[-1] if dispatch.state.graphs else None
    ).recording() as trial:
        row = [trial.add_argument(Spec(x.dtype, x.shape[1:].dims)) for x in rows]
        sample = nest.map_leaves(convert, step(carry, as_tensorflow(nest.pack_as(elems, row)))[1])
    lists = [TensorArray(y.dtype, count, element_shape=y.shape) for y in nest.flatten(sample)]

    def body(index: Any, carry: Any, lists: list[TensorArray]) -> Any:
        place, row = row_at(index)
        carry, y = step(carry, row)
        return index + 1, carry, [a.write(place, x) for a, x in zip(lists, nest.flatten(y))]

    _, carry, lists = _parts.while_loop(lambda index, *_: index < count, body, (0, carry, lists))
    first = rows[0].shape[:1]
    stacked = [tl.ensure_shape(array.stack(), first + array.element_shape) for array in lists]
    return carry, nest.pack_as(sample, stacked)


def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: Name = None,
    fn_output_signature: Any = None,
) -> Any:
    """The results have the dtypes and the structure that `fn` gives them."""
    declared = nest.flatten(dtype if fn_output_signature is None else fn_output_signature)
    is_ragged = any(isinstance(x, RaggedTensor) for x in nest.flatten(elems))
    if is_ragged or any(isinstance(spec, CompositeSpec) for spec in declared):
        return _map_ragged(fn, elems)
    fn = converted(fn)
    return _sweep(lambda _, row: ((), fn(row)), elems, ())[1]


def _map_ragged(fn: Callable[[Any], Any], elems: Any) -> Any:
    leaves = [as_rows(leaf) for leaf in nest.flatten(elems)]
    rows = Dataset.from_tensor_slices(tuple(leaves))
    results = rows.map(lambda *row: converted(fn)(nest.pack_as(elems, row)))
    return results.ragged_batch(length_of(leaves[0])).get_single_element()


def vectorized_map(
    fn: Callable[[Any], Any], elems: Any, fallback_to_while_loop: bool = True, warn: bool = True
) -> Any:
    return map_fn(fn, elems)


def _started(elems: Any, initializer: Any, reverse: bool) -> tuple[Any, Any]:
    """The rows that are left, and the first accumulator."""
    elems = nest.map_leaves(convert, elems)
    if initializer is not None:
        return elems, nest.map_leaves(convert, initializer)
    rest, first = (slice(-1), -1) if reverse else (slice(1, None), 0)
    return nest.map_leaves(lambda x: x[rest], elems), nest.map_leaves(lambda x: x[first], elems)


def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: Name = None,
) -> Any:
    rest, first = _started(elems, initializer, reverse)
    fn = converted(fn)
    _, ys = _sweep(lambda total, row: (fn(total, row),) * 2, rest, first, reverse)
    if initializer is not None:
        return ys
    pairs = zip(nest.flatten(first), nest.flatten(ys))
    return nest.pack_as(
        ys, [tl.concat([y, x[None]] if reverse else [x[None], y], 0) for x, y in pairs]
    )


def _fold(reverse: bool) -> Callable[..., Any]:
    def fold(fn: Callable[[Any, Any], Any], elems: Any, initializer: Any = None) -> Any:
        rest, first = _started(elems, initializer, reverse)
        return _sweep(lambda total, row: (converted(fn)(total, row), ()), rest, first, reverse)[0]

    return fold


foldl, foldr = _fold(reverse=False), _fold(reverse=True)


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    *,
    stop_gradients: Any = None,
    unconnected_gradients: str = "none",
) -> list[Any]:
    if stop_gradients:
        raise InvalidValueError("stop_gradients is not supported; use tf.stop_gradient")
    sources = nest.flatten(xs)
    handles = [x.handle if hasattr(x, "snapshot") else x for x in sources]
    found = tl.gradients(ys, handles, grad_ys)
    if unconnected_gradients == "zero":
        found = [tl.zeros_like(x) if dx is None else dx for x, dx in zip(sources, found)]
    return found


def custom_gradient(f: Callable[..., Any] | None = None) -> Any:
    if f is None:
        return custom_gradient

    @functools.wraps(f, updated=())
    def on_tensorflow_tensors(*args: Any, **kwargs: Any) -> Any:
        result, rule = f(*as_tensorflow(args), **kwargs)
        return result, functools.wraps(rule)(lambda *dys, **more: rule(*as_tensorflow(dys), **more))

    return returning_tensorflow(tl.custom_gradient(on_tensorflow_tensors))


def recompute_grad(f: Callable[..., Any]) -> Callable[..., Any]:
    """It trades time for memory in TensorFlow, and changes no result."""
    return f


def grad_pass_through(f: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: x - tl.stop_gradient(x) + tl.stop_gradient(f(x))
