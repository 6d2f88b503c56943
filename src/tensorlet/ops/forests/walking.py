"""Takes examples down all the trees of a forest at once, a level at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tensorlet.core.limits import check_deadline, require_working_memory
from tensorlet.core.spec import Array
from tensorlet.formats.forests import Activation, Forest, Test
from tensorlet.ops.ragged.partitions import steps_within

LARGEST_EXPONENT = 19
_WALKS_AT_ONCE = 1 << 16


class Examples(NamedTuple):
    features: Array
    """A row of floats for each, with NaN for what is missing. A set has its number here."""
    items: Array
    """Of all the sets."""
    splits: Array


def _are_members(forest: Forest, nodes: Array, categories: Array) -> Array:
    is_inside = (categories >= 0) & (categories >> 3 < nodes["size"])
    octets = forest.members[np.where(is_inside, nodes["start"] + (categories >> 3), -1)]
    return octets >> (categories & 7) & 1 != 0


def _share_members(forest: Forest, nodes: Array, sets: Array, examples: Examples) -> Array:
    starts = examples.splits[sets]
    lengths = examples.splits[sets + 1] - starts
    require_working_memory(64 * int(lengths.sum()))
    owners = np.arange(len(nodes)).repeat(lengths)
    items = examples.items[starts[owners] + steps_within(lengths)]
    return np.bincount(owners[_are_members(forest, nodes[owners], items)], minlength=len(nodes)) > 0


def _sums(forest: Forest, nodes: Array, features: Array, rows: Array) -> Array:
    totals = np.zeros(len(nodes), np.float32)
    for term in range(nodes["size"].max()):
        check_deadline()
        has_it = nodes["size"] > term
        column, weight, default = (
            forest.numbers[nodes["start"][has_it] + 3 * term + i] for i in range(3)
        )
        x = features[rows[has_it], column.astype(np.intp)]
        totals[has_it] += weight * np.where(np.isnan(x), default, x)
    return totals


def _outcomes(forest: Forest, nodes: Array, examples: Examples, rows: Array) -> Array:
    x, tests = examples.features[rows, nodes["column"]], nodes["test"]
    if (chosen := tests == Test.SUM_AT_LEAST).any():
        x[chosen] = _sums(forest, nodes[chosen], examples.features, rows[chosen])
    is_missing, passes = np.isnan(x), x >= nodes["threshold"]
    if (chosen := (tests == Test.IS_MEMBER) & ~is_missing).any():
        passes[chosen] = _are_members(forest, nodes[chosen], x[chosen].astype(np.intp))
    if (chosen := (tests == Test.SHARES_MEMBER) & ~is_missing).any():
        passes[chosen] = _share_members(forest, nodes[chosen], x[chosen].astype(np.intp), examples)
    return np.where(is_missing, nodes["if_missing"], passes)


def leaves(forest: Forest, examples: Examples) -> Iterator[tuple[slice, Array]]:
    """For some examples at a time, the leaf that each reaches in each tree."""
    count, trees = len(examples.features), len(forest.roots)
    step = max(_WALKS_AT_ONCE // max(trees * forest.leaf_size, 1), 1)
    for first in range(0, count, step):
        rows = np.arange(first, min(first + step, count))
        places = np.tile(forest.roots, len(rows))
        walking = np.arange(len(places))
        while (walking := walking[forest.nodes["test"][places[walking]] != Test.LEAF]).size:
            check_deadline()
            nodes = forest.nodes[places[walking]]
            passes = _outcomes(forest, nodes, examples, rows[walking // trees])
            places[walking] = np.where(passes, nodes["if_true"], places[walking] + 1)
        yield slice(first, first + step), forest.nodes[places].reshape(len(rows), trees)


def predictions(forest: Forest, examples: Examples) -> Array:
    width = len(forest.initial)
    sums = np.empty((len(examples.features), width), np.float32)
    for rows, reached in leaves(forest, examples):
        values = forest.numbers[reached["start"][..., None] + np.arange(forest.leaf_size)]
        values = values.reshape(len(reached), -1)
        terms = np.zeros((len(reached), 1 - -values.shape[1] // width, width), np.float32)
        terms[:, 0] = forest.initial
        terms.reshape(len(reached), -1)[:, width : width + values.shape[1]] = values
        sums[rows] = terms.cumsum(axis=1)[:, -1]  # In order, as compiled code adds them.
    sums *= np.float32(forest.scale)
    if forest.activation is Activation.SIGMOID:
        chance = 1 / (1 + np.exp(-sums))
        return np.hstack([1 - chance, chance])
    if forest.activation is Activation.SOFTMAX:
        powers = np.exp(sums - sums.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)
    if forest.activation is Activation.EXP:
        return np.exp(sums.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT))
    return sums
