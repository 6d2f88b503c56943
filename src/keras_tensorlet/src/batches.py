"""The data of `fit`, `evaluate` and `predict`, batch by batch."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from keras.src import tree
from keras.src.trainers import data_adapters
from keras.src.trainers.data_adapters import data_adapter_utils
from keras.src.trainers.data_adapters.data_adapter import DataAdapter
from keras.src.trainers.epoch_iterator import EpochIterator

import tensorlet as tl
from tensorlet.core.errors import InvalidValueError


def epochs_of(
    x: Any, y: Any = None, sample_weight: Any = None, class_weight: Any = None, **options: Any
) -> EpochIterator:
    if not hasattr(x, "element_spec"):
        x, y = with_text_as_tensors((x, y))
        return EpochIterator(x, y, sample_weight, class_weight=class_weight, **options)
    if y is not None:
        data_adapters.raise_unsupported_arg("y", "the targets", "tf.data.Dataset")
    if sample_weight is not None:
        data_adapters.raise_unsupported_arg("sample_weights", "the weights", "tf.data.Dataset")
    return EpochIterator(_DatasetAdapter(x, class_weight), **options)


def with_text_as_tensors(arrays: Any) -> Any:
    """Keras slices string tensors, but refuses NumPy's arrays of text."""

    def convert(x: Any) -> Any:
        is_text = isinstance(x, np.ndarray) and x.dtype.kind in "OSUT"
        return tl.Tensor(x) if is_text else x

    return tree.map_structure(convert, arrays)


def class_weighted(batch: Any, class_weight: dict[Any, float] | None) -> Any:
    if class_weight is None:
        return batch
    x, y, sample_weight = data_adapter_utils.unpack_x_y_sample_weight(batch)
    if sample_weight is not None:
        raise InvalidValueError(
            "Arguments `sample_weight` and `class_weight` cannot be specified at the same time."
        )
    if tree.is_nested(y):
        raise InvalidValueError("`class_weight` is only supported for Models with a single output.")
    return x, y, data_adapter_utils.class_weight_to_sample_weights(np.asarray(y), class_weight)


class _DatasetAdapter(DataAdapter):
    """For a `tf.data.Dataset`. Keras's own adapter imports TensorFlow's internals."""

    def __init__(self, dataset: Any, class_weight: dict[Any, float] | None) -> None:
        self._dataset = dataset
        self._class_weight = class_weight

    def get_numpy_iterator(self) -> Iterator[Any]:
        for batch in self._dataset:
            yield class_weighted(batch, self._class_weight)

    @property
    def num_batches(self) -> int | None:
        count = int(self._dataset.cardinality())
        return None if count < 0 else count
