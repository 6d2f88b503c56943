"""Pools that shrink by a ratio that need not be whole, over cells of random sizes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.context import KernelContext
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dim, Dims, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.gradient_support import Gradients, shape_of
from tensorlet.ops.loops import loop
from tensorlet.ops.math.random.philox import Philox, permutation, uniform
from tensorlet.ops.nn.pooling_gradients import add_at
from tensorlet.ops.nn.sliding import lowest
from tensorlet.ops.ragged.partitions import splits_of


def _pseudo_random_edges(length: int, count: int, generator: Philox) -> Array:
    """The ceilings of evenly spaced points, shifted as far as keeps the end cells in bounds."""
    step, least = length / count, length // count
    most_shift = min((least + 2) / step - 1, (length + 1 - least) / step - (count - 1))
    shift = uniform(generator, 1, dtypes.float64)[0] * most_shift
    inner = np.ceil(step * (np.arange(1, count) + shift)).astype(np.int64) - 1
    return np.concatenate([[0], inner, [length]])


def _random_edges(length: int, count: int, generator: Philox) -> Array:
    """Cells of the two nearest sizes, shuffled."""
    sizes = length // count + (permutation(generator, count) < length % count)
    return splits_of(sizes)


@loop(narrow=("x", "y"))
def _visit(step: Any, x: Array, y: Array, rows: Array, columns: Array, winners: Any) -> None:
    _, height, width, _ = x.shape
    for line in range(len(x) * rows.shape[1]):
        image, down = divmod(line, rows.shape[1])
        for row in range(rows[0, down], rows[1, down]):
            for across in range(columns.shape[1]):
                for column in range(columns[0, across], columns[1, across]):
                    pixel, cell = x[image, row, column], y[image, down, across]
                    if winners is None:
                        step(pixel, cell)
                    else:
                        own = winners[image, down, across]
                        is_first = row == rows[0, down] and column == columns[0, across]
                        wins = (pixel > cell) | is_first
                        own[:] = np.where(wins, (image * height + row) * width + column, own)
                        cell[:] = np.where(wins, pixel, cell)


def _take_larger(pixel: Array, cell: Array) -> None:
    cell[:] = np.where(pixel > cell, pixel, cell)


def _add_to_cell(pixel: Array, cell: Array) -> None:
    cell[:] += pixel


def _add_to_pixel(pixel: Array, cell: Array) -> None:
    pixel[:] += cell


def _pooled_shape(x: Array, edges: Sequence[Array]) -> tuple[int, ...]:
    return (len(x), *(len(each) - 1 for each in edges), x.shape[3])


def _cell_sizes(rows: Array, columns: Array) -> Array:
    return ((rows[1] - rows[0])[:, None] * (columns[1] - columns[0]))[..., None]


class Cells(Op):
    """Edges cut an axis into cells; with `overlapping`, neighbours share the pixel at an edge."""

    overlapping: bool

    def bounds(self, edges: Array, length: int) -> Array:
        """Where each cell starts and stops."""
        first, stop = edges[:-1], np.minimum(edges[1:] + self.overlapping, length)
        if np.count_nonzero((first < 0) | (stop <= first)):
            raise InvalidArgumentError(
                f"a pooling sequence must rise within [0, {length}]: {edges}"
            )
        return np.array([first, stop])

    def cells(self, x: Array, edges: Sequence[Array]) -> list[Array]:
        return list(map(self.bounds, edges, x.shape[1:3]))

    def check_gradient(self, x_shape: Dims, dy: Spec, rows: Spec, columns: Spec) -> None:
        lengths = [edges.require_rank(1, "a pooling sequence")[0] for edges in (rows, columns)]
        counts = (None if length is None else length - 1 for length in lengths)
        what = "the shapes of the gradient and of the pool's result"
        shapes.merge(dy.shape, (x_shape[0], *counts, x_shape[3]), what)


class FractionalPool(Cells):
    needs_context = True

    pooling_ratio: tuple[float, ...]
    pseudo_random: bool
    deterministic: bool
    seed: int
    seed2: int

    def __post_init__(self) -> None:
        ratios = list(self.pooling_ratio)
        if len(ratios) != 4 or not all(ratio >= 1 for ratio in ratios):
            raise InvalidArgumentError(f"pooling_ratio must hold 4 numbers of 1 or more: {ratios}")
        if ratios[0] != 1 or ratios[3] != 1:
            raise UnimplementedError(f"pooling_ratio must be 1 for batch and channels: {ratios}")
        if (self.seed or self.seed2) and not self.deterministic:
            raise InvalidArgumentError("seed and seed2 must be 0 unless the op is deterministic")

    def cell_count(self, length: Dim, axis: int) -> Dim:
        if length is None:
            return None
        count = int(np.float32(length) / np.float32(self.pooling_ratio[axis]))
        if count == 0:
            raise InvalidArgumentError(f"pooling_ratio leaves nothing of a length of {length}")
        return count

    def infer(self, x: Spec) -> list[Shape]:
        dims = tuple(self.cell_count(dim, axis) for axis, dim in enumerate(x.require_rank(4)))
        return [dims, *((None if count is None else count + 1,) for count in dims[1:3])]

    def edges(self, x: Array) -> list[Array]:
        is_unseeded = self.deterministic and not (self.seed or self.seed2)
        generator = Philox.from_seeds(1 if is_unseeded else self.seed, self.seed2)
        found = []
        for axis in (1, 2):
            length, count = x.shape[axis], self.cell_count(x.shape[axis], axis) or 1
            draw = _pseudo_random_edges if self.pseudo_random else _random_edges
            found.append(draw(length, count, generator))
            generator = generator.skipped(1 if self.pseudo_random else -(-count // 4))
        return found


@op("FractionalMaxPool")
class FractionalMaxPool(FractionalPool):
    def run(self, context: KernelContext, x: Array) -> list[Array]:
        edges = self.edges(x)
        y = np.full(_pooled_shape(x, edges), lowest(x.dtype), x.dtype)
        rows, columns = self.cells(x, edges)
        _visit(_take_larger, x, y, rows, columns, None)
        return [y, *edges]

    def gradient(self, dy: list[Any], y: list[Any], x: Any) -> Gradients:
        return (raw.FractionalMaxPoolGrad(x, y[0], dy[0], *y[1:], overlapping=self.overlapping),)


@op("FractionalAvgPool")
class FractionalAvgPool(FractionalPool):
    def run(self, context: KernelContext, x: Array) -> list[Array]:
        edges = self.edges(x)
        sums = np.zeros(_pooled_shape(x, edges), x.dtype)
        rows, columns = self.cells(x, edges)
        _visit(_add_to_cell, x, sums, rows, columns, None)
        counts = _cell_sizes(rows, columns).astype(x.dtype)
        means = sums / counts if x.dtype.kind == "f" else np.sign(sums) * (np.abs(sums) // counts)
        return [means, *edges]

    def gradient(self, dy: list[Any], y: list[Any], x: Any) -> Gradients:
        shape = shape_of(x, dtypes.int64)
        return (raw.FractionalAvgPoolGrad(shape, dy[0], *y[1:], overlapping=self.overlapping),)


@op("FractionalMaxPoolGrad")
class FractionalMaxPoolGrad(Cells):
    def infer(self, x: Spec, y: Spec, dy: Spec, rows: Spec, columns: Spec) -> Shape:
        if x.size == 0:
            raise InvalidArgumentError("the pool's input is empty")
        shapes.merge(y.shape, dy.shape, "the shapes of the pool's result and of its gradient")
        self.check_gradient(x.require_rank(4), dy, rows, columns)
        return x.require_rank(4)

    def run(self, x: Array, y: Array, dy: Array, rows: Array, columns: Array) -> Array:
        winners, channels = np.zeros(dy.shape, np.int64), x.shape[3]
        rows, columns = self.cells(x, [rows, columns])
        _visit(None, x, np.zeros(dy.shape, x.dtype), rows, columns, winners)
        return add_at(x.shape, winners * channels + np.arange(channels), dy)


@op("FractionalAvgPoolGrad")
class FractionalAvgPoolGrad(Cells):
    def infer(self, x_shape: Spec, dy: Spec, rows: Spec, columns: Spec) -> Shape:
        dims = Spec(dy.dtype, x_shape.as_shape("the input's shape")).require_rank(4)
        if 0 in dims:
            raise InvalidArgumentError("the pool's input is empty")
        self.check_gradient(dims, dy, rows, columns)
        return dims

    def run(self, x_shape: Array, dy: Array, rows: Array, columns: Array) -> Array:
        dx = np.zeros(x_shape.tolist(), np.result_type(dy, np.float32))
        rows, columns = self.cells(dx, [rows, columns])
        shares = dy / _cell_sizes(rows, columns).astype(dx.dtype)
        _visit(_add_to_pixel, dx, shares, rows, columns, None)
        return dx
