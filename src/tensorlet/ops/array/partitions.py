"""Ops that deal slices out to several tensors, and collect them again."""

from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.array.support import (
    are_in_range,
    check_indices,
    put_rows,
    stable_order,
    take_rows,
    zeros,
)
from tensorlet.ops.gradient_support import Gradients, reshape_like, size_of


def _slice_shape(data: Spec, indices: Spec) -> Shape:
    """The shape of what `data` holds for each index."""
    if data.shape is None or indices.shape is None:
        return None
    if not shapes.are_compatible(data.shape[: len(indices.shape)], indices.shape):
        raise InvalidArgumentError(
            f"the data's shape, {shapes.describe(data.shape)}, "
            f"must begin with that of the indices, {shapes.describe(indices.shape)}"
        )
    return data.shape[len(indices.shape) :]


@op("DynamicPartition")
class DynamicPartition(Op):
    num_partitions: int
    has_small_result = True

    def infer(self, data: Spec, partitions: Spec) -> list[Shape]:
        inner = _slice_shape(data, partitions)
        return [None if inner is None else (None, *inner)] * self.num_partitions

    def run(self, data: Array, partitions: Array) -> list[Array]:
        check_indices(partitions, self.num_partitions, "partitions")
        owners = partitions.ravel()
        slices = data.reshape(len(owners), *data.shape[partitions.ndim :])
        ends = np.bincount(owners, minlength=self.num_partitions).cumsum()
        return np.split(take_rows(slices, stable_order(owners, self.num_partitions)), ends[:-1])

    def gradient(self, dy: list[Any], y: list[Any], data: Any, partitions: Any) -> Gradients:
        places = reshape_like(raw.Range(0, size_of(partitions), 1), partitions)
        origins = raw.DynamicPartition(places, partitions, num_partitions=self.num_partitions)
        return reshape_like(raw.DynamicStitch(origins, dy), data), None


def _stitched_length(indices: list[Any]) -> int:
    return 1 + max(max(rows.item(rows.argmax()), -1) if rows.size else -1 for rows in indices)


@op("DynamicStitch", "ParallelDynamicStitch")
class DynamicStitch(Op):
    def infer(self, indices: list[Spec], data: list[Spec]) -> Shape:
        inner: Shape = None
        for rows, slices in zip(indices, data):
            inner = shapes.merge(inner, _slice_shape(slices, rows), "the shapes of the slices")
        if inner is None:
            return None
        values = [rows.value for rows in indices]
        return (None if any(v is None for v in values) else _stitched_length(values), *inner)

    def run(self, indices: list[Array], data: list[Array]) -> Array:
        inner = data[0].shape[indices[0].ndim :]
        y = zeros((_stitched_length(indices), *inner), data[0].dtype)
        every_row = np.concatenate(indices, None)
        if not are_in_range(every_row, len(y)):
            for i, rows in enumerate(indices):
                check_indices(rows, len(y), f"indices[{i}]")
        for rows, slices in zip(indices, data):
            put_rows(y, rows.ravel(), slices.reshape(rows.size, *inner))
        return y

    def gradient(self, dy: Any, y: Any, indices: list[Any], data: list[Any]) -> Gradients:
        return None, [raw.GatherV2(dy, rows, 0) for rows in indices]
