"""The summary ops of TensorFlow 1, which give serialized `Summary` messages."""

import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tensorlet.core import proto, shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.ops.text.arrays import flat, quoted, strings
from tensorlet.ops.text.binary import parse_message, tensor_message


class SummaryOp(Op):
    differentiable = False

    fill: Callable[..., None]
    """Adds to the summary's values, given them and the inputs."""

    def infer(self, tag: Spec, *others: Spec) -> Shape:
        return tag.require_rank(0, "the tag")

    def run(self, *inputs: Any) -> Array:
        summary = proto.Summary()
        self.fill(summary.value, *inputs)
        return strings([summary.SerializeToString()], ())


@op("ScalarSummary")
class ScalarSummary(SummaryOp):
    def infer(self, tag: Spec, *others: Spec) -> Shape:
        shapes.merge(tag.shape, others[0].shape, "the shapes of the tags and the values")
        return ()

    def fill(self, entries: Any, tags: Array, values: Array) -> None:
        for tag, value in zip(flat(tags), flat(values.astype(np.float32))):
            entries.add(tag=tag, simple_value=value)


@cache
def _bucket_limits() -> Array:
    """Powers of 1.1, to either side of zero."""
    limits = [1e-12]
    while limits[-1] * 1.1 < 1e20:
        limits.append(limits[-1] * 1.1)
    positive = np.array([*limits, sys.float_info.max])
    return np.concatenate([-positive[::-1], [0], positive])


@op("HistogramSummary")
class HistogramSummary(SummaryOp):
    def fill(self, entries: Any, tag: Array, values: Array) -> None:
        values, limits = values.astype(np.float64).ravel(), _bucket_limits()
        if not np.isfinite(values).all():
            raise InvalidArgumentError(f"the histogram {quoted(tag.item())} got NaN or infinity")
        buckets = np.minimum(np.searchsorted(limits, values, side="right"), len(limits) - 1)
        counts = np.bincount(buckets, minlength=len(limits))
        # A run of empty buckets is stored as its last one.
        is_kept = (counts > 0) | np.append(counts[1:] > 0, True)
        # Summing in order, as `cumsum` does, gives TensorFlow's last bits.
        total, squares = (np.cumsum(np.append(0.0, x))[-1] for x in (values, values * values))
        histogram = proto.HistogramProto(
            min=values.min(initial=limits[-1]),
            max=values.max(initial=limits[0]),
            num=values.size,
            sum=total,
            sum_squares=squares,
            bucket_limit=limits[is_kept].tolist(),
            bucket=counts[is_kept].tolist(),
        )
        entries.add(tag=tag.item(), histo=histogram)


@op("MergeSummary")
class MergeSummary(SummaryOp):
    def infer(self, *inputs: Any) -> Shape:
        return ()

    def fill(self, entries: Any, inputs: list[Array]) -> None:
        tags = set()
        for data in (data for tensor in inputs for data in flat(tensor)):
            for entry in parse_message(proto.Summary, data).value:
                if entry.tag in tags:
                    raise InvalidArgumentError(f"two summaries have the tag {entry.tag!r}")
                if entry.tag:
                    tags.add(entry.tag)
                entries.append(entry)


@op("TensorSummary")
class TensorSummary(SummaryOp):
    T: DType
    ignored = ("description", "labels", "display_name")  # TensorBoard reads them from the graph.

    def infer(self, *inputs: Spec) -> Shape:
        return ()

    def fill(self, entries: Any, tensor: Array) -> None:
        entries.add(node_name=self.node_name, tensor=tensor_message(tensor, self.T))


@op("TensorSummaryV2")
class TensorSummaryV2(SummaryOp):
    T: DType

    def fill(self, entries: Any, tag: Array, tensor: Array, metadata: Array) -> None:
        entries.add(
            tag=tag.item(),
            tensor=tensor_message(tensor, self.T),
            metadata=parse_message(proto.SummaryMetadata, metadata.item()),
        )


@op("Timestamp")
class Timestamp(Op):
    def infer(self) -> Shape:
        return ()

    def run(self) -> float:
        return time.time()
