"""What rewritten functions call. Each is plain Python, unless it meets a tensor of a graph."""

import contextlib
import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import tensorlet as tl
from tensorlet.compat import _parts
from tensorlet.compat._autograph import conversion
from tensorlet.compat._autograph.rewriting import FLAG, RESULT
from tensorlet.compat._data.iterators import OwnedIterator
from tensorlet.compat._data.structure import HasVariant
from tensorlet.core import dispatch, dtypes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidArgumentError, InvalidTypeError
from tensorlet.graph import control_flow
from tensorlet.graph.operation import Operation
from tensorlet.models.objects.ragged import RaggedTensor, length_of
from tensorlet.models.objects.tensors import as_tensorflow

Block = Callable[..., None]

_UNSET: Any = type("Unset", (), {})()
_MOST_GUARDED_ITERATIONS = 1000


class State:
    """The variables, attributes and items that a block assigns."""

    def __init__(self, mention: Any, live: Sequence[str], places: Sequence[Any]) -> None:
        """`mention` is a function that names the variables. `live` are read outside the block."""
        self._cells = dict(zip(mention.__code__.co_freevars, mention.__closure__ or ()))
        self._places = {
            f"{key!r} ({index})": (*rest, key) for index, (*rest, key) in enumerate(places)
        }
        self.live = {*live, *self._places}

    def read(self) -> dict[str, Any]:
        values = dict.fromkeys([*self._cells, *self._places], _UNSET)
        for name, cell in self._cells.items():
            with contextlib.suppress(ValueError):
                values[name] = cell.cell_contents
        for name, (owner, kind, key) in self._places.items():
            with contextlib.suppress(AttributeError, LookupError):
                values[name] = owner()[key] if kind == "item" else getattr(owner(), key)
        return values

    def write(self, values: dict[str, Any]) -> None:
        present = self.read()
        for name, value in as_tensorflow(values).items():
            if value is present[name]:
                continue
            if name in self._cells:
                owner, kind, key = self._cells[name], "attr", "cell_contents"
            else:
                find_owner, kind, key = self._places[name]
                owner = find_owner()
            if value is _UNSET:
                getattr(owner, f"__del{kind}__")(key)
            else:
                getattr(owner, f"__set{kind}__")(key, value)


def _is_staged(value: Any) -> bool:
    """Whether it has no value while a function is traced."""
    if isinstance(value, tl.Variable | dispatch.Wrapper):
        return isinstance(dispatch.builder_for(()), tl.Graph)
    return isinstance(value, dispatch.Symbol) and value.graph is not None


def _truth(value: Any) -> Any:
    if not _is_staged(value):
        return bool(value)
    x = convert(value)
    return x if x.dtype.is_bool else raw.NotEqual(x, tl.zeros_like(x))


def _is_carried(value: Any) -> bool:
    """Whether tensors can stand for it."""
    kinds = (dispatch.Symbol, dispatch.Wrapper, np.ndarray, np.generic, int, float, str, bytes)
    return all(leaf is None or isinstance(leaf, kinds) for leaf in _parts.flatten(value))


def _filler(like: Any) -> Any:
    """Zeros for a value that is never read on this path."""

    def zeros(leaf: Any) -> Any:
        if not _is_staged(leaf):
            return leaf
        if leaf.dtype is dtypes.variant:
            return raw.OptionalNone()
        return tl.zeros([length or 0 for length in leaf.spec.shape or ()], leaf.dtype)

    return _parts.pack_as(like, map(zeros, _parts.flatten(like)))


def _are_alike(a: Any, b: Any) -> bool:
    if not (_is_carried(a) and _is_carried(b)) or _parts.outline(a) != _parts.outline(b):
        return False
    pairs = zip(_parts.flatten(a), _parts.flatten(b))
    try:
        with tl.Graph().as_default():
            return all(_dtype_of(x, y) is _dtype_of(y, x) for x, y in pairs if x is not None)
    except InvalidArgumentError:
        return False


def _dtype_of(value: Any, beside: Any) -> Any:
    if (typed := dispatch.first_symbol(value)) is not None:
        return typed.dtype
    return convert(value, getattr(dispatch.first_symbol(beside), "dtype", None)).dtype


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and isinstance(a, int | float | str | bytes) and a == b)


def if_(test: Any, then: Block, otherwise: Block, make_state: Callable[[], State]) -> None:
    if not _is_staged(test):
        (then if test else otherwise)()
        return
    state, pred = make_state(), convert(_truth(test))
    before, ends = state.read(), []
    blocks = [control_flow.Block(pred.graph), control_flow.Block(pred.graph)]
    for block, branch in zip(blocks, (then, otherwise)):
        with block.recording():
            branch()
        ends.append({k: None if isinstance(v, Operation) else v for k, v in state.read().items()})
        state.write(before)
    for block, own, other in zip(blocks, ends, ends[::-1]):
        has_jumped = any(name.startswith(FLAG) and own[name] is True for name in own)
        for name, value in own.items():
            is_unread = value is None and name == RESULT and not has_jumped
            if (is_unread or (value is _UNSET and has_jumped)) and _is_carried(other[name]):
                with block.recording():
                    own[name] = _filler(other[name])
    after, merged = {}, []
    for name, value in ends[0].items():
        if _is_same(value, ends[1][name]):
            after[name] = value
        elif _are_alike(value, ends[1][name]):
            merged.append(name)
        elif name == RESULT:
            raise InvalidTypeError(f"the branches return {value!r} and {ends[1][name]!r}")
        else:
            after[name] = _UNSET  # That is an error only if it is read.
    results = [_parts.flatten([end[name] for name in merged]) for end in ends]
    outputs = control_flow.add_if(pred.graph, pred, blocks, results)
    values = _parts.pack_as([ends[0][name] for name in merged], outputs if results[0] else ())
    state.write(after | dict(zip(merged, values)))


class _NeedsStartError(Exception):
    """A loop gives values to variables that had none. It has zeros for them to start from."""


def _stage_loop(own: Any, step: Callable[..., Any], state: State) -> None:
    """Repeats `own = step(*own)` while `own[0]` holds, and carries the state along."""
    before = state.read()
    names = [k for k, value in before.items() if value is not None and _is_carried(value)]

    def body(own: Any, values: list[Any]) -> Any:
        state.write(before | dict(zip(names, values)))
        own, after = step(*own), state.read()
        changed = [k for k in after if k not in names and not _is_same(after[k], before[k])]
        if new := {k: after[k] for k in changed if k in state.live or before[k] is not _UNSET}:
            if all((before[k] is None or before[k] is _UNSET) and _is_carried(new[k]) for k in new):
                raise _NeedsStartError(new)
            raise InvalidTypeError(f"a loop on tensors cannot change {', '.join(new)}")
        return own, [after[name] for name in names]

    try:
        _, values = _parts.while_loop(
            lambda own, _: own[0], body, (own, [before[name] for name in names])
        )
    except _NeedsStartError as error:
        state.write(before | {name: _filler(like) for name, like in error.args[0].items()})
        _stage_loop(own, step, state)
    else:
        state.write(before | dict(zip(names, values)))


def while_(test: Callable[[], Any], body: Block, make_state: Callable[[], State]) -> None:
    while not _is_staged(proceeds := test()):
        if not proceeds:
            return
        body()

    def step(_: Any) -> list[Any]:
        body()
        return [_truth(test())]

    _stage_loop([_truth(proceeds)], step, make_state())


def for_(items: Any, test: Callable[[], Any], body: Block, make_state: Callable[[], State]) -> None:
    is_in_graph = isinstance(dispatch.builder_for(()), tl.Graph)
    if is_in_graph and isinstance(items, HasVariant | OwnedIterator):
        iterator = iter(items)  # type: ignore[arg-type]

        def read(_: Any) -> list[Any]:
            element = iterator.get_next_as_optional()
            if_(element.has_value(), lambda: body(element.get_value()), lambda: None, make_state)
            return [and_(element.has_value(), test)]

        _stage_loop([_truth(test())], read, make_state())
    elif is_in_graph and isinstance(items, dispatch.Symbol | RaggedTensor):
        rows = items if isinstance(items, RaggedTensor) else convert(items)
        count = tl.cast(length_of(rows), dtypes.int32)

        def index(_: Any, place: Any) -> list[Any]:
            body(as_tensorflow(rows[place]))
            return [raw.LogicalAnd(place + 1 < count, _truth(test())), place + 1]

        _stage_loop([raw.LogicalAnd(count > 0, _truth(test())), 0], index, make_state())
    else:
        guarded, remaining = itertools.count(), iter(items)
        while _is_staged(proceeds := test()) or proceeds:
            if (item := next(remaining, _UNSET)) is _UNSET:
                return
            if _is_staged(proceeds) and next(guarded) > _MOST_GUARDED_ITERATIONS:
                raise InvalidTypeError("a long Python loop ends on a tensor; loop over tf.range")
            if_(proceeds, functools.partial(body, item), lambda: None, make_state)


def choose(test: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    if not _is_staged(test):
        return then() if test else otherwise()
    return as_tensorflow(_parts.cond(_truth(test), then, otherwise))


def and_(a: Any, b: Callable[[], Any]) -> Any:
    return choose(a, lambda: _truth(b()), lambda: False) if _is_staged(a) else a and b()


def or_(a: Any, b: Callable[[], Any]) -> Any:
    return choose(a, lambda: True, lambda: _truth(b())) if _is_staged(a) else a or b()


def not_(a: Any) -> Any:
    return as_tensorflow(raw.LogicalNot(_truth(a))) if _is_staged(a) else not a


def asserted(test: Any) -> Any:
    if not _is_staged(test):
        return test
    raw.Assert(_truth(test), ["an assert statement failed"])
    return True


def _length(x: Any) -> Any:
    return tl.shape(x)[0] if x.shape[0] is None else x.shape[0]


def _as_number(dtype: str, x: Any) -> Any:
    return tl.strings.to_number(x, dtype) if x.dtype is dtypes.string else tl.cast(x, dtype)


def _enumerated(dataset: Any, start: Any = 0) -> Any:
    return dataset.enumerate(start)


_ON_TENSORS: dict[Any, Callable[..., Any]] = {
    float: functools.partial(_as_number, "float32"),
    int: functools.partial(_as_number, "int32"),
    len: _length,
    max: lambda *xs: functools.reduce(tl.maximum, xs) if xs[1:] else tl.reduce_max(xs[0], 0),
    min: lambda *xs: functools.reduce(tl.minimum, xs) if xs[1:] else tl.reduce_min(xs[0], 0),
    range: lambda *bounds: tl.range(*bounds),
}
_ON_DATASETS: dict[Any, Callable[..., Any]] = {
    enumerate: _enumerated,
    len: operator.methodcaller("cardinality"),
    zip: lambda *datasets: datasets[0].zip(datasets),
}
_BUILTINS = {id(builtin) for builtin in (*_ON_TENSORS, *_ON_DATASETS)}


def _call_builtin(builtin: Any, *args: Any, **kwargs: Any) -> Any:
    if builtin in _ON_DATASETS and args and isinstance(args[0], HasVariant):
        return _ON_DATASETS[builtin](*args, **kwargs)
    if builtin in _ON_TENSORS and any(map(_is_staged, args)):
        return as_tensorflow(_ON_TENSORS[builtin](*args, **kwargs))
    return builtin(*args, **kwargs)


def converted(func: Any) -> Any:
    is_builtin = id(func) in _BUILTINS
    return functools.partial(_call_builtin, func) if is_builtin else conversion.converted(func)
