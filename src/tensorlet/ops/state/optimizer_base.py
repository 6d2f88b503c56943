"""Lets one update formula serve references and resources, with dense and sparse gradients."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, ClassVar

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import check_deadline
from tensorlet.core.registry import Op
from tensorlet.core.resources import Cell, unbox
from tensorlet.core.shapes import Shape
from tensorlet.core.signature import OpSignature
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.array.searching import number_distinct
from tensorlet.ops.array.support import FEW, check_indices, put_rows, stable_order
from tensorlet.ops.loops import loop
from tensorlet.ops.state.variables import are_alike, read_as

_GRADIENT_NAMES = ("grad", "delta")
_CHUNK = 1 << 15

_Update = Callable[[Sequence[Array]], Sequence[Array]]


def dense_forms(*names: str) -> list[str]:
    return [f"{kind}Apply{name}" for name in names for kind in ("", "Resource")]


def all_forms(*names: str) -> list[str]:
    sparse = [f"{kind}SparseApply{name}" for name in names for kind in ("", "Resource")]
    return dense_forms(*names) + sparse


class Optimizer(Op):
    """An op whose inputs are some variables, then scalars, a gradient and perhaps its rows.

    `update` gets the variables' values and the other inputs but the indices, in order, and returns
    the new values.
    """

    T: DType
    ignored = ("use_locking",)
    differentiable = False

    update: Callable[..., Sequence[Array]]
    not_negative: ClassVar[tuple[str, ...]] = ()
    """The scalars that TensorFlow checks."""

    def __init__(self, signature: OpSignature, attrs: Mapping[str, Any], node_name: str = ""):
        super().__init__(signature, attrs, node_name)
        self._count = sum(arg.is_ref or arg.dtype is dtypes.resource for arg in signature.inputs)
        self._names = [arg.name for arg in signature.inputs[self._count :]]
        self._gradient_name = next(name for name in _GRADIENT_NAMES if name in self._names)
        self._gives_reference = bool(signature.outputs)

    def infer(self, *inputs: Spec) -> Shape:
        for name, spec in zip(self._names, inputs[self._count :]):
            if name != self._gradient_name:
                spec.require_rank(int(name == "indices"), name)
        return inputs[0].shape if self._gives_reference else None

    def takes_tensors(self, given: Mapping[str, Any]) -> bool:
        """Whether `update` may be given tensors in place of these arrays or tensors."""
        return True

    def check(self, given: Mapping[str, Array]) -> None:
        for name in self.not_negative:
            if name in given and not given[name] >= 0:
                raise InvalidArgumentError(f"{name} must be 0 or more, but is {given[name]}")

    def run(self, *inputs: Array) -> Array | None:
        return self._run(self._update_in_chunks, inputs)

    def run_with(self, compiled: Callable[..., Any], _: Any, *inputs: Array) -> None:
        given = dict(zip(self._names, inputs[self._count :]))
        can_compile = self.takes_tensors(given) and self.T.is_floating
        self._run(partial(compiled, self.update) if can_compile else self._update_in_chunks, inputs)

    def _update_in_chunks(self, arrays: Sequence[Array]) -> Sequence[Array]:
        """So that the many temporaries stay in the cache."""
        if arrays[0].size <= 2 * _CHUNK:
            return self.update(*arrays)
        flat = [x.ravel() if x.ndim else x for x in arrays]
        results = [np.empty(arrays[0].shape, self.T.dtype) for _ in range(self._count)]
        for start in range(0, arrays[0].size, _CHUNK):
            part = slice(start, start + _CHUNK)
            for result, new in zip(results, self.update(*(x[part] if x.ndim else x for x in flat))):
                result.ravel()[part] = new
        return results

    def _run(self, update: _Update, inputs: Sequence[Array]) -> Array | None:
        cells = [unbox(x, Cell) for x in inputs[: self._count]]
        given = dict(zip(self._names, inputs[self._count :]))
        with ExitStack() as held:
            for cell in sorted(cells, key=id):  # One order for all, so that none waits for ever.
                held.enter_context(cell.lock)
            is_sparse = "indices" in given
            values = [
                held.enter_context(x.changing())
                if is_sparse and x.dtype is self.T
                else read_as(x, self.T)
                for x in cells
            ]
            self.check(given)
            for value in values[1:]:
                shapes.merge(values[0].shape, value.shape, "the shapes of a variable and its slot")
            if is_sparse:
                self._sparse_step(values, given)
            else:
                gradient = given[self._gradient_name]
                what = "the shapes of the variable and gradient"
                shapes.merge(values[0].shape, gradient.shape, what)
                updated = update([*values, *given.values()])
                for cell, old, new in zip(cells, values, updated, strict=True):
                    if new is not old:
                        cell.write(np.asarray(new, self.T.dtype), is_fresh=True)
        return inputs[0] if self._gives_reference else None

    def assigned(self, *inputs: Any) -> Sequence[Any] | None:
        given = dict(zip(self._names, inputs[self._count :]))
        gradient = given.pop(self._gradient_name)
        if not (self.takes_tensors(given) and self.T.is_floating) or "indices" in given:
            return None
        has_scalars = all(x.spec.shape == () for x in given.values())
        fits = has_scalars and are_alike(gradient, *inputs[: self._count])
        return self.update(*inputs) if fits else None

    def _sparse_step(self, values: list[Array], given: dict[str, Array]) -> None:
        indices, gradient = given.pop("indices"), given[self._gradient_name]
        if values[0].ndim == 0:
            raise InvalidArgumentError("the variable is a scalar, so it has no rows")
        wanted = (len(indices), *values[0].shape[1:])
        shapes.merge(wanted, gradient.shape, "the shapes of the rows and of their gradient")
        check_indices(indices, len(values[0]))
        for chosen in _rounds(indices):
            rows = indices[chosen]
            given[self._gradient_name] = gradient.take(chosen, 0)
            updated = self.update(*(value.take(rows, 0) for value in values), *given.values())
            for value, new_rows in zip(values, updated):
                put_rows(value, rows, new_rows)


@loop()
def _count_earlier(numbers: Array, seen: Array, earlier: Array) -> None:
    for i in range(len(numbers)):
        earlier[i] = seen[numbers[i]]
        seen[numbers[i]] += 1


def _rounds(indices: Array) -> Iterator[Array]:
    """The positions of each index's first mention, then of its second: each is a whole step."""
    if 0 < len(indices) <= FEW and len(set(indices.tolist())) == len(indices):
        yield np.arange(len(indices))
        return
    first, numbers = number_distinct(indices)
    earlier = np.empty(len(indices), np.intp)
    _count_earlier(numbers, np.zeros(len(first), np.intp), earlier)
    by_round, start = stable_order(earlier, len(indices)), 0
    for count in np.bincount(earlier).tolist():
        check_deadline()
        yield by_round[start : start + count]
        start += count
