"""How a GEMM is cut into register tiles, and how its weights are packed for them."""

from functools import cache

from tensorlet.backends.cpu.kernels.gemm_config import GemmConfig
from tensorlet.core.lengths import choose, is_below, larger, smaller
from tensorlet.executable.layouts import ceil_div
from tensorlet.executable.packing import Packing
from tensorlet.executable.target import Target

_MOST_TILE_VECTORS = 4
"""A paired GEMM has one less, as its tiles would be too low for their weights to arrive in time."""
SUMS_IN_FLIGHT = 8
"""Two multiply-adds start in each cycle, and each takes four."""
_LEFTOVER_PENALTY = 1.01
"""Breaks near ties: columns that are left over take a call of their own, which few rows feel."""
_UNEVEN_PENALTY = 1.08
"""Zeros are skipped in whole panels, and best in eight vectors at a time."""


def _tile_cost(rows: int, vectors: int) -> float:
    """The cost of one step of depth, in multiply-adds. Loads count a little, weights' more."""
    return max(rows * vectors, rows + vectors, SUMS_IN_FLIGHT) + 0.3 * vectors + 0.1 * rows


@cache
def tile_rows(config: GemmConfig, columns: int, period: int | None) -> int:
    """The rows of a tile of `columns`, for GEMMs whose rows come `period` at a time."""
    vectors = ceil_div(columns, config.target.lanes)
    most = config.most_rows(vectors)
    if period is None:
        return most
    return min(range(most, 0, -1), key=lambda r: ceil_div(period, r) * _tile_cost(r, vectors))


def lone_row_panels(target: Target, columns: int) -> int:
    """How many panels a GEMM of one row takes at once, to hide the latency of its sums."""
    return max(SUMS_IN_FLIGHT // ceil_div(columns, target.lanes), 1)


def row_runs(rows: int, tall: int, lower: int, short: int) -> tuple[int, int]:
    """Where the tall tiles end and where the lower ones do, so that few rows are repeated.

    A lower tile has one row less than a tall one. One short tile may follow them.
    """

    def ends(total: int) -> tuple[int, int]:
        tiles = ceil_div(total, tall)
        lowered = smaller(-total % tall, tiles)
        return (tiles - lowered) * tall, (tiles - lowered) * tall + lowered * lower

    alone, before_short = ends(rows), ends(larger(rows - short, 0))
    has_short = is_below(before_short[1] + short, alone[1])
    tall_end, lower_end = (choose(has_short, *pair) for pair in zip(before_short, alone))
    return tall_end, lower_end


@cache
def packing_for(
    config: GemmConfig,
    columns: int,
    *,
    has_open_rows: bool = False,
    skips_zeros: bool = False,
    vectors: int | None = None,
) -> Packing:
    """It does not depend on the number of rows, so one packing serves every batch size."""
    lanes = config.target.lanes

    def cost_per_row(vectors: int) -> float:
        rows = config.most_rows(vectors)
        return _tile_cost(rows, vectors) / rows

    def cost(vectors: int) -> float:
        whole, rest = divmod(ceil_div(columns, lanes), vectors)
        total = whole * cost_per_row(vectors) + (cost_per_row(rest) if rest else 0)
        if skips_zeros and (rest or SUMS_IN_FLIGHT % vectors):
            return total * _UNEVEN_PENALTY
        return total * _LEFTOVER_PENALTY if rest and has_open_rows else total

    if vectors is None or config.most_rows(vectors) < 2:
        vectors = min(range(1, _MOST_TILE_VECTORS + 2 - config.steps_at_once), key=cost)
    return Packing(lanes * vectors, lanes)
