"""How a matrix product is cut into register tiles, and how its weights are packed for them."""

from functools import cache

import numpy as np

from tensorlet.compiler.builder import aligned_zeros
from tensorlet.compiler.kernels.product import Arithmetic
from tensorlet.compiler.native.target import Target
from tensorlet.compiler.views import ceil_div, round_up
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.spec import Array

_MOST_TILE_ROWS = 8
"""Each row takes a general register for its address."""
_MOST_TILE_VECTORS = 4
_SUMS_IN_FLIGHT = 8
"""Two multiply-adds start in each cycle, and each takes four."""
_LEFTOVER_PENALTY = 1.01
"""Breaks near ties: columns that are left over take a call of their own, which few rows feel."""


def _tile_cost(rows: int, vectors: int) -> float:
    """The cost of one step of depth, in multiply-adds. Loads count a little, weights' more."""
    return max(rows * vectors, rows + vectors, _SUMS_IN_FLIGHT) + 0.3 * vectors + 0.1 * rows


def _most_rows(target: Target, arithmetic: Arithmetic, vectors: int) -> int:
    temporaries = int(arithmetic == "pairs" or not target.has_fma)
    room = target.registers - vectors - 1 - temporaries
    if arithmetic == "pairs" and target.architecture == "aarch64":
        room = room * 2 // 5  # Each sum takes two widening products, and LLVM makes them early.
    return min(room // vectors, _MOST_TILE_ROWS)


@cache
def tile_rows(target: Target, arithmetic: Arithmetic, columns: int, period: int | None) -> int:
    """The rows of a tile of `columns`, for products whose rows come `period` at a time."""
    vectors = ceil_div(columns, target.lanes)
    most = _most_rows(target, arithmetic, vectors)
    if period is None:
        return most
    return min(range(most, 0, -1), key=lambda r: ceil_div(period, r) * _tile_cost(r, vectors))


def lone_row_panels(target: Target, columns: int) -> int:
    """How many panels a product of one row takes at once, to hide the latency of its sums."""
    return max(_SUMS_IN_FLIGHT // ceil_div(columns, target.lanes), 1)


def row_runs(rows: int, tall: int, lower: int, short: int) -> tuple[int, int]:
    """Where the tall tiles end and where the lower ones do, so that few rows are repeated.

    A lower tile has one row less than a tall one. One short tile may follow them.
    """

    def ends(total: int) -> tuple[int, int]:
        tiles = ceil_div(total, tall)
        lowered = min(-total % tall, tiles)
        return (tiles - lowered) * tall, (tiles - lowered) * tall + lowered * lower

    alone, before_short = ends(rows), ends(max(rows - short, 0))
    return before_short if before_short[1] + short < alone[1] else alone


@cache
def panel_width(
    target: Target, arithmetic: Arithmetic, columns: int, *, has_open_rows: bool = False
) -> int:
    """It does not depend on the number of rows, so one packing serves every batch size."""

    def cost_per_row(vectors: int) -> float:
        rows = _most_rows(target, arithmetic, vectors)
        return _tile_cost(rows, vectors) / rows

    def cost(vectors: int) -> float:
        whole, rest = divmod(ceil_div(columns, target.lanes), vectors)
        total = whole * cost_per_row(vectors) + (cost_per_row(rest) if rest else 0)
        return total * _LEFTOVER_PENALTY if rest and has_open_rows else total

    return target.lanes * min(range(1, _MOST_TILE_VECTORS + 1), key=cost)


@dataclass(frozen=True)
class Packing:
    """Lays [items, depth, columns] out panel by panel, so a tile reads its weights in order."""

    width: int
    lanes: int

    def item_size(self, depth: int, columns: int) -> int:
        return depth * round_up(columns, self.lanes)

    def __call__(self, matrices: Array) -> Array:
        items, depth, columns = matrices.shape
        packed = aligned_zeros(
            (items, self.item_size(depth, columns)), dtypes.of_numpy(matrices.dtype)
        )
        panels, rest = divmod(columns, self.width)
        whole = panels * self.width
        source = matrices[:, :, :whole].reshape(items, depth, panels, self.width)
        target = np.reshape(
            packed[:, : whole * depth], (items, panels, depth, self.width), copy=False
        )
        target[...] = source.transpose(0, 2, 1, 3)
        if rest:
            last = np.reshape(packed[:, whole * depth :], (items, depth, -1), copy=False)
            last[:, :, :rest] = matrices[:, :, whole:]
        return packed
