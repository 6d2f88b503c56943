"""Lengths and indices that may be known only at run time.

They are sums of multiples of scalar tensors, so `(start + size) - start` is known to be `size`.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from tensorlet.core import dispatch, dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.ops.gradient_support import cast

_MOST_TERMS = 6


class NeedsShapesError(Exception):
    """The translation must wait until more is known of the inputs."""


class Atom:
    __slots__ = ("below", "is_length", "tensor")

    def __init__(self, tensor: Any, is_length: bool, below: "Dim | None") -> None:
        self.tensor = tensor
        self.is_length = is_length
        """Whether it is at least 0, and far from overflowing."""
        self.below = below
        """For the counter of a loop, which begins at 0: the number of iterations."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Atom) and self.tensor is other.tensor

    def __hash__(self) -> int:
        return id(self.tensor)


class Symbolic:
    """Equal if they are sure to be equal. Its nodes are added where `tensor_of` is called."""

    __slots__ = ("offset", "terms")

    def __init__(self, terms: Mapping[Atom, int], offset: int = 0) -> None:
        self.terms, self.offset = terms, offset

    @property
    def is_made_of_lengths(self) -> bool:
        is_modest = all(abs(n) < 2**16 for n in (self.offset, *self.terms.values()))
        return is_modest and all(atom.is_length for atom in self.terms)

    def __eq__(self, other: object) -> bool:
        is_alike = isinstance(other, Symbolic) and self.terms == other.terms
        return is_alike and self.offset == other.offset  # type: ignore[attr-defined]

    def __hash__(self) -> int:
        return hash((frozenset(self.terms.items()), self.offset))

    def __bool__(self) -> bool:
        raise NeedsShapesError

    def __add__(self, other: "Dim") -> "Dim":
        if not isinstance(other, Symbolic):
            return Symbolic(self.terms, self.offset + other)
        terms = {
            x: self.terms.get(x, 0) + other.terms.get(x, 0) for x in {**self.terms, **other.terms}
        }
        terms = {atom: factor for atom, factor in terms.items() if factor}
        if len(terms) > _MOST_TERMS:
            return _computed(raw.AddV2, self, other)
        return Symbolic(terms, self.offset + other.offset) if terms else self.offset + other.offset

    def __mul__(self, other: "Dim") -> "Dim":
        if isinstance(other, Symbolic):
            return _computed(raw.Mul, self, other)
        terms = {atom: factor * other for atom, factor in self.terms.items()}
        return Symbolic(terms, self.offset * other) if other else 0

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Dim":
        return self * -1

    def __sub__(self, other: "Dim") -> "Dim":
        return self + -other

    def __rsub__(self, other: int) -> "Dim":
        return -self + other

    def __floordiv__(self, other: "Dim") -> "Dim":
        return self if other == 1 else _computed(raw.FloorDiv, self, other)

    def __repr__(self) -> str:
        return "?"


Dim: TypeAlias = int | Symbolic


def dim_from(tensor: Any, *, is_length: bool = False, below: Dim | None = None) -> Dim:
    """What a scalar tensor of integers holds."""
    known = tensor.spec.value
    return Symbolic({Atom(tensor, is_length, below): 1}) if known is None else known.item()


def static(dim: Dim) -> int:
    if isinstance(dim, Symbolic):
        raise NeedsShapesError
    return dim


def known(dim: Dim) -> int | None:
    return None if isinstance(dim, Symbolic) else dim


def wrapped(number: int, dtype: DType) -> Any:
    return np.array(number % 2**64, np.uint64).astype(dtype.dtype)


def tensor_of(dim: Dim, dtype: DType = dtypes.int32) -> Any:
    if not isinstance(dim, Symbolic):
        return dispatch.convert(np.array(dim, dtype.dtype))
    total = None
    for atom, factor in dim.terms.items():
        term = cast(dispatch.convert(atom.tensor), dtype)
        term = term if factor == 1 else term * wrapped(factor, dtype)
        total = term if total is None else total + term
    return total + wrapped(dim.offset, dtype) if dim.offset else total


def vector_of(dims: Iterable[Dim], dtype: DType = dtypes.int32) -> Any:
    items = list(dims)
    if not any(isinstance(dim, Symbolic) for dim in items):
        return np.array(items, dtype.dtype)
    return raw.Pack([tensor_of(dim, dtype) for dim in items])


def settled(dim: Dim, dtype: DType) -> Dim:
    """Fit to be compared: a sum of data wraps around as it does in `dtype`."""
    is_exact = not isinstance(dim, Symbolic) or dim.is_made_of_lengths
    return dim if is_exact else dim_from(tensor_of(dim, dtype))


def product(dims: Iterable[Dim]) -> Dim:
    return math.prod(dims)


def is_at_most(a: Dim, b: Dim) -> bool:
    """Whether that is sure."""
    gap = b - a
    if isinstance(gap, Symbolic):
        for atom, factor in gap.terms.items():
            if factor < 0 and atom.below is not None:
                gap = gap + (atom.below - 1 - Symbolic({atom: 1})) * factor
    if not isinstance(gap, Symbolic):
        return gap >= 0
    is_positive = all(factor > 0 for factor in gap.terms.values())
    return gap.is_made_of_lengths and is_positive and gap.offset >= 0


def smaller(a: Dim, b: Dim) -> Dim:
    return a if is_at_most(a, b) else b if is_at_most(b, a) else _computed(raw.Minimum, a, b)


def larger(a: Dim, b: Dim) -> Dim:
    return b if is_at_most(a, b) else a if is_at_most(b, a) else _computed(raw.Maximum, a, b)


def clamped(low: Dim, x: Dim, high: Dim) -> Dim:
    return low if low == high else smaller(larger(x, low), high)


def common(dims: Sequence[Dim]) -> Dim:
    """Of lengths that a valid program makes equal, the one that says the most."""
    return next((dim for dim in dims if not isinstance(dim, Symbolic)), dims[0])


def _computed(apply: Any, a: Dim, b: Dim) -> Dim:
    atoms = [atom for x in (a, b) if isinstance(x, Symbolic) for atom in x.terms]
    is_wide = any(atom.tensor.dtype is not dtypes.int32 for atom in atoms)
    is_wide |= any(isinstance(x, int) and abs(x) >= 2**31 for x in (a, b))
    dtype = dtypes.int64 if is_wide else dtypes.int32
    return dim_from(apply(tensor_of(a, dtype), tensor_of(b, dtype)))
