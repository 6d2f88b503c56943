"""Chooses the paired GEMM for a layer, and adds the calls that scale its rows."""

from collections.abc import Callable
from dataclasses import field, replace
from typing import Any, NamedTuple

from tensorlet.backends.cpu.builder import Builder
from tensorlet.backends.cpu.kernels.gemm_config import GemmConfig, gemm_config, paired_config
from tensorlet.backends.cpu.kernels.paired_gemm import PairedGemm, ScaleRows
from tensorlet.backends.cpu.lowering.exactness import reaches_step_function
from tensorlet.backends.cpu.lowering.gemm import GemmJob
from tensorlet.backends.cpu.schedule.steps import Call, Group
from tensorlet.backends.cpu.views import Blocks, Buffer, View
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.lengths import example_of, larger
from tensorlet.executable.layouts import ceil_div
from tensorlet.executable.packing import Packing
from tensorlet.executable.pairing import PERIOD, PairTerms, SuitsPairs, Terms
from tensorlet.executable.target import Target
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.static import shape_of

_ROW_COST, _INPUT_COST, _RESULT_COST = 60, 6, 3
"""In multiply-adds; the last two are for each vector."""
_NEEDED_GAIN = 0.93
_MOST_DEPTH = 1 << 14


def pairing_share(target: Target, depth: int, columns: int) -> float:
    """Roughly its time over that of the plain kernel; 1 where it is not worth having."""
    if not target.has_spare_adders or not PERIOD <= depth <= _MOST_DEPTH:
        return 1
    vectors = ceil_div(columns, target.lanes)
    added = _ROW_COST + _INPUT_COST * ceil_div(depth, target.lanes) + _RESULT_COST * vectors
    share = paired_config(target).share + added / (depth * vectors)
    return share if share < _NEEDED_GAIN else 1


def packing_config(target: Target, depth: int, columns: int) -> GemmConfig:
    """The one that float weights are packed for, so that all kernels can share the copy."""
    is_paired = pairing_share(target, depth, columns) < 1
    return paired_config(target) if is_paired else gemm_config(target)


class Pairing(NamedTuple):
    """A layer's weights, which suit pairs."""

    source: Output
    is_transposed: bool
    is_scaled: bool
    """Unless they need that, the plain kernels' packed copy serves."""

    @classmethod
    def of(
        cls, builder: Builder, op: Operation, depth: int, *, is_transposed: bool = False
    ) -> "Pairing | None":
        weights, result = op.inputs[1], builder.wholes.get(op, op).outputs[0]
        *rows, columns = shape_of(result)
        if not builder.is_weight(weights) or pairing_share(builder.target, depth, columns) == 1:
            return None
        # One row waits for its weights. Any other bound would split a family of open lengths.
        if all(length == 1 for length in rows) or reaches_step_function([result]):
            return None
        for is_scaled in False, True:
            if builder.weight_passes(SuitsPairs(is_transposed, is_scaled), weights):
                return cls(weights, is_transposed, is_scaled)
        return None

    def weights(
        self, builder: Builder, packing: Packing, columns: int, plain: Callable[[], View]
    ) -> tuple[View, View]:
        """The terms and the packed weights, each as one item."""
        depth = (self.source.spec.size or 0) // columns
        start, size = Terms.places(depth, columns).end, packing.item_size(depth, columns)
        transform = PairTerms(self.is_transposed, packing if self.is_scaled else None)
        both = builder.weight(transform, [self.source], (1, start + size * self.is_scaled))
        return both.narrow(1, 0, start), both.narrow(1, start, size) if self.is_scaled else plain()


@dataclass(frozen=True)
class PairedJob(GemmJob):
    """It has one item."""

    terms: dict[str, View] = field(default_factory=dict)
    """The kernels' arguments from `Terms`, each as one row."""
    scratch: Buffer | None = None
    """It grows to hold the scaled rows of any one task. Without it, `a` is scaled already."""

    @classmethod
    def of(cls, job: GemmJob, terms: View) -> "PairedJob":
        depth, columns = job.depth, job.shape[2]
        places, lengths = Terms.places(depth, columns), (1, depth, depth, columns, columns)
        named = {x: terms.narrow(1, at, n) for x, at, n in zip(Terms._fields, places, lengths)}
        fields: dict[str, Any] = vars(job) | {"config": paired_config(job.config.target)}
        return cls(**fields, terms=named, scratch=Buffer(0, is_per_worker=True))

    @property
    def row_bytes(self) -> int:
        return 4 * self.depth

    @property
    def scaled_length(self) -> int:
        """An odd number of vectors, which keeps the rows out of each other's cache sets."""
        lanes = self.config.target.lanes
        return (ceil_div(self.depth, lanes) + 1 + (self.indexed is not None) | 1) * lanes

    def split_columns(self, blocks: Blocks) -> "PairedJob":
        parts = {x: self.terms[x].split(1, blocks) for x in ("column_starts", "column_scales")}
        return replace(super().split_columns(blocks), terms=self.terms | parts)

    def scaling(self, out: View) -> Call:
        arguments = {**self.row_arguments(), **self.terms, "out": out, "out_stride": out.strides[1]}
        return Call(ScaleRows(self.indexed is not None), arguments)

    def from_scaled(self, rows: View) -> "PairedJob":
        return replace(self, a=rows.narrow(2, 0, self.depth), indexed=None, scratch=None)

    def for_tasks(self, builder: Builder) -> "PairedJob":
        """Threads that share out the columns would each scale all the rows."""
        _, rows, columns = self.shape
        if builder.threads == 1 or example_of(rows) >= columns:
            return self
        scaled = builder.allocate((1, rows, self.scaled_length))
        instructions = scaled.size // builder.target.lanes * _INPUT_COST
        cuts = builder.blocks(rows, instructions)
        groups = [Group([self.split_rows(x).scaling(scaled.split(1, x))], x.count) for x in cuts]
        builder.add_step(groups, instructions)
        return self.from_scaled(scaled)

    def calls(self) -> list[Call]:
        if self.scratch is None:
            return super().calls()
        rows = View.dense(self.scratch, dtypes.float32, (1, self.shape[1], self.scaled_length))
        self.scratch.nbytes = larger(self.scratch.nbytes, 4 * rows.size)
        return [self.scaling(rows), *self.from_scaled(rows).calls()]

    @property
    def grain(self) -> int:
        return PERIOD

    def _part_arguments(self, skipped: int, depth: int) -> dict[str, Any]:
        return super()._part_arguments(skipped, depth) | {"paired_depth": depth // PERIOD * PERIOD}

    def _unroll(self, depth: int) -> int:
        return PERIOD

    def _call(self, columns: int, panels: int) -> Call:
        plain, arguments = super()._call(columns, panels)
        kernel = replace(PairedGemm(**vars(plain)), lone_row_panels=0)
        return Call(kernel, {**arguments, **self.terms, **self._part_arguments(0, self.depth)})
