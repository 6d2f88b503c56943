"""Ops that normalise text, and that trace offsets back through that."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.formats.text_models import (
    CHANGE_LENGTH_BITS,
    IS_CHANGED,
    NormalizerModel,
    damaged,
    read_normalizer,
)
from tensorlet.ops.ragged.partitions import row_count, splits_of
from tensorlet.ops.text.arrays import Elementwise, flat, joined_rows, quoted, strings
from tensorlet.ops.tokenizers.characters import characters
from tensorlet.ops.tokenizers.normal_forms import CASE_FOLD, DECOMPOSING, normalize, segments
from tensorlet.ops.tokenizers.rows import (
    ANY_LENGTH,
    SPLITS_TYPE,
    TOKENIZING,
    WithModel,
    metered,
    rows_of,
    splits_shape,
)


@private_op("CaseFoldUTF8", inputs=["input: string"], outputs=["output: string"], traits=TOKENIZING)
class CaseFold(Elementwise):
    form = CASE_FOLD

    def run(self, texts: Array) -> Array:
        return strings([normalize(text, self.form) for text in metered(flat(texts))], texts.shape)


class _WithForm(Op):
    normalization_form: bytes

    def __post_init__(self) -> None:
        self.form = self.normalization_form.upper().decode(errors="replace")
        if self.form not in DECOMPOSING:
            raise InvalidArgumentError(f"there is no normal form {quoted(self.normalization_form)}")


@private_op(
    "NormalizeUTF8",
    inputs=["input: string"],
    outputs=["output: string"],
    attrs=["normalization_form: string"],
    traits=TOKENIZING,
)
class Normalize(_WithForm, CaseFold):
    pass


class OffsetsMap:
    """Where each part of a text starts, before and after it is normalised."""

    def __init__(self, old: list[bytes], new: list[bytes]) -> None:
        self._old, self._new = (splits_of([*map(len, parts)]) for parts in (old, new))
        self._is_changed = np.array([*map(bytes.__ne__, old, new), False])

    def sources(self, offsets: list[int]) -> Array:
        """An offset inside a changed part leads to the end of that part."""
        wanted = np.clip(np.array(offsets, np.int64), 0, self._new[-1])
        part = np.searchsorted(self._new, wanted, side="right") - 1
        inside = wanted - self._new[part]
        skips = self._is_changed[part] & (inside > 0)
        return np.where(skips, self._old[part + skips], self._old[part] + inside)


@private_op(
    "NormalizeUTF8WithOffsetsMap",
    inputs=["input: string"],
    outputs=["output: string", "offsets_map: variant"],
    attrs=["normalization_form: string"],
)
class NormalizeWithOffsetsMap(_WithForm):
    def infer(self, texts: Spec) -> list[Shape]:
        return [texts.shape, texts.shape]

    def run(self, texts: Array) -> list[Array]:
        results, maps = [], np.empty(texts.size, object)
        for index, text in enumerate(flat(texts)):
            old = list(segments(text, self.form))
            new = [normalize(part, self.form) for part in metered(old)]
            results.append(b"".join(new))
            maps[index] = OffsetsMap(old, new)
        return [strings(results, texts.shape), maps.reshape(texts.shape)]


@private_op(
    "FindSourceOffsets",
    inputs=["offsets_map: variant", "input_offsets_values: int64", "input_offsets_splits: Tsplits"],
    outputs=["output_offsets_values: int64"],
    attrs=[SPLITS_TYPE],
)
class FindSourceOffsets(Op):
    def infer(self, maps: Spec, offsets: Spec, splits: Spec) -> Shape:
        row_count(splits)
        return offsets.require_rank(1, "the offsets")

    def run(self, maps: Array, offsets: Array, splits: Array) -> Array:
        rows = [row for row in rows_of(offsets, splits) if row]
        if len(rows) != maps.size:
            raise InvalidArgumentError(f"{len(rows)} rows have offsets, but {maps.size} have maps")
        if not all(isinstance(item, OffsetsMap) for item in maps.flat):
            raise InvalidArgumentError("the first input does not hold maps of offsets")
        found = [item.sources(row) for item, row in metered(zip(maps.flat, rows))]
        return np.concatenate([np.zeros(0, np.int64), *found])


def _replacement(model: NormalizerModel, character: bytes) -> bytes | None:
    change: int | None = model.change_of_nul
    if character[0]:
        node = model.changes.walk(0, character)
        change = None if node is None else model.changes.value(node)
    if change is None or not change & IS_CHANGED:
        return None
    start, size = divmod(change & IS_CHANGED - 1, 1 << CHANGE_LENGTH_BITS)
    if size and start + size > len(model.pool):
        raise damaged("a replacement lies outside it")
    return model.pool.array[start : start + size].tobytes()


def _replaced(model: NormalizerModel, text: bytes) -> Iterator[tuple[bytes, list[int]]]:
    """What each character becomes, and where each byte of that comes from."""
    at = 0
    for character in metered(characters(text)):
        new = _replacement(model, character)
        yield (
            (character, [*range(at, at + len(character))])
            if new is None
            else (new, [at] * len(new))
        )
        at += len(character)
    yield b"", [at]


@private_op(
    "FastBertNormalize",
    inputs=["input_values: string", "fast_bert_normalizer_model: uint8"],
    outputs=["output_values: string", "output_offsets: int64", "output_row_splits: int64"],
    attrs=["get_offsets: bool = False"],
    traits=TOKENIZING,
)
class FastBertNormalize(WithModel):
    get_offsets: bool

    def infer(self, texts: Spec, model: Spec) -> list[Shape]:
        return [texts.require_rank(1, "the texts"), ANY_LENGTH, splits_shape(texts)]

    def run(self, texts: Array, data: Array) -> list[Array]:
        results, offsets = [], []
        for parts in map(partial(_replaced, self.model(data, read_normalizer)), flat(texts)):
            pieces, sources = zip(*parts)
            results.append(b"".join(pieces))
            offsets.append([at for part in sources for at in part] if self.get_offsets else [])
        return [strings(results), joined_rows(offsets, np.int64), splits_of([*map(len, offsets)])]
