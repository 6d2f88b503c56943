"""Takes examples down the trees of a forest, whose reader has checked all its links."""

from tensorlet.backends.cpu.codegen.values import Pointer, Value, at_least, select
from tensorlet.backends.cpu.kernels.dynamic.ragged import check_splits
from tensorlet.backends.cpu.kernels.dynamic.routine import Scope, Tensor
from tensorlet.backends.cpu.kernels.vector_math import exp
from tensorlet.core import dtypes
from tensorlet.formats.forests import MOST_CATEGORIES, NODE, Activation, Test
from tensorlet.ops.forests.inference import Word
from tensorlet.ops.forests.walking import LARGEST_EXPONENT

_FIELDS = {name: place for place, name in enumerate(NODE.names or ())}
_MOST_WALKS = 1 << 27
"""More would take too long without a look at the deadline."""
_NAN = float("nan")


class _Forest:
    """Reads the vector that `ForestSlot.export` writes."""

    def __init__(self, words: Tensor) -> None:
        starts = (words.at(words.integer(Word.STARTS + i)) for i in range(6))
        self.nodes, self.roots, members, numbers, self.category_counts, initial = starts
        self.members = members.viewed_as(dtypes.uint8)
        self.numbers, self.initial = (x.viewed_as(dtypes.float32) for x in (numbers, initial))
        self.feature_counts = [words.integer(Word.FEATURE_COUNTS + i) for i in range(4)]
        self.trees, self.sums, self.leaf_size, self.activation = map(
            words.integer, (Word.TREES, Word.SUMS, Word.LEAF_SIZE, Word.ACTIVATION)
        )
        self.scale = words.at(Word.SCALE).viewed_as(dtypes.float32)[0]

    def category(self, feature: Value, given: Value) -> Value:
        """0 for one that the forest does not know."""
        is_known = (given >= -1) & (given < self.category_counts[feature].cast(dtypes.int64))
        return select(is_known, given, 0)


def _field(node: Pointer, name: str) -> Value:
    return node[_FIELDS[name]].cast(dtypes.int64)


def _is_member(forest: _Forest, node: Pointer, category: Value) -> Value:
    is_inside = (category >= 0) & (category >> 3 < _field(node, "size"))
    octet = forest.members[select(is_inside, _field(node, "start") + (category >> 3), 0)]
    return is_inside & (octet.cast(dtypes.int64) >> (category & 7) & 1).equals(1)


def gather_features(k: Scope, words: Tensor, *operands: Tensor) -> None:
    """As `Examples.features`. A set that is not missing has its number."""
    numbers, flags, categories, items, splits, rows, out = operands
    forest, matrices = _Forest(words), (numbers, flags, categories)
    count, sets = rows.size - 1, forest.feature_counts[3]
    for x in matrices:
        count = at_least(count, x.dims[0])
    for x, width in zip(matrices, forest.feature_counts):
        is_absent = x.size.equals(0) & (width * count).equals(0)
        k.require(is_absent | (x.dims[0].equals(count) & x.dims[1].equals(width)))
        k.require(x.dims[0].equals(0) | x.dims[0].equals(count))
    k.require((rows.size < 2) | rows.size.equals(count + 1))
    with k.when(sets > 0):
        k.require(splits.size.equals(count * sets + 1) & (count * sets <= MOST_CATEGORIES))
        check_splits(k, splits, items)
    out.allocate(count, sum(forest.feature_counts))
    place = k.variable(0)

    def put(x: Value, is_missing: Value | None = None) -> None:
        x = x.cast(dtypes.float32)
        out[place.get()] = x if is_missing is None else select(is_missing, _NAN, x)
        place.set(place.get() + 1)

    with k.loop(count) as row:
        for x, width in zip(matrices[:2], forest.feature_counts):
            with k.loop(width) as column:
                put(x[row * width + column])
        with k.loop(width := forest.feature_counts[2]) as column:
            known = forest.category(column, categories.integer(row * width + column))
            put(known, known < 0)
        with k.loop(sets) as column:
            number, first = row * sets + column, k.variable(0)
            with k.when(splits[number] < splits[number + 1]):
                first.set(items.integer(splits[number]))
            put(number, first.get().equals(-1))


def _passes(k: Scope, forest: _Forest, node: Pointer, row: Pointer, *sets: Tensor) -> Value:
    (items, splits), test = sets, _field(node, "test")
    x, passes = k.variable(row[_field(node, "column")]), k.variable(test < 0)
    with k.when(test.equals(Test.SUM_AT_LEAST)):
        x.set(k.constant(0, dtypes.float32))
        with k.loop(_field(node, "size")) as index:
            term = forest.numbers + (_field(node, "start") + 3 * index)
            given = row[term[0].cast(dtypes.int64)]
            x.set(x.get() + term[1] * select(given.equals(given), given, term[2]))
    is_there = x.get().equals(x.get())
    passes.set(x.get() >= node.viewed_as(dtypes.float32)[_FIELDS["threshold"]])
    with k.when(test.equals(Test.IS_MEMBER) & is_there):
        passes.set(_is_member(forest, node, x.get().cast(dtypes.int64)))
    with k.when(test.equals(Test.SHARES_MEMBER) & is_there):
        number = x.get().cast(dtypes.int64)
        feature = _field(node, "column") - sum(forest.feature_counts[:2])
        with k.loop(splits[number + 1], start=splits[number]) as index:
            category = forest.category(feature, items.integer(index))
            passes.set(passes.get() | _is_member(forest, node, category))
    return select(is_there, passes.get(), _field(node, "if_missing").differs(0))


def predict(
    k: Scope, words: Tensor, labels: Tensor, features: Tensor, *operands: Tensor, width: int
) -> None:
    """One tree at a time, which keeps it in the cache. Each example's sums go in their order."""
    *sets, out = operands
    forest, (count, columns) = _Forest(words), features.dims
    k.require(labels.size.equals(width) & (count * forest.trees < _MOST_WALKS))
    out.allocate(count, width)
    with k.nest([count, forest.sums]) as (row, column):
        out[row * width + column] = forest.initial[column]
    with k.loop(forest.trees) as tree, k.loop(count) as row:
        place = k.variable(forest.roots[tree].cast(dtypes.int64))

        def node() -> Pointer:
            return forest.nodes + place.get() * len(_FIELDS)

        with k.while_(lambda: _field(node(), "test").differs(Test.LEAF)):
            passes = _passes(k, forest, node(), features.at(row * columns), *sets)
            place.set(select(passes, _field(node(), "if_true"), place.get() + 1))
        sums = out.at(row * width + tree * forest.leaf_size % forest.sums)
        with k.loop(forest.leaf_size) as index:
            sums[index] = sums[index] + forest.numbers[_field(node(), "start") + index]
    with k.loop(count) as row:
        _activate(k, forest, out.at(row * width))


def _activate(k: Scope, forest: _Forest, sums: Pointer) -> None:
    largest = k.variable(sums[0] * forest.scale)
    with k.loop(forest.sums) as index:
        sums[index] = sums[index] * forest.scale
        largest.set(select(sums[index] > largest.get(), sums[index], largest.get()))
    with k.when(forest.activation.equals(Activation.SIGMOID)):
        sums[1] = 1 / (1 + exp(-sums[0]))
        sums[0] = 1 - sums[1]
    with k.when(forest.activation.equals(Activation.EXP)), k.loop(forest.sums) as index:
        x, most = sums[index], float(LARGEST_EXPONENT)
        sums[index] = exp(select(x > most, most, select(x < -most, -most, x)))
    with k.when(forest.activation.equals(Activation.SOFTMAX)):
        total = k.variable(k.constant(0, dtypes.float32))
        with k.loop(forest.sums) as index:
            sums[index] = exp(sums[index] - largest.get())
            total.set(total.get() + sums[index])
        with k.loop(forest.sums) as index:
            sums[index] = sums[index] / total.get()
