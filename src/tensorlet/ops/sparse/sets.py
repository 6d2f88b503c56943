"""Ops that treat the last axis of a tensor as a set, or as a sequence to compare."""

import math
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.array.scattering import flat_positions
from tensorlet.ops.array.searching import number_distinct
from tensorlet.ops.loops import loop
from tensorlet.ops.sparse.coordinates import (
    check_bounds,
    check_canonical,
    check_parts,
    group,
    part_shapes,
    places_in_groups,
    with_column,
)

_SET_OPERATIONS = {b"a-b": (1,), b"b-a": (2,), b"intersection": (3,), b"union": (1, 2, 3)}
"""The members that each keeps: 1 for those of the first set, plus 2 for those of the second."""


def _outer_shape(*parts: Spec) -> Shape:
    """All but the last length of one dense tensor, or of the three parts of a sparse one."""
    if len(parts) == 3:
        check_parts(parts[0], parts[1], parts[2])
    dims = parts[0].shape if len(parts) == 1 else parts[2].as_shape()
    Spec(parts[0].dtype, dims).require_min_rank(2)
    return None if dims is None else dims[:-1]


def _letters(members: Array) -> tuple[Array, Array | None]:
    """Integers in the order of the members, and what each stands for if that is not itself."""
    return (
        np.unique(members, return_inverse=True)[::-1]
        if members.dtype.hasobject
        else (members, None)
    )


class _SetOp(Op):
    validate_indices: bool
    differentiable = False

    def members(self, *parts: Array) -> tuple[Array, Array, list[int]]:
        """The indices of each member's set, the members, and the shape of the tensor of sets."""
        if len(parts) == 1:
            (dense,) = parts
            dims = dense.shape[:-1]
            sets = np.indices(dims if dense.size else (0,) * len(dims)).reshape(len(dims), -1)
            return sets.T.repeat(dense.shape[-1], 0), dense.ravel(), list(dims)
        indices, values, shape = parts
        (check_canonical if self.validate_indices else check_bounds)(indices, shape)
        return indices[:, :-1], values, shape[:-1].tolist()


@op("SetSize")
class SetSize(_SetOp):
    def infer(self, indices: Spec, values: Spec, shape: Spec) -> Shape:
        return _outer_shape(indices, values, shape)

    def run(self, indices: Array, values: Array, shape: Array) -> Array:
        sets, members, dims = self.members(indices, values, shape)
        distinct, _ = group(with_column(sets, _letters(members)[0]))
        positions, _ = flat_positions(distinct[:, :-1], tuple(dims))
        return np.bincount(positions, minlength=math.prod(dims)).reshape(dims)


@op("DenseToDenseSetOperation", "DenseToSparseSetOperation", "SparseToSparseSetOperation")
class SetOperation(_SetOp):
    """Each operand is one dense tensor, or the three parts of a sparse one."""

    set_operation: bytes

    def __post_init__(self) -> None:
        if self.set_operation.lower() not in _SET_OPERATIONS:
            found = self.set_operation.decode(errors="replace")
            raise InvalidArgumentError(
                f"set_operation must be a-b, b-a, intersection or union, not {found!r}"
            )
        self.keeps = np.isin(range(4), _SET_OPERATIONS[self.set_operation.lower()])
        self.second = 1 if self.op_type.startswith("Dense") else 3

    def infer(self, *inputs: Spec) -> list[Shape]:
        a, b = _outer_shape(*inputs[: self.second]), _outer_shape(*inputs[self.second :])
        outer = shapes.merge(a, b, "all but the last lengths of the operands")
        return part_shapes(None if outer is None else len(outer) + 1)

    def run(self, *inputs: Array) -> list[Any]:
        a_sets, a_members, dims = self.members(*inputs[: self.second])
        b_sets, b_members, _ = self.members(*inputs[self.second :])
        letters, alphabet = _letters(np.concatenate([a_members, b_members]))
        pairs, which = group(with_column(np.concatenate([a_sets, b_sets]), letters))
        owners = np.zeros(len(pairs), np.intp)
        owners[which[: len(a_members)]] = 1
        owners[which[len(a_members) :]] |= 2

        indices = pairs.compress(self.keeps[owners], 0)
        members = indices[:, -1].copy() if alphabet is None else alphabet[indices[:, -1]]
        indices[:, -1] = places = places_in_groups(group(indices[:, :-1].copy())[1])
        return [indices, members, [*dims, places.max(initial=-1) + 1]]


@loop()
def _levenshtein(
    a: Array, a_ends: Array, b: Array, b_ends: Array, costs: Array, distances: Array
) -> None:
    a_start = b_start = 0
    for pair in range(len(distances)):
        first, second = a[a_start : a_ends[pair]], b[b_start : b_ends[pair]]
        for j in range(len(second)):
            costs[j] = j + 1
        left = len(second)
        for i in range(len(first)):
            corner, left = i, i + 1
            for j in range(len(second)):
                above = int(costs[j])
                left = min(min(above, left) + 1, corner + int(first[i] != second[j]))
                costs[j], corner = left, above
        distances[pair] = left
        a_start, b_start = int(a_ends[pair]), int(b_ends[pair])


@op("EditDistance")
class EditDistance(Op):
    """Takes the three parts of the hypotheses, then those of the truths."""

    normalize: bool
    differentiable = False

    def infer(self, *inputs: Spec) -> Shape:
        a, b = _outer_shape(*inputs[:3]), _outer_shape(*inputs[3:])
        if a is None or b is None:
            return None
        shapes.merge_dims(len(a) + 1, len(b) + 1, "the ranks of the hypothesis and the truth")
        shape = tuple(None if x is None or y is None else max(x, y) for x, y in zip(a, b))
        if 0 in shape:
            raise InvalidArgumentError(f"there is no sequence in shape {shapes.describe(shape)}")
        return shape

    def run(self, *inputs: Array) -> Array:
        a_indices, a_values, a_shape, b_indices, b_values, b_shape = inputs
        dims = tuple(np.maximum(a_shape, b_shape)[:-1].tolist())
        letters = np.concatenate([a_values, b_values])
        if letters.dtype.kind not in "iu":
            letters = number_distinct(letters)[1]
        a, a_lengths = _sequences(a_indices, letters[: len(a_values)], dims)
        b, b_lengths = _sequences(b_indices, letters[len(a_values) :], dims)
        distances, costs = np.zeros(math.prod(dims), np.float32), np.empty(len(b), np.int64)
        _levenshtein(a, a_lengths.cumsum(), b, b_lengths.cumsum(), costs, distances)
        if self.normalize:
            np.divide(distances, b_lengths.astype(np.float32), out=distances, where=distances > 0)
        return distances.reshape(dims)


def _sequences(indices: Array, letters: Array, dims: tuple[int, ...]) -> tuple[Array, Array]:
    """The letters of one sequence after another, and their lengths."""
    positions, _ = flat_positions(indices[:, :-1], dims)
    lengths = np.bincount(positions, minlength=math.prod(dims))
    return letters[positions.argsort(kind="stable")], lengths
