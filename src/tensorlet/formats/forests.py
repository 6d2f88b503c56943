"""The files of a Yggdrasil decision forest, read into flat arrays with `ydf`'s schemas."""

import math
import zlib
from array import array
from collections.abc import Callable, Iterator
from enum import IntEnum
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core.errors import DataLossError, ResourceExhaustedError, UnimplementedError
from tensorlet.core.extras import require_extra
from tensorlet.core.limits import check_building_deadline, require_memory
from tensorlet.core.spec import Array
from tensorlet.formats import wire

MOST_BYTES = 1 << 30
"""Of each file, unpacked, and of the forest's arrays."""
MOST_SHARDS = 1 << 12
MOST_CATEGORIES = 1 << 24
"""A float32 holds any whole number up to here."""

_SCHEMAS = {
    "header": "model.abstract_model",
    "data_spec": "dataset.data_spec",
    "nodes": "model.decision_tree.decision_tree",
    "gradient_boosted_trees": "model.gradient_boosted_trees.gradient_boosted_trees",
    "random_forest": "model.random_forest.random_forest",
}
_NUMERICAL, _CATEGORICAL, _SET, _BOOLEAN, _DISCRETIZED = 1, 4, 5, 7, 9
_GROUPS = (_NUMERICAL, _DISCRETIZED), (_BOOLEAN,), (_CATEGORICAL,), (_SET,)
"""The types of column, in the order of the ops' inputs."""
_CLASSIFICATION, _UPLIFT = 1, (4, 5)


class Test(IntEnum):
    LEAF = 0
    AT_LEAST = 1
    IS_MEMBER = 2
    SHARES_MEMBER = 3
    SUM_AT_LEAST = 4


class Activation(IntEnum):
    NONE = 0
    SIGMOID = 1
    """Of one sum, which gives the chances of two classes."""
    SOFTMAX = 2
    EXP = 3


NODE = np.dtype(
    [
        ("test", "i4"),
        ("column", "i4"),  # Among the features; for a leaf, its number in its tree.
        ("threshold", "f4"),
        ("if_missing", "i4"),
        ("if_true", "i4"),  # If the test fails, the next node follows.
        ("start", "i4"),  # In `members` for a test of categories, and otherwise in `numbers`.
        ("size", "i4"),
    ]
)


class Forest(NamedTuple):
    nodes: Array
    roots: Array
    members: Array
    """Bitmaps of categories."""
    numbers: Array
    """The values of leaves, and a column, a weight and a default for each term of a sum."""
    feature_counts: tuple[int, ...]
    """Of numbers, booleans, categories and sets."""
    category_counts: Array
    """For each feature of the last two kinds."""
    initial: Array
    """The sums before any tree. If a leaf has fewer values, the trees add to them in turn."""
    leaf_size: int
    scale: float
    activation: Activation
    labels: list[bytes]
    """One for each result."""


def read_forest(read: Callable[[str], bytes]) -> Forest:
    """`read` gives a file's content by its name, less the model's prefix."""
    require_extra("forests", "ydf")
    model = _parsed("header", "AbstractModel", read("header.pb"))
    kind = model.name.lower() if isinstance(model.name, str) else ""
    if kind not in [*_SCHEMAS][3:]:
        raise UnimplementedError(f"the model is of the unknown kind {model.name!r}")
    if getattr(model, "postprocessors", None):
        raise UnimplementedError("the model has a postprocessor")
    columns = _parsed("data_spec", "DataSpecification", read("data_spec.pb")).columns
    header = _parsed(kind, "Header", read(f"{kind}_header.pb"))
    if header.node_format not in ("BLOB_SEQUENCE", "BLOB_SEQUENCE_GZIP"):
        raise UnimplementedError(f"its nodes have the format {header.node_format!r}")
    if not 0 < (shards := header.num_node_shards) <= MOST_SHARDS:
        raise DataLossError(f"it has {shards} files of nodes; the limit is {MOST_SHARDS}")
    files = (read(f"nodes-{index:05}-of-{shards:05}") for index in range(shards))
    builder = _Builder(model, columns, header, kind)
    builder.add_trees(blob for data in files for blob in _blobs(data))
    return builder.forest()


def _schema(module: str, name: str) -> Any:
    return getattr(import_module(f"yggdrasil_decision_forests.{_SCHEMAS[module]}_pb2"), name)


def _parsed(module: str, name: str, data: bytes) -> Any:
    from google.protobuf.message import DecodeError

    try:
        return _schema(module, name).FromString(data)
    except DecodeError:
        raise DataLossError(f"its {module} file is damaged") from None


def _blobs(data: bytes) -> Iterator[bytes]:
    """After a header of 8 bytes, each has its length in 4. All but the header may be gzipped."""
    if len(data) < 8 or data[:2] != b"BS":
        raise DataLossError("a file of nodes has no header")
    if data[2:5] not in (b"\0\0\0", b"\1\0\0", b"\1\0\1"):
        raise UnimplementedError("a file of nodes has an unknown version or compression")
    data, at = _unzipped(data[8:]) if data[4] else data[8:], 0
    while at < len(data):
        start = at + 4
        at = start + int.from_bytes(data[at:start], "little")
        if at > len(data):
            raise DataLossError("a file of nodes is cut off")
        yield data[start:at]


def _unzipped(data: bytes) -> bytes:
    reader, result = zlib.decompressobj(wbits=31), bytearray()
    try:
        while not reader.eof and (part := reader.decompress(data, 1 << 22)):
            result += part
            data = reader.unconsumed_tail
            require_size(len(result))
    except zlib.error as error:
        raise DataLossError(f"a file of nodes is damaged: {error}") from None
    return bytes(result)


def require_size(nbytes: int) -> None:
    require_memory(nbytes, "the forest")
    if nbytes > MOST_BYTES:
        raise ResourceExhaustedError(f"the forest takes more than {MOST_BYTES:,} bytes")


class _Builder:
    def __init__(self, model: Any, columns: Any, header: Any, kind: str) -> None:
        self._model, self._columns, self._header, self._kind = model, columns, header, kind
        if not all(0 <= index < len(columns) for index in model.input_features):
            raise DataLossError("a feature is not among its columns")
        groups = [[i for i in model.input_features if columns[i].type in x] for x in _GROUPS]
        self._features = [index for group in groups for index in group]
        if len(self._features) < len(model.input_features):
            raise UnimplementedError("a feature is not a number, a boolean, a category or a set")
        self._counts = tuple(map(len, groups))
        self._places = {x: (place, columns[x].type) for place, x in enumerate(self._features)}
        self._nodes: list[list[Any]] = []
        self._roots: list[int] = []
        self._members, self._numbers = bytearray(), array("f")
        self._leaf_size = 0

    def add_trees(self, blobs: Iterator[bytes]) -> None:
        """Each node comes before its children, of which the one for a failed test is first."""
        from google.protobuf.message import DecodeError

        parse, nodes = _schema("nodes", "Node").FromString, self._nodes
        waiting: list[list[Any]] = []
        leaves, is_inside = 0, False
        for number, blob in enumerate(blobs):
            if not number % 1024:
                check_building_deadline()
                require_size(NODE.itemsize * number + 4 * len(self._numbers))
            if not is_inside:
                self._roots.append(number)
                leaves = 0
            try:
                node = parse(blob)
            except DecodeError:
                raise DataLossError(f"its node {number} is damaged") from None
            if node.HasField("condition"):
                nodes.append(self._branch(node.condition))
                waiting.append(nodes[-1])
                is_inside = True
                continue
            nodes.append([Test.LEAF, leaves, 0, 0, 0, *self._add_leaf(node)])
            leaves += 1
            if is_inside := bool(waiting):
                waiting.pop()[4] = number + 1
        if is_inside or len(self._roots) != self._header.num_trees:
            raise DataLossError(f"its nodes do not make up {self._header.num_trees} trees")

    def _place(self, column: int, *kinds: int) -> int:
        place, kind = self._places.get(column, (0, None))
        if kind not in kinds:
            raise DataLossError(f"a node tests column {column} in a way that does not suit it")
        return place

    def _branch(self, condition: Any) -> list[Any]:
        column, if_missing, tests = condition.attribute, condition.na_value, condition.condition
        name = tests.WhichOneof("type")
        test, threshold, span = Test.AT_LEAST, math.nan, (0, 0)
        if name == "higher_condition":
            place, threshold = self._place(column, *_GROUPS[0]), tests.higher_condition.threshold
        elif name in ("contains_condition", "contains_bitmap_condition"):
            place, span = self._place(column, _CATEGORICAL, _SET), self._add_members(tests)
            test = Test.SHARES_MEMBER if self._places[column][1] == _SET else Test.IS_MEMBER
        elif name == "true_value_condition":
            place, threshold = self._place(column, _BOOLEAN), 0.5
        elif name == "na_condition":
            place, if_missing = self._place(column, *(x for group in _GROUPS for x in group)), True
        elif name == "discretized_higher_condition":
            place, step = self._place(column, _DISCRETIZED), getattr(tests, name).threshold
            edges = self._columns[column].discretized_numerical.boundaries
            threshold = (
                -math.inf if step < 1 else edges[step - 1] if step <= len(edges) else math.nan
            )
        elif name == "oblique_condition":
            test, place, threshold = Test.SUM_AT_LEAST, 0, tests.oblique_condition.threshold
            span = self._add_terms(tests.oblique_condition)
        else:
            raise UnimplementedError(f"a node has a test of the kind {name or 'unknown'}")
        return [test, place, threshold, if_missing, 0, *span]

    def _add_members(self, tests: Any) -> tuple[int, int]:
        bitmap = tests.contains_bitmap_condition.elements_bitmap
        if elements := tests.contains_condition.elements:
            if not 0 <= min(elements) <= max(elements) < MOST_CATEGORIES:
                raise DataLossError("a node tests for a category that is out of range")
            bitmap = bytearray(max(elements) // 8 + 1)
            for element in elements:
                bitmap[element >> 3] |= 1 << (element & 7)
        self._members += bitmap
        require_size(len(self._members))
        return len(self._members) - len(bitmap), len(bitmap)

    def _add_terms(self, oblique: Any) -> tuple[int, int]:
        start, places = (
            len(self._numbers),
            [self._place(x, *_GROUPS[0]) for x in oblique.attributes],
        )
        means = (self._columns[x].numerical.mean for x in oblique.attributes)
        defaults = oblique.na_replacements or list(means)
        if not 0 < len(places) == len(oblique.weights) == len(defaults):
            raise DataLossError("a weighted sum has no terms, or parts of unequal lengths")
        self._numbers.extend(x for term in zip(places, oblique.weights, defaults) for x in term)
        return start, len(places)

    def _add_leaf(self, node: Any) -> tuple[int, int]:
        task = self._model.task
        if self._kind == "random_forest" and task == _CLASSIFICATION:
            values = self._votes(node.classifier)
        else:
            values = node.uplift.treatment_effect if task in _UPLIFT else [node.regressor.top_value]
        self._leaf_size = self._leaf_size or len(values)
        if not 0 < len(values) == self._leaf_size:
            raise DataLossError("its leaves differ in their numbers of values")
        self._numbers.extend(values)
        return len(self._numbers) - len(values), len(values)

    def _votes(self, leaf: Any) -> list[float]:
        """Class 0 stands for an unknown label."""
        if not self._header.winner_take_all_inference:
            total = leaf.distribution.sum or math.inf
            return [count / total for count in leaf.distribution.counts[1:]]
        count = self._leaf_size or len(self._class_names())
        require_size(4 * (len(self._numbers) + count))
        votes = [0.0] * count
        if not 0 < leaf.top_value <= count:
            raise DataLossError(f"a leaf votes for the unknown class {leaf.top_value}")
        votes[leaf.top_value - 1] = 1.0
        return votes

    def _category_count(self, column: int) -> int:
        is_there = 0 <= column < len(self._columns)
        count = self._columns[column].categorical.number_of_unique_values if is_there else 0
        if not 0 < count <= MOST_CATEGORIES:
            raise DataLossError(f"column {column} must have 1 to {MOST_CATEGORIES:,} categories")
        return count

    def _class_names(self) -> list[bytes]:
        count = self._category_count(self._model.label_col_idx)
        require_size(64 * count)
        classes = self._columns[self._model.label_col_idx].categorical
        names = {} if classes.is_already_integerized else _names_by_index(classes)
        return [names.get(index, b"%d" % index) for index in range(1, count)]

    def _combination(self) -> tuple[list[float], float, Activation]:
        header = self._header
        if self._kind == "random_forest":
            return [0.0] * self._leaf_size, 1 / len(self._roots), Activation.NONE
        if len(header.initial_predictions) != header.num_trees_per_iter or self._leaf_size > 1:
            raise DataLossError("its initial predictions do not fit its trees")
        loss = _schema(self._kind, "Loss").Name(header.loss)
        activation = Activation.EXP if loss == "POISSON" else Activation.NONE
        if self._model.task == _CLASSIFICATION:
            activation = Activation.SOFTMAX if "MULTINOMIAL" in loss else Activation.SIGMOID
        return (
            [*header.initial_predictions],
            1,
            Activation(0 if header.output_logits else activation),
        )

    def forest(self) -> Forest:
        if not self._roots and self._kind != "gradient_boosted_trees":
            raise DataLossError("it has no trees")
        initial, scale, activation = self._combination()
        width = 2 * len(initial) if activation is Activation.SIGMOID else len(initial)
        labels = self._class_names() if self._model.task == _CLASSIFICATION else [b""] * width
        if len(labels) == 2 and width == 1:
            labels = [b"logit"]
        if not 0 < width == len(labels) or (activation is Activation.SIGMOID and width > 2):
            raise DataLossError(f"its trees give {width} results for {len(labels)} classes")
        categories = self._features[sum(self._counts[:2]) :]
        return Forest(
            np.array([*map(tuple, self._nodes)], NODE),
            np.array(self._roots, np.int32),
            np.frombuffer(self._members + b"\0", np.uint8),
            np.array(self._numbers, np.float32),
            self._counts,
            np.array([*map(self._category_count, categories)], np.int32),
            np.array(initial, np.float32),
            self._leaf_size or 1,
            scale,
            activation,
            labels,
        )


def _names_by_index(classes: Any) -> dict[int, bytes]:
    """From the wire, since protobuf cannot look up a name that is not UTF-8."""

    def parts(data: bytes) -> list[tuple[int, bytes]]:
        return [(tag >> 3, data[start:end]) for tag, _, start, end in wire.fields(data)]

    classes.DiscardUnknownFields()
    number, parse = classes.ITEMS_FIELD_NUMBER, classes.VocabValue.FromString
    entries = [dict(parts(x)) for field, x in parts(classes.SerializeToString()) if field == number]
    return {parse(entry.get(2, b"")).index: entry.get(1, b"") for entry in entries}
