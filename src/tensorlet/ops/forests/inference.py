"""Ops that load a decision forest from a model's assets, and apply it."""

import os
from enum import IntEnum
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.context import KernelContext
from tensorlet.core.errors import (
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    NotFoundError,
)
from tensorlet.core.registry import Op, private_op
from tensorlet.core.resources import box
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.formats.forests import MOST_CATEGORIES, Forest, read_forest, require_size
from tensorlet.ops.forests.walking import Examples, leaves, predictions
from tensorlet.ops.ragged.partitions import check_splits, row_ids
from tensorlet.ops.state.handles import NamedResource, resolve
from tensorlet.ops.text.arrays import strings

_CONTAINER = "simple_ml_model_serving"
_HANDLE = "model_handle: resource"
_FEATURES = [
    *("numerical_features: float32", "boolean_features: float32"),
    *("categorical_int_features: int32", "categorical_set_int_features_values: int32"),
    "categorical_set_int_features_row_splits_dim_1: int64",
    "categorical_set_int_features_row_splits_dim_2: int64",
]
_PREDICTIONS = ["dense_predictions: float32", "dense_col_representation: string"]


class Word(IntEnum):
    """The first words of an exported forest: four counts of features, and so on."""

    FEATURE_COUNTS = 0
    TREES = 4
    SUMS = 5
    LEAF_SIZE = 6
    ACTIVATION = 7
    SCALE = 8
    STARTS = 9
    """Of the nodes, roots, members, numbers, category counts and initial sums."""


class ForestSlot:
    """Holds a forest once it is loaded. A dynamic region reads it as it does a static table."""

    key_dtype = dtypes.string

    def __init__(self) -> None:
        self._forest: Forest | None = None

    def snapshot(self) -> Forest | None:
        return self._forest

    def restore(self, snapshot: Forest | None) -> None:
        self._forest = snapshot

    @property
    def is_initialized(self) -> bool:
        return self._forest is not None

    @property
    def forest(self) -> Forest:
        if self._forest is None:
            raise FailedPreconditionError("the decision forest has not been loaded")
        return self._forest

    def export(self) -> list[Array]:
        """The labels, and all else as one vector of int32."""
        x = self.forest
        members = np.pad(x.members, (0, -len(x.members) % 4))
        parts = x.nodes, x.roots, members, x.numbers, x.category_counts, x.initial
        words = [part.view(np.int32) for part in parts]
        starts = np.cumsum([Word.STARTS + len(parts), *map(len, words[:-1])])
        sizes = [*x.feature_counts, len(x.roots), len(x.initial), x.leaf_size, x.activation]
        head = np.array([*sizes, np.float32(x.scale).view(np.int32), *starts], np.int32)
        return [strings(x.labels), np.concatenate([head, *words])]

    def load(self, context: KernelContext, folder: bytes, prefix: bytes) -> None:
        start = os.path.join(folder, prefix)  # noqa: PTH118

        def read(name: str) -> bytes:
            path = context.readable(start + name.encode())
            try:
                require_size(path.stat().st_size)
                return path.read_bytes()
            except OSError as error:
                raise NotFoundError(f"{path.name} cannot be read: {error.strerror}") from None

        try:
            self._forest = read_forest(read)
        except Error as error:
            raise error.within(f"the decision forest in {os.fsdecode(folder)}") from None


def _named(context: KernelContext, name: bytes) -> ForestSlot:
    return context.resources.get(_CONTAINER, name.decode("latin-1"), ForestSlot, ForestSlot)


@private_op(
    "SimpleMLCreateModelResource",
    outputs=[_HANDLE],
    attrs=["container: string = ''", "shared_name: string = ''"],
    is_stateful=True,
)
class CreateForest(NamedResource):
    def infer(self) -> Shape:
        return ()

    def run(self, context: KernelContext) -> Array:
        return box(self.find(context, ForestSlot, ForestSlot))


@private_op(
    "SimpleMLLoadModelFromPathWithHandle",
    inputs=[_HANDLE, "path: string"],
    attrs=[
        *("output_types: list(string) = []", "file_prefix: string = ''"),
        "allow_slow_inference: bool = True",
    ],
    is_stateful=True,
)
class LoadForest(Op):
    file_prefix: bytes
    ignored = ("output_types", "allow_slow_inference")  # They choose among its library's engines.
    needs_context = True

    def infer(self, handle: Spec, folder: Spec) -> None:
        folder.item("the path")

    def run(self, context: KernelContext, handle: Array, folder: Array) -> None:
        resolve(handle, ForestSlot).load(context, folder.item(), self.file_prefix)


@private_op(
    "SimpleMLLoadModelFromPath",
    inputs=["path: string"],
    attrs=["model_identifier: string"],
    is_stateful=True,
)
class LoadNamedForest(Op):
    model_identifier: bytes
    needs_context = True

    def infer(self, folder: Spec) -> None:
        folder.item("the path")

    def run(self, context: KernelContext, folder: Array) -> None:
        if not (slot := _named(context, self.model_identifier)).is_initialized:
            slot.load(context, folder.item(), b"")


def _batch_size(inputs: tuple[Spec, ...]) -> int | None:
    """An input has no rows if there is no feature of its kind."""
    counts = [x.require_rank(2, "the features")[0] for x in inputs[:3]]
    *_, (splits,) = (x.require_rank(1, "each part of the sets") for x in inputs[3:6])
    known = {*counts, splits and splits - 1} - {None, 0}
    if len(known) > 1:
        raise InvalidArgumentError(f"its inputs differ in their batch sizes: {sorted(known)}")  # type: ignore[type-var]
    return known.pop() if known else None


def _examples(forest: Forest, inputs: tuple[Array, ...]) -> Examples:
    *matrices, items, splits, rows = inputs
    count, sets = max(*map(len, matrices), len(rows) - 1), forest.feature_counts[3]
    for index, (x, width) in enumerate(zip(matrices, forest.feature_counts)):
        if x.shape != (count, width) and (x.size or (width and count)):
            raise InvalidArgumentError(f"input {index} must have shape {[count, width]}")
    numbers, flags, categories = map(
        np.reshape, matrices, [(count, n) for n in forest.feature_counts]
    )
    limits, set_limits = np.split(forest.category_counts, [categories.shape[1]])
    known = np.where((categories < -1) | (categories >= limits), 0, categories)
    if sets and (len(splits) != count * sets + 1 or count * sets > MOST_CATEGORIES):
        raise InvalidArgumentError(f"it takes {sets} sets an example, up to {MOST_CATEGORIES:,}")
    numbered = np.arange(count * sets, dtype=np.float32)
    if sets:
        check_splits(splits, len(items))
        items = np.where((items < -1) | (items >= set_limits[row_ids(splits) % sets]), 0, items)
        numbered[(np.diff(splits) > 0) & (np.append(items, 0)[splits[:-1]] < 0)] = np.nan
    columns = numbers, flags, np.where(known < 0, np.nan, known), numbered.reshape(count, sets)
    return Examples(np.hstack(columns, dtype=np.float32), items, splits)


@private_op(
    "SimpleMLInferenceOpWithHandle",
    inputs=[*_FEATURES, _HANDLE],
    outputs=_PREDICTIONS,
    attrs=["dense_output_dim: int"],
    is_stateful=True,
    traits=Trait.IRREGULAR | Trait.COSTLY,
)
class Predict(Op):
    dense_output_dim: int
    differentiable = False

    def infer(self, *inputs: Spec) -> list[Shape]:
        if self.dense_output_dim < 1:
            raise InvalidArgumentError("dense_output_dim must be positive")
        return [(_batch_size(inputs), self.dense_output_dim), (self.dense_output_dim,)]

    def run(self, *inputs: Any) -> list[Array]:
        return self.predict(resolve(inputs[-1], ForestSlot).forest, inputs[:-1])

    def predict(self, forest: Forest, inputs: tuple[Array, ...]) -> list[Array]:
        if len(forest.labels) != self.dense_output_dim:
            raise InvalidArgumentError(
                f"the forest gives {len(forest.labels)} results, not {self.dense_output_dim}"
            )
        return [predictions(forest, _examples(forest, inputs)), strings(forest.labels)]


@private_op(
    "SimpleMLInferenceOp",
    inputs=_FEATURES,
    outputs=_PREDICTIONS,
    attrs=["model_identifier: string", "dense_output_dim: int"],
    is_stateful=True,
)
class PredictByName(Predict):
    model_identifier: bytes
    needs_context = True

    def run(self, *inputs: Any) -> list[Array]:
        return self.predict(_named(inputs[0], self.model_identifier).forest, inputs[1:])


@private_op(
    "SimpleMLInferenceLeafIndexOpWithHandle",
    inputs=[*_FEATURES, _HANDLE],
    outputs=["leaves: int32"],
    is_stateful=True,
)
class FindLeaves(Op):
    differentiable = False

    def infer(self, *inputs: Spec) -> Shape:
        return _batch_size(inputs), None

    def run(self, *inputs: Array) -> Array:
        forest = resolve(inputs[-1], ForestSlot).forest
        examples = _examples(forest, inputs[:-1])
        require_size(4 * len(examples.features) * len(forest.roots))
        result = np.empty((len(examples.features), len(forest.roots)), np.int32)
        for rows, reached in leaves(forest, examples):
            result[rows] = reached["column"]
        return result
