"""A GEMM on views: how it is cut into tasks, and the calls that compute it."""

import itertools
import math
from dataclasses import replace
from typing import Any, NamedTuple, Self

from tensorlet.backends.cpu.builder import Builder, has_dense_rows
from tensorlet.backends.cpu.expressions import Epilogue, literal, load
from tensorlet.backends.cpu.kernels.gemm import Gemm, prefetches
from tensorlet.backends.cpu.kernels.gemm_config import GemmConfig
from tensorlet.backends.cpu.lowering.tiling import lone_row_panels, row_runs, tile_rows
from tensorlet.backends.cpu.schedule.steps import Call, Group, Iteration
from tensorlet.backends.cpu.views import Blocks, Buffer, View, blocks_of
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.lengths import choose, example_of, is_below, is_open, larger, smaller
from tensorlet.executable.driver import Coordinate
from tensorlet.executable.layouts import ALIGNMENT, ceil_div, round_up
from tensorlet.executable.packing import Packing

_NEAR_CACHE_BYTES = 24 << 10
_FEWEST_ROWS = 24
_FEWEST_ROWS_TO_PACK = 4
_MANY_ROWS = 128
_PARTS_IN_CACHE = 8
"""So many parts of a panel would fill it."""


class Indexed(NamedTuple):
    """Rows that are the windows of an image: runs of `depth`, found through two tables."""

    row_starts: View
    run_starts: View
    depth: int
    step: int | None = None
    """From one element of a run to the next, unless they are neighbours."""


class Parts(NamedTuple):
    """A deep GEMM takes its depth in parts, so that what it reads again is still in cache."""

    depths: tuple[int, ...]
    sums: Buffer
    """It grows to hold those of any one task."""


@dataclass(frozen=True)
class GemmJob:
    """[items, rows, depth] times [items, depth, columns]."""

    config: GemmConfig
    a: View
    """With `indexed`, the whole image for each item."""
    b: View
    """If `is_packed`, [items, the size of its panels]."""
    epilogue: Epilogue
    width: int
    """Of a panel."""
    is_packed: bool = True
    indexed: Indexed | None = None
    period: int | None = None
    """The rows of one image; None if the number of rows is open, and may well be one."""
    parts: Parts | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.epilogue.out.shape

    @property
    def depth(self) -> int:
        indexed = self.indexed
        return self.a.shape[2] if indexed is None else indexed.depth * indexed.run_starts.size

    @property
    def row_bytes(self) -> int:
        """What each further row adds to the inputs in cache."""
        words = self.a.size // self.a.shape[0] // self.shape[1] + 1 if self.indexed else self.depth
        return self.config.sum.size * words

    @property
    def instructions(self) -> int:
        out, lanes = self.epilogue.out, self.config.target.lanes
        vectors = out.size // out.shape[2] * ceil_div(out.shape[2], lanes)
        # Few rows cannot hide the time that the weights take to arrive.
        waiting = out.shape[0] * self.depth * ceil_div(out.shape[2], lanes) * 3
        return vectors * (self.depth + self.epilogue.formula.cost) + waiting

    @property
    def operations(self) -> int:
        return 2 * self.epilogue.out.size * self.depth * self.config.inputs_per_word

    def split_items(self, blocks: Blocks) -> Self:
        a, b = self.a.split(0, blocks), self.b.split(0, blocks)
        return replace(self, a=a, b=b, epilogue=self.epilogue.split(0, blocks))

    def split_rows(self, blocks: Blocks) -> Self:
        epilogue, indexed = self.epilogue.split(1, blocks), self.indexed
        if indexed is None:
            return replace(self, a=self.a.split(1, blocks), epilogue=epilogue)
        indexed = indexed._replace(row_starts=indexed.row_starts.split(0, blocks))
        return replace(self, indexed=indexed, epilogue=epilogue)

    def split_columns(self, blocks: Blocks) -> Self:
        """The blocks begin at panels."""
        if self.is_packed:
            size = round_up(blocks.size, self.config.target.lanes) * self.depth
            b = self.b.split(1, blocks._replace(start=blocks.start * self.depth, size=size))
        else:
            b = self.b.split(2, blocks)
        return replace(self, b=b, epilogue=self.epilogue.split(2, blocks))

    def for_tasks(self, builder: Builder) -> Self:
        """The same, after any steps that its tasks had better share."""
        return self

    def calls(self) -> list[Call]:
        """One for the whole panels, and if they are packed, one for the columns left over."""
        if not self.is_packed:
            return [self._call(self.width, self.shape[2] // self.width)]
        panels, rest = divmod(self.shape[2], self.width)
        cuts = [(0, self.width, panels)] if is_open(panels) or panels else []
        cuts += [(panels * self.width, int(rest), 1)] if rest else []
        calls = [self.split_columns(Blocks(at, n * size))._call(size, n) for at, size, n in cuts]
        if self.parts is None:
            return calls
        (depths, buffer), rows = self.parts, self.shape[1]
        size = rows * round_up(self.shape[2], self.config.target.lanes)
        buffer.nbytes = larger(buffer.nbytes, size * self.config.sum.size)
        sums = View.dense(buffer, self.config.sum, (size,))
        places = [sums.narrow(0, rows * at, size - rows * at) for at, _, _ in cuts]
        return [
            Call(
                kernel, {**arguments, **self._part_arguments(end - depth, depth), "partial": place}
            )
            for depth, end in zip(depths, itertools.accumulate(depths))
            for (kernel, arguments), place in zip(calls, places)
        ]

    def _part_arguments(self, skipped: int, depth: int) -> dict[str, Any]:
        both = {"skipped": skipped, "is_last": int(skipped + depth == self.depth)}
        if self.indexed is None:
            return both | {"depth": depth}
        first, runs = (n // self.indexed.depth for n in (skipped, depth))
        return both | {"run_starts": self.indexed.run_starts.narrow(0, first, runs), "runs": runs}

    @property
    def grain(self) -> int:
        """Parts begin at its multiples."""
        return self._unroll(self.depth) if self.indexed is None else self.indexed.depth

    def in_parts(self, cache: int) -> Self:
        """That changes no bits."""
        if not self.is_packed or is_open(self.depth) or example_of(self.shape[1]) < _FEWEST_ROWS:
            return self
        panel_bytes = self.depth * self.width * self.b.dtype.size
        count = min(panel_bytes * _PARTS_IN_CACHE // cache, self.depth // self.grain)
        if count < 2:
            return self
        ends = [self.depth // self.grain * i // count * self.grain for i in range(count)]
        depths = tuple(b - a for a, b in itertools.pairwise([*ends, self.depth]))
        return replace(self, parts=Parts(depths, Buffer(0, is_per_worker=True)))

    def row_arguments(self) -> dict[str, Any]:
        """How a kernel finds the rows of `a`."""
        both = {"a": self.a, "rows": self.shape[1]}
        if self.indexed is None:
            return both | {"depth": self.depth, "a_stride": self.a.strides[1]}
        row_starts, run_starts, depth, step = self.indexed
        tables = {"row_starts": row_starts, "run_starts": run_starts, "runs": run_starts.size}
        return both | tables | {"depth": depth, "a_step": step}

    def _unroll(self, depth: int) -> int:
        is_safe = self.config.may_unroll and self.is_packed
        return next(n for n in (4, 3, 2, 1) if depth % n == 0) if is_safe else 1

    def _call(self, columns: int, panels: int) -> Call:
        target, indexed, out = self.config.target, self.indexed, self.epilogue.out
        run_depth = self.depth if indexed is None else indexed.depth
        padded = round_up(columns, target.lanes)
        has_open_rows = self.period is None
        takes_lone_row = has_open_rows and not self.parts and columns == self.width
        kernel = Gemm(
            self.config.input,
            tile_rows(self.config, columns, self.period),
            columns,
            self.epilogue.formula,
            has_bias=self.epilogue.bias is not None,
            is_indexed=indexed is not None,
            is_packed=self.is_packed,
            unroll=self._unroll(run_depth),
            has_open_rows=has_open_rows,
            lone_row_panels=lone_row_panels(target, columns) if takes_lone_row else 0,
            narrow=self.b.dtype if self.b.dtype.size == 2 else None,
            has_step=indexed is not None and indexed.step is not None,
            has_parts=self.parts is not None,
            is_unaligned=self.a.dtype.size < self.config.sum.size,
        )
        unroll, rows = kernel.unroll, out.shape[1]
        tall_end, lower_end = row_runs(rows, *kernel.open_heights)
        asked = ceil_div(out.shape[1], kernel.rows) * prefetches(padded, unroll)
        arguments: dict[str, Any] = self.row_arguments() | {
            "b": self.b,
            "tall_end": tall_end,
            "lower_end": lower_end,
            "iteration": Iteration(),
            "panels": panels,
            "panel_stride": self.depth * padded if self.is_packed else columns,
            "items": out.shape[0],
            "item_rows": out.strides[0] // larger(out.strides[1], 1),
            "a_item_stride": self.a.strides[0],
            "b_item_stride": self.b.strides[0],
            "b_stride": self.b.strides[1],
            "prefetch_step": smaller(self.b.dtype.size * padded * unroll // asked + 1, ALIGNMENT),
            "last_columns": out.shape[2] % columns,
        }
        return Call(kernel, arguments | self.epilogue.arguments())


def add_gemm(builder: Builder, *jobs: GemmJob) -> None:
    """Adds a step for jobs of one shape. A task takes one item, and rows that stay in cache."""
    jobs = tuple(job.for_tasks(builder).in_parts(builder.block_bytes) for job in jobs)
    job, instructions = jobs[0], jobs[0].instructions * len(jobs)
    items, rows, columns = job.shape
    wanted = ceil_div(builder.task_count(instructions), items * len(jobs))
    word, row_bytes = job.config.sum.size, job.row_bytes
    weight_bytes = word * job.depth * columns
    cache = builder.block_bytes
    # If the weights stay in cache, the rows and their results may keep to the nearest one.
    fitting = choose(
        is_below(cache // 4, weight_bytes),
        cache // 2 * (len(job.parts.depths) if job.parts else 1) // row_bytes,
        _NEAR_CACHE_BYTES // (row_bytes + word * columns),
    )
    row_parts = ceil_div(rows, larger(fitting, _FEWEST_ROWS))
    # Threads share out the larger of the two factors, and both read the smaller.
    by_columns = is_below(rows * row_bytes, weight_bytes)
    column_parts = choose(by_columns, ceil_div(wanted, row_parts), 1)
    evens_out = (1 - by_columns) * is_below(row_parts, 4 * wanted)
    row_parts = choose(evens_out, round_up(row_parts, wanted), row_parts)
    tile = tile_rows(
        job.config, min(job.width, columns) if job.is_packed else job.width, job.period
    )
    row_cuts = blocks_of(rows, round_up(ceil_div(rows, row_parts), tile))
    column_size = round_up(ceil_div(columns, column_parts), job.width)
    groups = []
    for each, across, down in itertools.product(
        jobs, blocks_of(columns, column_size, Coordinate.MIDDLE), row_cuts
    ):
        part = each.split_items(Blocks(0, 1, items, Coordinate.OUTER))
        calls = part.split_columns(across).split_rows(down).calls()
        groups.append(Group(calls, down.count, across.count, items))
    builder.add_step(groups, instructions, job.operations * len(jobs))


def pays_to_pack(builder: Builder, matrices: View, rows: int) -> bool:
    """Out of cache, a walk down the columns waits for memory at every step."""
    nbytes, cache = 4 * math.prod(matrices.shape[-2:]), builder.target.cache_bytes
    if not is_open(nbytes) and nbytes > _NEAR_CACHE_BYTES and example_of(rows) >= _MANY_ROWS:
        return True
    if not has_dense_rows(matrices):  # They would be copied anyway.
        return nbytes > cache
    return nbytes > 2 * cache and rows >= _FEWEST_ROWS_TO_PACK


def packed_in_each_run(builder: Builder, matrices: View, width: int) -> View:
    """A copy that lies as `Packing` lays weights."""
    return builder.copy_once(matrices, _packed, width)


def _packed(builder: Builder, matrices: View, width: int) -> View:
    *stack, depth, columns = matrices.shape
    lanes = builder.target.lanes
    packed = builder.allocate(
        (*stack, Packing(width, lanes).item_size(depth, columns)), matrices.dtype
    )
    copies = []
    for start, size, count, _ in blocks_of(int(columns), width):
        padded = round_up(size, lanes)
        panels = packed.narrow(2, start * depth, count * depth * padded)
        panels = panels.reshape(*stack, count, depth, padded).transposed([0, 1, 3, 2, 4])
        source = matrices.narrow(3, start, size * count).reshape(*stack, depth, count, size)
        copies.append((panels.narrow(4, 0, size), load(source)))
        if padded > size:
            copies.append((panels.narrow(4, size, padded - size), literal(0, packed.dtype)))
    builder.assign_all(copies)
    return packed
