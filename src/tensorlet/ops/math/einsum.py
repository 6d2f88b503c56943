"""Einstein summation over one or two operands."""

import math
import re
import string
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError, InvalidValueError
from tensorlet.core.lengths import array_of
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dim, Dims, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import Gradients, conj, unbroadcast

Labels: TypeAlias = list[str | int]
"""One per axis: a letter, or for an axis of the ellipsis its place from the end, as -1, -2, ..."""

ELLIPSIS = "..."
_SUBSCRIPT = re.compile(r"[^.]*(\.\.\.)?[^.]*")


def _distinct(labels: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(labels))


def _letters(subscript: str) -> str:
    return subscript.replace(ELLIPSIS, "")


def _expand(subscript: str, hidden_rank: int) -> Labels:
    before, ellipsis, after = subscript.partition(ELLIPSIS)
    return [*before, *(range(-hidden_rank, 0) if ellipsis else ()), *after]


@op("Einsum", traits=Trait.HEAVY | Trait.ROUNDS_ONCE)
class Einsum(Op):
    equation: bytes
    N: int
    widens = True

    def __post_init__(self) -> None:
        text = self.equation.decode("latin-1")
        inputs, arrow, self.result = text.replace(" ", "").partition("->")
        self.subscripts = inputs.split(",")
        parts = [*self.subscripts, self.result]
        if not arrow or "->" in self.result or not all(map(_SUBSCRIPT.fullmatch, parts)):
            raise InvalidValueError(f"{text!r} is not an equation such as 'ab,bc->ac'")
        if len(self.subscripts) != self.N or self.N > 2:
            raise InvalidValueError(
                f"{text!r} has {len(self.subscripts)} operands and the op has {self.N} inputs; "
                "both must be 1, or both 2"
            )
        unknown = set(_letters(self.result)) - set("".join(self.subscripts))
        if unknown:
            raise InvalidArgumentError(f"in {text!r}, no input has the label {min(unknown)!r}")

    def labels(self, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
        """The labels of the inputs' axes, and of the result's."""
        hidden = [rank - len(_letters(s)) for s, rank in zip(self.subscripts, ranks)]
        for subscript, rank, extra in zip(self.subscripts, ranks, hidden):
            if extra < 0 or (extra and ELLIPSIS not in subscript):
                raise InvalidArgumentError(f"{subscript!r} does not fit an input of rank {rank}")
        if max(hidden) and ELLIPSIS not in self.result:
            raise InvalidArgumentError("the inputs' ellipsis stands for axes that the result lacks")
        return list(map(_expand, self.subscripts, hidden)), _expand(self.result, max(hidden))

    def infer(self, inputs: list[Spec]) -> Shape:
        known: list[Dims] = []
        for subscript, x in zip(self.subscripts, inputs):
            if x.shape is None and ELLIPSIS in subscript:
                return None
            known.append((None,) * len(subscript) if x.shape is None else x.shape)
        labels, result = self.labels(list(map(len, known)))
        lengths: dict[Any, Dim] = {}
        hidden: Shape = ()
        for own, dims in zip(labels, known):
            for label, length in zip(own, dims):
                if isinstance(label, str):
                    what = f"the lengths of the axes {label!r}"
                    lengths[label] = shapes.merge_dims(lengths.get(label), length, what)
            own_hidden = tuple(n for label, n in zip(own, dims) if isinstance(label, int))
            hidden = shapes.broadcast(hidden, own_hidden)
        lengths.update(enumerate(hidden or (), -len(hidden or ())))
        return tuple(lengths[label] for label in result)

    def run(self, inputs: list[Array]) -> Array:
        if len(inputs) == 2:
            a, b = inputs
            if (plan := _matmul_plan(self, a.shape, b.shape)) is not None:
                (left, rows), (right, columns), (lengths, order) = plan
                product = a.transpose(left).reshape(rows) @ b.transpose(right).reshape(columns)
                return product.reshape(lengths).transpose(order)
        labels, result = self.labels([x.ndim for x in inputs])
        every_label = _distinct(label for own in labels for label in own)

        def numbered(own: Labels) -> list[int]:
            return [every_label.index(label) for label in own]

        distinct = _distinct(result)
        arguments: list[Any] = [
            item for x, own in zip(inputs, labels) for item in (x, numbered(own))
        ]
        is_product = len(inputs) == 2 and all(x.size for x in inputs)
        values = np.asarray(np.einsum(*arguments, numbered(distinct), optimize=is_product))
        if distinct == result:
            return values
        inflated = np.zeros([values.shape[distinct.index(label)] for label in result], values.dtype)
        np.einsum(inflated, numbered(result), numbered(distinct))[...] = values
        return inflated

    def gradient(self, dy: Any, y: Any, inputs: list[Any]) -> Gradients:
        subscripts, result = self._without_needless_ellipsis([x.rank for x in inputs])

        def by_input(index: int) -> Any:
            others = [
                (conj(x), s) for i, (x, s) in enumerate(zip(inputs, subscripts)) if i != index
            ]
            return _input_gradient(inputs[index], subscripts[index], [(dy, result), *others])

        return ([lambda index=index: by_input(index) for index in range(self.N)],)

    def _without_needless_ellipsis(self, ranks: list[Any]) -> tuple[list[str], str]:
        """Spells the ellipsis in letters if nothing broadcasts, so that it can be summed over."""
        if None in ranks:
            return self.subscripts, self.result
        labels, result = self.labels(ranks)
        if sum(-1 in own for own in labels) > 1:
            return self.subscripts, self.result
        spare = [letter for letter in string.ascii_letters if letter.encode() not in self.equation]

        def spell(own: Labels) -> str:
            return "".join(spare[label] if isinstance(label, int) else label for label in own)

        return list(map(spell, labels)), spell(result)

    def decompose(self, inputs: list[Any]) -> Any:
        labels, result = self.labels([x.rank for x in inputs])
        if any(len(set(own)) < len(own) for own in (*labels, result)):
            return None
        if any(x.spec.size == 0 for x in inputs):
            return None
        terms = [_Term(x, own) for x, own in zip(inputs, labels)]
        if len(terms) == 2:
            a, b = terms
            a, b = a.summed_to([*result, *b.labels]), b.summed_to([*result, *a.labels])
            term = _contract(a, b, result)
        else:
            term = terms[0].summed_to(result)
        return term.grouped([[label] for label in result])


@lru_cache(maxsize=256)
def _matmul_plan(einsum: Einsum, a_shape: tuple[int, ...], b_shape: tuple[int, ...]) -> Any:
    """How to transpose and reshape the operands and their product, if one matmul does it all."""
    (a, b), result = einsum.labels([len(a_shape), len(b_shape)])
    lengths = dict(zip(a + b, a_shape + b_shape))
    batch = [label for label in a if label in b and label in result]
    inner = [label for label in a if label in b and label not in result]
    rows, columns = [x for x in a if x not in b], [x for x in b if x not in a]
    labels = batch + rows + columns
    repeats = any(len(set(own)) < len(own) for own in (a, b, result))
    broadcasts = tuple(map(lengths.get, a)) != a_shape
    if repeats or broadcasts or not inner or len(labels) != len(result):
        return None

    def grouped(own: Labels, *groups: Labels) -> tuple[list[int], list[int]]:
        order = [own.index(label) for group in groups for label in group]
        return order, [math.prod(lengths[label] for label in group) for group in groups]

    last = [lengths[label] for label in labels], [labels.index(label) for label in result]
    return grouped(a, batch, rows, inner), grouped(b, batch, inner, columns), last


def _einsum(operands: Sequence[tuple[Any, str]], result: str) -> Any:
    tensors, subscripts = zip(*operands)
    if subscripts == (result,) and len(set(_letters(result))) == len(_letters(result)):
        return tensors[0]
    return raw.Einsum(list(tensors), equation=f"{','.join(subscripts)}->{result}")


def _input_gradient(x: Any, subscript: str, factors: list[tuple[Any, str]]) -> Any:
    """The gradient for `x`: the product of `dy` and the other operand, in the layout of `x`."""
    elsewhere = "".join(other for _, other in factors)
    shared = "".join(_distinct(c for c in _letters(subscript) if c in elsewhere))
    summed = "".join(_distinct(c for c in _letters(subscript) if c not in elsewhere))
    own_ellipsis = ELLIPSIS if ELLIPSIS in subscript else ""
    if ELLIPSIS in elsewhere:
        like = _einsum([(x, subscript)], own_ellipsis + shared)
        gradient = unbroadcast(_einsum(factors, ELLIPSIS + shared), like)
    else:
        gradient = _einsum(factors, shared)
    operands = [(gradient, own_ellipsis + shared)]
    if summed:
        ones = raw.OnesLike(_einsum([(x, subscript)], own_ellipsis + summed))
        operands.append((ones, own_ellipsis + summed))
    return _einsum(operands, subscript)


class _Term:
    """A tensor of static shape whose elements lie in the order of `labels`.

    Axes of length 1 have no label, which also does for broadcasting. The tensor's own shape may
    group the axes in any way; it is changed only when that is needed.
    """

    def __init__(self, tensor: Any, labels: Labels, dims: Sequence[int] | None = None) -> None:
        self.tensor = tensor
        pairs = zip(labels, tensor.spec.shape if dims is None else dims)
        self.lengths = {label: length for label, length in pairs if length != 1}
        self.labels = list(self.lengths)

    def grouped(self, groups: Sequence[Labels]) -> Any:
        """The tensor with one axis for each group of labels."""
        tensor = self.tensor
        order = [label for group in groups for label in group if label in self.lengths]
        if order != self.labels:
            tensor = _reshape(tensor, list(self.lengths.values()))
            tensor = raw.Transpose(tensor, [self.labels.index(label) for label in order])
        dims = [math.prod(self.lengths.get(label, 1) for label in group) for group in groups]
        return _reshape(tensor, dims)

    def summed_to(self, wanted: Labels) -> "_Term":
        axes = [axis for axis, label in enumerate(self.labels) if label not in wanted]
        if not axes:
            return self
        tensor = raw.Sum(self.grouped([[label] for label in self.labels]), axes)
        return _Term(tensor, [label for label in self.labels if label in wanted])


def _reshape(tensor: Any, dims: list[int]) -> Any:
    return (
        tensor
        if tensor.spec.shape == tuple(dims)
        else raw.Reshape(tensor, array_of(dims, np.int32))
    )


def _contract(a: _Term, b: _Term, result: Labels) -> _Term:
    batch = [label for label in a.labels if label in b.labels and label in result]
    inner = [label for label in a.labels if label in b.labels and label not in result]
    rows = [label for label in a.labels if label not in b.labels]
    columns = [label for label in b.labels if label not in a.labels]
    if not inner:
        axes = [[label] for label in result]
        return _Term(a.grouped(axes) * b.grouped(axes), result)

    flips_a = bool(rows) and a.labels == batch + inner + rows
    flips_b = bool(columns) and b.labels[-len(inner) :] == inner
    leading = [batch] if batch else []
    left = a.grouped(leading + ([inner, rows] if flips_a else [rows, inner]))
    right = b.grouped(leading + ([columns, inner] if flips_b else [inner, columns]))
    if not batch:
        product = raw.MatMul(left, right, transpose_a=flips_a, transpose_b=flips_b)
    else:
        # The flags of BatchMatMulV2 conjugate as well.
        left, right = conj(left) if flips_a else left, conj(right) if flips_b else right
        product = raw.BatchMatMulV2(left, right, adj_x=flips_a, adj_y=flips_b)
    labels, lengths = batch + rows + columns, a.lengths | b.lengths
    return _Term(product, labels, [lengths[label] for label in labels])
