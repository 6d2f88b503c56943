"""Ops on rows of tokens: trimming to a budget, n-grams, bits of characters and ROUGE-L."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import require_memory
from tensorlet.core.registry import Op, private_op
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.ragged.partitions import check_splits, row_count, splits_of, steps_within
from tensorlet.ops.text.arrays import flat
from tensorlet.ops.tokenizers.characters import characters, code_point
from tensorlet.ops.tokenizers.rows import ANY_LENGTH, SPLITS_TYPE, as_columns, metered, rows_of


def _shares(lengths: Array, budget: int) -> Array:
    """How many items each segment (axis 0) gets, when they take turns until the budget is spent."""
    count = len(lengths)
    ordered = np.sort(lengths, axis=0)
    # If the i shortest are whole, the others can have this many each.
    levels = (budget - ordered.cumsum(0) + ordered) // np.arange(count, 0, -1)[:, None]
    even = np.minimum(lengths, levels.max(0))
    is_cut = even < lengths
    return even + (is_cut & (is_cut.cumsum(0) <= budget - even.sum(0)))


_TRIMMING: dict[str, Any] = {
    "inputs": [
        "max_sequence_length: int32",
        "input_values: N * T",
        "input_row_splits: N * Tsplits",
    ],
    "attrs": ["N: int", "T: type", "Tsplits: {int32, int64}"],
    "traits": Trait.IRREGULAR,
}


@private_op("TFText>RoundRobinGenerateMasks", outputs=["masks: N * bool"], **_TRIMMING)
class RoundRobinMasks(Op):
    def infer(self, budget: Spec, values: list[Spec], splits: list[Spec]) -> list[Shape]:
        budget.item("max_sequence_length")
        if not splits or len({row_count(x) for x in splits} - {None}) > 1:
            raise InvalidArgumentError("it takes one or more segments, each with as many rows")
        return [x.require_rank(1, "the values") for x in values]

    def run(self, budget: Array, values: list[Array], splits: list[Array]) -> list[Array]:
        return self.trim(budget, values, splits)[0]

    def trim(
        self, budget: Array, values: list[Array], splits: list[Array]
    ) -> tuple[list[Array], Array]:
        """The masks, and the new lengths."""
        if budget.item() < 0:
            raise InvalidArgumentError(f"max_sequence_length is negative: {budget.item()}")
        for items, edges in zip(values, splits):
            check_splits(edges, len(items))
        lengths = np.diff(splits).astype(np.int64)
        shares = _shares(lengths, budget.item())
        return [steps_within(old) < new.repeat(old) for old, new in zip(lengths, shares)], shares


@private_op(
    "TFText>RoundRobinTrim", outputs=["values: N * T", "row_splits: N * Tsplits"], **_TRIMMING
)
class RoundRobinTrim(RoundRobinMasks):
    def infer(self, budget: Spec, values: list[Spec], splits: list[Spec]) -> list[Shape]:
        super().infer(budget, values, splits)
        return [*[ANY_LENGTH] * len(values), *(x.shape for x in splits)]

    def run(self, budget: Array, values: list[Array], splits: list[Array]) -> list[Array]:
        masks, shares = self.trim(budget, values, splits)
        return [*(x[mask] for x, mask in zip(values, masks)), *map(splits_of, shares)]


@private_op(
    "TFText>NgramsStringJoin",
    inputs=["input_values: string", "input_row_splits: RAGGED_RANK * Tsplits"],
    outputs=["output_values: string", "output_row_splits: RAGGED_RANK * Tsplits"],
    attrs=[
        *("width: int", "axis: int", "string_separator: string", "RAGGED_RANK: int"),
        "Tsplits: {int64} = 'int64'",
    ],
    traits=Trait.IRREGULAR,
)
class NgramsStringJoin(Op):
    width: int
    axis: int
    string_separator: bytes

    def infer(self, tokens: Spec, nested: list[Spec]) -> list[Shape]:
        if self.axis != -1 or self.width < 1:
            raise InvalidArgumentError("the axis must be -1, and the width must be positive")
        if nested:
            tokens.require_rank(1, "the tokens")
            row_count(nested[-1])
            return [ANY_LENGTH, *(x.shape for x in nested)]
        dims = tokens.require_min_rank(1, "the tokens")
        if dims is None or dims[-1] is None:
            return [dims]
        return [(*dims[:-1], max(dims[-1] - self.width + 1, 0))]

    def run(self, tokens: Array, nested: list[Array]) -> list[Array]:
        length = tokens.shape[-1]
        splits = nested[-1] if nested else np.arange(0, tokens.size + 1, max(length, 1))
        rows = list(rows_of(tokens.ravel(), splits))
        width, join = self.width, self.string_separator.join
        for row in rows:
            nbytes = sum(map(len, row)) + len(row) * len(self.string_separator)
            require_memory(nbytes * min(width, len(row) - width + 1), "the text of its result")
        grams = (((join(x[i : i + width]),) for i in range(len(x) - width + 1)) for x in rows)
        splits, values = as_columns(grams, object)
        if nested:
            return [values, *nested[:-1], splits]
        return [values.reshape(*tokens.shape[:-1], max(length - width + 1, 0))]


@private_op(
    "TFText>Utf8Binarize",
    inputs=["input_tokens: string"],
    outputs=["output_binarizations: float32"],
    attrs=["word_length: int", "bits_per_char: int", "replacement_char: int"],
)
class Utf8Binarize(Op):
    word_length: int
    bits_per_char: int
    replacement_char: int

    def infer(self, tokens: Spec) -> Shape:
        if min(self.word_length, self.bits_per_char) < 1:
            raise InvalidArgumentError("word_length and bits_per_char must be positive")
        return (*tokens.require_rank(1, "the tokens"), self.word_length * self.bits_per_char)

    def run(self, tokens: Array) -> Array:
        require_memory(4 * self.word_length * self.bits_per_char)
        points = np.zeros((len(tokens), self.word_length), np.int32)
        for row, token in metered(zip(points, flat(tokens))):
            found = [*map(code_point, characters(token[: 4 * len(row)])[: len(row)])]
            row[: len(found)] = [self.replacement_char if x < 0 else x for x in found]
        bits = points[..., None] >> np.minimum(np.arange(self.bits_per_char, dtype=np.int32), 31)
        return (bits & 1).reshape(len(tokens), self.word_length * self.bits_per_char)


def _longest_common_subsequence(first: Sequence[Any], second: Sequence[Any]) -> int:
    """Its length, by the bit-parallel method of Allison and Dix."""
    places: dict[Any, int] = {}
    require_memory(len(first) ** 2 // 16, "the table of its tokens")
    for place, item in metered(enumerate(first)):
        places[item] = places.get(item, 0) | 1 << place
    steps = 0
    for item in metered(second):
        either = steps | places.get(item, 0)
        steps = either & (either ^ either - (steps << 1 | 1))
    return steps.bit_count()


@private_op(
    "RougeL",
    inputs=[
        *("hyp_values: Tvalues", "hyp_splits: Tsplits", "ref_values: Tvalues"),
        *("ref_splits: Tsplits", "alpha: float32"),
    ],
    outputs=["f_measure: float32", "p_measure: float32", "r_measure: float32"],
    attrs=[SPLITS_TYPE, "Tvalues: type"],
)
class RougeL(Op):
    differentiable = False

    def infer(self, found: Spec, splits: Spec, true: Spec, true_splits: Spec, alpha: Spec) -> Any:
        found.require_rank(1, "the hypotheses")
        true.require_rank(1, "the references")
        alpha.item("alpha")
        rows = (row_count(splits),), (row_count(true_splits),)
        return [shapes.merge(*rows, "the numbers of hypotheses and references")] * 3

    def run(
        self, found: Array, splits: Array, true: Array, true_splits: Array, alpha: Array
    ) -> Any:
        if not alpha.item() <= 1:
            raise InvalidArgumentError(f"alpha must be at most 1, but is {alpha.item()}")
        rows = rows_of(found, splits), rows_of(true, true_splits)
        common = np.fromiter(map(_longest_common_subsequence, *rows), np.float64)
        check_splits(true_splits, len(true))
        precision, recall = (common / (np.diff(x) + 1e-12) for x in (splits, true_splits))
        # A negative alpha asks for the weights of Tensor2Tensor.
        weight = alpha.item() if alpha >= 0 else 1 / (1 + (precision / (recall + 1e-12)) ** 2)
        mean = weight * recall + (1 - weight) * precision
        return [np.where(mean > 0, precision * recall / mean, 0), precision, recall]
