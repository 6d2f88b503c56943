"""Ops that put strings together."""

import math
from itertools import pairwise

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.errors import InvalidArgumentError, OutOfRangeError
from tensorlet.core.limits import require_memory, require_text
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.ragged.partitions import check_splits, splits_of
from tensorlet.ops.text.arrays import flat, strings


@op("StringJoin", traits=Trait.IRREGULAR)
class StringJoin(Op):
    separator: bytes

    def infer(self, inputs: list[Spec]) -> Shape:
        tensors = [x.shape for x in inputs if x.shape != ()]
        result: Shape = None if tensors else ()
        for shape in tensors:
            result = shapes.merge(result, shape, "the shapes of the inputs that are not scalars")
        return result

    def run(self, inputs: list[Array]) -> Array:
        if not inputs:
            return strings([b""], ())
        shape = max((x.shape for x in inputs), key=len)
        require_text(inputs, extra=len(self.separator) * (len(inputs) - 1) * math.prod(shape))
        columns = [flat(x) if x.ndim else flat(x) * math.prod(shape) for x in inputs]
        return strings(list(map(self.separator.join, zip(*columns))), shape)


@op("ReduceJoin", traits=Trait.IRREGULAR)
class ReduceJoin(Op):
    keep_dims: bool
    separator: bytes

    def infer(self, x: Spec, axes: Spec) -> Shape:
        if x.shape is None or axes.value is None:
            return shapes.unknown(x.rank) if self.keep_dims else None
        return self._reduced_shape(x.shape, _distinct_axes(axes.value, len(x.shape)))

    def _reduced_shape(self, shape: tuple, axes: list[int]) -> tuple:
        if self.keep_dims:
            return tuple(1 if axis in axes else dim for axis, dim in enumerate(shape))
        return tuple(dim for axis, dim in enumerate(shape) if axis not in axes)

    def run(self, x: Array, axes: Array) -> Array:
        reduced = _distinct_axes(axes, x.ndim)
        kept = [axis for axis in range(x.ndim) if axis not in reduced]
        shape = self._reduced_shape(x.shape, reduced)
        require_text([x], extra=len(self.separator) * (x.size - math.prod(shape)))
        # The first axis that is named varies fastest.
        moved = x.transpose(kept + reduced[::-1])
        rows = moved.reshape(math.prod(shape), math.prod(x.shape[axis] for axis in reduced))
        return strings(list(map(self.separator.join, rows.tolist())), shape)


def _distinct_axes(axes: Array, rank: int) -> list[int]:
    if any(not -rank <= axis < rank for axis in flat(axes)):
        raise OutOfRangeError(f"the axes {flat(axes)} are not all in [{-rank}, {rank})")
    checked = [axis % rank for axis in flat(axes)]
    if len(set(checked)) != len(checked):
        raise InvalidArgumentError(f"the axes {flat(axes)} name one axis twice")
    return checked


@op("UnsortedSegmentJoin", traits=Trait.IRREGULAR)
class UnsortedSegmentJoin(Op):
    separator: bytes

    def infer(self, x: Spec, segment_ids: Spec, num_segments: Spec) -> Shape:
        num_segments.require_rank(0, "the number of segments")
        segment_ids.require_min_rank(1, "the segment ids")
        count = num_segments.item()
        if count is not None and count < 0:
            raise InvalidArgumentError(f"the number of segments is negative: {count}")
        if x.shape is None or segment_ids.rank is None:
            return None
        leading = x.shape[: segment_ids.rank]
        shapes.merge(leading, segment_ids.shape, "the input's first lengths and the ids' shape")
        return (count, *x.shape[segment_ids.rank :])

    def run(self, x: Array, segment_ids: Array, num_segments: Array) -> Array:
        count, inner = int(num_segments), x.shape[segment_ids.ndim :]
        width = math.prod(inner)
        require_text([x], extra=len(self.separator) * (x.size - count * width))
        groups: list[list[bytes]] = [[] for _ in range(count * width)]
        for segment, row in zip(flat(segment_ids), x.reshape(segment_ids.size, width).tolist()):
            if not 0 <= segment < count:
                raise InvalidArgumentError(f"segment id {segment} is outside [0, {count})")
            for group, item in zip(groups[segment * width : (segment + 1) * width], row):
                # No separator comes before the first piece that has any text.
                if group or item:
                    group.append(item)
        return strings(list(map(self.separator.join, groups)), (count, *inner))


@op("StringNGrams", traits=Trait.IRREGULAR)
class StringNGrams(Op):
    separator: bytes
    ngram_widths: tuple[int, ...]
    left_pad: bytes
    right_pad: bytes
    pad_width: int
    preserve_short_sequences: bool

    def infer(self, tokens: Spec, splits: Spec) -> list[Shape]:
        if any(width <= 0 for width in self.ngram_widths):
            raise InvalidArgumentError(f"the widths must be positive: {list(self.ngram_widths)}")
        tokens.require_rank(1, "the tokens")
        return [(None,), splits.require_rank(1, "the splits")]

    def run(self, tokens: Array, splits: Array) -> list[Array]:
        check_splits(splits, tokens.size, may_be_empty=True)
        if tokens.size == 0 or splits.size == 0:
            return [strings([]), np.zeros_like(splits)]
        words, bounds = flat(tokens), flat(splits)
        pieces = self._least_bytes(len(words), len(bounds) - 1)
        require_memory(pieces)
        longest = max(map(len, (self.separator, self.left_pad, self.right_pad)))
        require_text([tokens], sum(min(w, len(words)) for w in self.ngram_widths), pieces * longest)
        rows = [self._row(words[start:stop]) for start, stop in pairwise(bounds)]
        grams = strings([gram for row in rows for gram in row])
        return [grams, splits_of([len(row) for row in rows])]

    def _least_bytes(self, words: int, rows: int) -> int:
        """An estimate at a byte for each word and pad, since the widths may be anything."""
        widths = list(self.ngram_widths)
        if self.preserve_short_sequences and self.pad_width > 0:
            widths.append(self.pad_width + 1)
        pads = [w - 1 if self.pad_width < 0 else min(self.pad_width, w - 1) for w in widths]
        counts = [max(words + rows * (2 * pad - w + 1), 0) for pad, w in zip(pads, widths)]
        return sum(count * w + 16 * pad for count, w, pad in zip(counts, widths, pads))

    def _row(self, words: list[bytes]) -> list[bytes]:
        grams = [gram for width in self.ngram_widths for gram in self._grams(words, width)]
        if grams or not (words and self.preserve_short_sequences):
            return grams
        if self.pad_width < 0:
            raise InvalidArgumentError("short sequences can only be kept with a fixed pad_width")
        return self._grams(words, len(words) + 2 * self.pad_width)[:1]

    def _grams(self, words: list[bytes], width: int) -> list[bytes]:
        pad = width - 1 if self.pad_width < 0 else min(self.pad_width, width - 1)
        padded = [self.left_pad] * pad + words + [self.right_pad] * pad
        if len(padded) < width:
            return []
        count = len(padded) - width + 1
        return list(
            map(self.separator.join, zip(*(padded[at : at + count] for at in range(width))))
        )
